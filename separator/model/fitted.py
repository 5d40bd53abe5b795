"""The fitted model: plain data with a block-wise transform."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from separator.audio.recording import ArrayRecording, blocks
from separator.diagnostics import Role
from separator.model.stages import Stage
from separator.model.stream import Stream, fill
from separator.model.timeline import LANDMARKS, Timeline, follow
from separator.options import TRACK_METHOD


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What a fit learned about a set of microphones.

    Attributes
    ----------
    method : "fastica", "room" or "bleed"
    rate : sample rate in Hz
    channels : number of input channels, used or not
    used : the input channels that the first stage sees
    mics : for each output, the input channel whose level and polarity it has; ascending
    stages : the filters, in order
    sdr_db : each output's estimated SDR on the fitted take; NaN for one that was unchanged
    leakage_db : for each output, its share of each input channel's power on the fitted take
    sharing : sets of outputs that are meant to hold the same sound, such as two mics on a piano
    roles : for a session of tracks, the role of each output's track
    timeline : the changes during the fitted take, if there were any. They apply to that take only; other
        audio gets ``stages``, which are those of its end.
    """

    method: str
    rate: int
    channels: int
    used: tuple[int, ...]
    mics: tuple[int, ...]
    stages: tuple[Stage, ...]
    sdr_db: tuple[float, ...] = ()
    leakage_db: tuple[tuple[float, ...], ...] = ()
    sharing: tuple[tuple[int, ...], ...] = ()
    roles: tuple[Role, ...] = ()
    timeline: Timeline | None = None

    @property
    def keeps_tracks(self) -> bool:
        """Whether its outputs are the input's own tracks, as against sources that those share."""
        return self.method == TRACK_METHOD

    def stream(self, start: int = 0) -> Stream:
        """A new stream for live audio, whose first sample is sample ``start`` of the take.

        It does not follow the timeline.
        """
        return Stream(self.stages, self.channels, self.used, start)

    @property
    def opening(self) -> int:
        """The samples from which the fitted take is told from another."""
        return LANDMARKS * self.timeline.spacing if self.timeline else 0

    def _aligned(self, audio: Iterator[np.ndarray], start: int) -> Iterator[np.ndarray]:
        first: list[np.ndarray] = []
        while (
            sum(np.shape(block)[-1] for block in first) < self.opening
            and (block := next(audio, None)) is not None
        ):
            first.append(block)
        audio = chain(first, audio)
        fits = first and all(np.shape(block)[:-1] == (self.channels,) for block in first)
        if self.timeline and fits and self.timeline.holds(np.hstack(first), start):
            yield from follow(self.timeline, self.stages, self.channels, self.used, self.mics, audio, start)
        else:
            yield from self.stream(start).aligned(audio)

    def transform_blocks(self, audio: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """(channels, n) blocks of one take to (stems, m) blocks, with no delay and the same total length."""
        return self._aligned(iter(audio), 0)

    def transform(self, x: np.ndarray, start: int = 0) -> np.ndarray:
        """(channels, samples) to float32 (stems, samples).

        For a passage of a take, give the sample at which it starts. Away from the passage's ends, its stems
        are then those of the whole take.
        """
        recording = ArrayRecording.of(x, self.rate)
        stems = np.empty((len(self.mics), recording.samples), np.float32)
        fill(stems, self._aligned(blocks(recording), start))
        return stems
