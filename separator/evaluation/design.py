"""What a study varies: the contrasts, the noises and their levels, and the trials."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from separator.errors import UsageError
from separator.evaluation.noise import NOISE_KINDS, NoiseKind
from separator.evaluation.recorded_noise import RecordedNoise
from separator.methods.contrasts import Contrast, find_contrast

DEFAULT = "default"  # the line of the whole pipeline
CLEAN, AS_RECORDED = "clean", "as recorded"  # the condition without noise, of a mix and of a recording
LEVELS = (30.0, 20.0, 10.0)
TRIALS = 30  # ten would seldom tell y^4 from log cosh under steady noise
MANY_OUTPUTS = 8  # with more, a trial is slow, and its mean over the outputs varies less ...
WIDE_TRIALS = 10  # ... so that this many give intervals about as narrow
MAX_TRIALS = 10_000
_LEVEL_RANGE = (-40, 120)

Noise = NoiseKind | RecordedNoise
Setting = tuple[str, float | None]  # a condition, and its level in dB if it has noise
Progress = Callable[[int], None]  # told the number of steps in all, as each one ends
Spread = Callable[[Any, Any], Iterable[Any]]  # like ``map``


def _name(noise: Noise) -> str:
    return noise.name if isinstance(noise, RecordedNoise) else noise


@dataclass(frozen=True)
class Design:
    """The checked arguments of a study. Its levels go from the least noise to the most."""

    contrasts: tuple[Contrast, ...]
    noises: tuple[Noise, ...]
    levels: tuple[float, ...]

    @classmethod
    def of(
        cls, contrasts: Sequence[str | Contrast], noises: Sequence[Noise], levels: Sequence[float]
    ) -> Design:
        found, sounds = tuple(map(find_contrast, contrasts)), tuple(dict.fromkeys(noises))
        if len(found) < 2 or len({contrast.name for contrast in found} - {DEFAULT}) < len(found):
            raise UsageError(f"a study needs two or more contrasts with different names, besides {DEFAULT}")
        if not all(isinstance(noise, RecordedNoise) or noise in NOISE_KINDS for noise in sounds):
            raise UsageError(f"noise must be a recording or among {', '.join(NOISE_KINDS)}")
        if len(set(map(_name, sounds)) - {CLEAN, AS_RECORDED}) < len(sounds):
            raise UsageError(f"noises need different names, and none can be {CLEAN!r} or {AS_RECORDED!r}")
        if not all(_LEVEL_RANGE[0] <= level <= _LEVEL_RANGE[1] for level in levels):
            raise UsageError("levels must be between {} and {} dB".format(*_LEVEL_RANGE))
        return cls(found, sounds, tuple(sorted(set(map(float, levels)), reverse=True)))

    @property
    def noisy(self) -> list[Setting]:
        return [(_name(noise), level) for noise in self.noises for level in self.levels]

    def trial_noises(
        self, mics: int, samples: int, rate: int, seed: int
    ) -> dict[str, NoiseKind | np.ndarray]:
        """One trial's passage of each recorded noise. Built-in kinds are made where the trial runs."""
        return {
            _name(noise): noise.draw(mics, samples, rate, seed) if isinstance(noise, RecordedNoise) else noise
            for noise in self.noises
        }


def trial_seeds(trials: int, seed: int) -> range:
    """A seed for each trial, none of which a study with another ``seed`` has."""
    if not 2 <= trials <= MAX_TRIALS or seed < 0:
        raise UsageError(f"a study needs 2 to {MAX_TRIALS} trials, and a seed that is not negative")
    return range(seed * MAX_TRIALS, seed * MAX_TRIALS + trials)
