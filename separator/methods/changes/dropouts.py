"""Stretches in which a mic is dead: it holds only steady hiss, and not what the others plainly hear."""

from dataclasses import dataclass

import numpy as np

from separator.methods.changes.probes import Probes

# Under a mic's usual level against the others; no source is so much nearer to another shared mic.
_DEAD_DB = 25.0
_PAUSE_DB = 15.0  # under the others' loud frames, where a live mic and a dead one both hold only hiss
_GAP_DB = 10.0  # under the least that the mic hears of the others while it is alive
_STEADY_DB = 2.0  # the range of a dead mic's hiss; the bleed in a resting player's mic varies far more
_FEWEST_FRAMES, _SHORTEST_SECONDS = 6, 2.0


def _against_the_others(probes: Probes, mic: int) -> tuple[np.ndarray, np.ndarray]:
    """In each frame, a mic's lead over the loudest other, and that other's level, in dB."""
    others = np.delete(probes.peaks_db, mic, axis=1).max(axis=1)
    return probes.peaks_db[:, mic] - others, others


@dataclass(frozen=True)
class MicWatch:
    """What is usual for one mic: its lead over the loudest other, and that other's loud level, in dB."""

    mic: int
    lead_db: float
    loud_db: float

    @classmethod
    def of(cls, probes: Probes, mic: int) -> MicWatch:
        lead, others = _against_the_others(probes, mic)
        loud_db = float(np.delete(probes.loud_db, mic).max())
        return cls(mic, float(np.quantile(lead[others > loud_db - _PAUSE_DB], 0.9)), loud_db)

    def _leads(self, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        """The frames in which the others are loud enough to tell, and the mic's lead in those."""
        lead, others = _against_the_others(probes, self.mic)
        telling = others > self.loud_db - _PAUSE_DB
        telling |= not telling.any()
        return np.flatnonzero(telling), lead[telling]

    def states(self, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        """The times of the frames that can tell, and whether the mic is dead in each."""
        frames, lead = self._leads(probes)
        return probes.seconds[frames], lead < self.lead_db - _DEAD_DB

    def dropouts(self, probes: Probes, least_db: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each dropout, the two times between which it starts, and the two between which it ends.

        They are infinite where it reaches an end of the take. Its hiss must be over ``least_db``.
        """
        (frames, lead), (seconds, dead) = self._leads(probes), self.states(probes)
        hiss = probes.levels[frames, self.mic].mean(axis=1)
        times, alive = np.r_[-np.inf, seconds, np.inf], np.ones(len(seconds), bool)
        runs = [
            slice(first, stop)
            for first, stop in np.flatnonzero(np.diff(dead, prepend=False, append=False)).reshape(-1, 2)
            if stop - first >= _FEWEST_FRAMES * probes.density
            and seconds[stop - 1] - seconds[first] >= _SHORTEST_SECONDS * probes.density
            and np.ptp(np.quantile(hiss[first:stop], (0.15, 0.85))) < _STEADY_DB
        ]
        for run in runs:
            alive[run] = False
        return [
            (times[run.start : run.start + 2], times[run.stop : run.stop + 2])
            for run in runs
            if np.median(hiss[run]) > least_db
            and np.median(lead[run]) < np.quantile(lead[alive], 0.05) - _GAP_DB
        ]
