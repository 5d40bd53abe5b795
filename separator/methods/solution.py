"""What every method hands back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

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

    @property
    def sharing(self) -> tuple[tuple[int, ...], ...]:
        """Sets of outputs that are meant to hold the same sound: groups, and a room mic with any other."""
        groups = [tuple(group) for group in self.details.get("groups", ())]
        pairs = [(mic, other) for mic in self.details.get("unowned", ()) for other in range(len(self.mics))]
        return (*groups, *(pair for pair in pairs if pair[0] != pair[1]))
