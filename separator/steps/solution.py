"""What every method hands back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from separator.model import Model
from separator.model.stages import Stage


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A fitted filter. Channels are those of the excerpt that the method was given."""

    stages: tuple[Stage, ...]
    mics: tuple[int, ...]  # for each output, the channel whose level and polarity it has; ascending
    shares: np.ndarray  # (outputs, channels): the part of each channel's power that comes from that source
    sdr_db: np.ndarray  # (outputs,): the SDR that the method expects of each, judged without the truth
    warnings: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # ready for JSON
    groups: tuple[tuple[int, ...], ...] = ()  # outputs whose mics share an instrument
    unowned: tuple[int, ...] = ()  # outputs whose mics are near no player, and so hold them all

    def layout(self, used: tuple[int, ...]) -> dict[str, Any]:
        """`groups` and `unowned` for the report, as channels of the take; ``used`` are the excerpt's."""
        return {
            "groups": [[used[self.mics[output]] for output in group] for group in self.groups],
            "unowned": [used[self.mics[output]] for output in self.unowned],
        }

    def as_model(self, method: str, rate: int, channels: int, used: tuple[int, ...]) -> Model:
        """The model for a take of ``channels``, of which the excerpt held those in ``used``."""
        outputs = range(len(self.mics))
        shares = np.zeros((len(outputs), channels))
        shares[:, used] = self.shares
        return Model(
            method=method,
            rate=rate,
            channels=channels,
            used=used,
            mics=tuple(used[mic] for mic in self.mics),
            stages=self.stages,
            sdr_db=tuple(self.sdr_db.astype(float).round(1).tolist()),
            leakage_db=tuple(map(tuple, (10 * np.log10(shares.clip(1e-9, 1))).round(1).tolist())),
            sharing=(*self.groups, *((a, b) for a in self.unowned for b in outputs if a != b)),
        )
