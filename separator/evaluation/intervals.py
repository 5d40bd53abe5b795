"""Confidence intervals over trials, and the claims that they support."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from math import comb

import numpy as np

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


def interval(values: np.ndarray, confidence: float = CONFIDENCE) -> Interval:
    """Student's interval for the mean of two or more independent trials."""
    from scipy.special import stdtrit

    mean = float(values.mean())
    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2) * values.std(ddof=1) / np.sqrt(len(values)))
    return Interval(mean, mean - half, mean + half)


@dataclass(frozen=True)
class Ranking:
    """Entrants by their mean score, best first, and how far the first leads each of the others."""

    order: tuple[str, ...]
    leads: Mapping[str, Interval]
    beaten: tuple[str, ...]  # the first surely leads these, and none of the others ranks below them

    @property
    def winner(self) -> str | None:
        """The first, if it surely leads all the others."""
        return self.order[0] if len(self.beaten) == len(self.leads) else None

    @property
    def contenders(self) -> tuple[str, ...]:
        """The first, and those that cannot be told from it."""
        return tuple(name for name in self.order if name not in self.beaten)


def rank(scores: Mapping[str, np.ndarray], *, least: float) -> Ranking:
    """Rank entrants that ran the same trials; higher is better. A lead counts if it is surely over ``least``.

    The first is picked after the fact, so the paired intervals are widened to hold for all pairs at once
    (Bonferroni).
    """
    first, *rest = sorted(scores, key=lambda name: -scores[name].mean())
    confidence = 1 - (1 - CONFIDENCE) / max(comb(len(scores), 2), 1)
    leads = {name: interval(scores[first] - scores[name], confidence) for name in rest}
    beaten = list(takewhile(lambda name: leads[name].low > least, reversed(rest)))
    return Ranking((first, *rest), leads, tuple(reversed(beaten)))
