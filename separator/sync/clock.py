"""Where a recorder's sound lies in a take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

_LEAST_COMMON = 3.0  # seconds

Members = tuple[int, ...]  # the numbers of files that are on one clock


@dataclass(frozen=True)
class Gap:
    """Sound that a recorder dropped. Both are seconds of the take."""

    start: float
    length: float


@dataclass(frozen=True, kw_only=True)
class Clock:
    """A recorder's own time against the take's, in seconds, with straight lines between the points.

    Attributes
    ----------
    own, take : rising times, from the recorder's first sample to its last. At a gap, ``own`` stands still.
    inverted : whether its polarity is flipped, so as to be that of the first recorder
    heard : the share of its overlap with another recorder in which shared sound confirmed the clock.
        0 if it shares no sound with any; None for the recorder whose clock the take has.
    error : the usual seconds by which a measured lag differed from the clock
    drift_error_ppm : the standard error of `drift_ppm`
    """

    own: tuple[float, ...]
    take: tuple[float, ...]
    inverted: bool = False
    heard: float | None = None
    error: float | None = None
    drift_error_ppm: float | None = None

    def __post_init__(self) -> None:
        if len(self.own) != len(self.take) or len(self.own) < 2:
            raise ValueError("a clock needs two or more points")
        if not ((np.diff(self.own) >= 0).all() and (np.diff(self.take) > 0).all()):
            raise ValueError("a clock cannot run backwards")

    @property
    def start(self) -> float:
        """The second of the take at which the recorder started."""
        return self.take[0]

    @property
    def stop(self) -> float:
        return self.take[-1]

    @property
    def gaps(self) -> tuple[Gap, ...]:
        stills = np.flatnonzero(np.diff(self.own) == 0)
        return tuple(Gap(self.take[i], self.take[i + 1] - self.take[i]) for i in stills)

    @property
    def drift_ppm(self) -> float:
        """The parts in a million by which its clock is fast, on average."""
        running = self.stop - self.start - sum(gap.length for gap in self.gaps)
        return 1e6 * ((self.own[-1] - self.own[0]) / running - 1)

    def starting(self, start: float) -> Clock:
        """The same clock in a take in which it starts at this second."""
        return replace(self, take=tuple(time - self.start + start for time in self.take))

    def in_take(self, own: float) -> float:
        return float(np.interp(own, self.own, self.take))


@dataclass(frozen=True)
class Recorder:
    """Files on one clock."""

    files: Members
    starts: tuple[float, ...]  # of each, in the recorder's own time
    clock: Clock


@dataclass(frozen=True)
class Events:
    """How some files relate. Each file is in one recorder of ``shared``, or in one set of ``others``."""

    shared: list[list[Recorder]]  # for each event, its recorders. Clocks count from the first one's start.
    others: list[Members]  # which heard no event together with another clock

    @property
    def files(self) -> list[int]:
        sets = [*(recorder.files for event in self.shared for recorder in event), *self.others]
        return sorted(file for members in sets for file in members)


def on_one_timeline(recorders: Sequence[Recorder], rate: int) -> tuple[Recorder, ...]:
    """The recorders with their times counted from the earliest start. Each starts on a whole sample."""
    first = min(recorder.clock.start for recorder in recorders)
    return tuple(
        replace(recorder, clock=recorder.clock.starting(round((recorder.clock.start - first) * rate) / rate))
        for recorder in recorders
    )


def common_time(recorders: Sequence[Recorder]) -> tuple[float, float] | None:
    """From when to when all the recorders that share sound ran, if that is long enough to learn from."""
    clocks = [recorder.clock for recorder in recorders if recorder.clock.heard != 0]
    if not clocks:
        return None
    start, stop = max(clock.start for clock in clocks), min(clock.stop for clock in clocks)
    return (start, stop) if stop - start > _LEAST_COMMON else None
