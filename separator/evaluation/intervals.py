"""Confidence intervals over trials, and the claims that they support."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, takewhile

import numpy as np
lazy from scipy.special import stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


def interval(values: np.ndarray, confidence: float = CONFIDENCE) -> Interval:
    """Student's interval for the mean of two or more independent trials."""
    mean = float(values.mean())
    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2) * values.std(ddof=1) / np.sqrt(len(values)))
    return Interval(mean, mean - half, mean + half)


@dataclass(frozen=True)
class Ranking:
    """Entrants by their mean score, best first, and the margins between them."""

    order: tuple[str, ...]
    margins: Mapping[tuple[str, str], Interval]  # for each pair, with the one that ranks higher first
    beaten: tuple[str, ...]  # the first surely leads these, and none of the others ranks below them

    @property
    def winner(self) -> str | None:
        """The first, if it surely leads all the others."""
        return self.order[0] if len(self.contenders) == 1 else None

    @property
    def contenders(self) -> tuple[str, ...]:
        """The first, and those that cannot be told from it."""
        return tuple(name for name in self.order if name not in self.beaten)

    @property
    def rival(self) -> str:
        """The winner's runner-up. With no winner, the contender over which the first's lead is least sure."""
        return min(
            self.contenders[1:], key=lambda name: self.margin(self.order[0], name).low, default=self.order[1]
        )

    def margin(self, first: str, second: str) -> Interval:
        """How far ``first`` is ahead of ``second``."""
        if (first, second) in self.margins:
            return self.margins[first, second]
        behind = self.margins[second, first]
        return Interval(-behind.mean, -behind.high, -behind.low)


def rank(scores: Mapping[str, np.ndarray], *, least: float) -> Ranking:
    """Rank entrants that ran the same trials; higher is better. A lead counts if it is surely over ``least``.

    The first is picked after the fact, so the paired intervals are widened to hold for all pairs at once
    (Bonferroni).
    """
    order = tuple(sorted(scores, key=lambda name: -scores[name].mean()))
    pairs = list(combinations(order, 2))
    confidence = 1 - (1 - CONFIDENCE) / len(pairs)
    margins = {(a, b): interval(scores[a] - scores[b], confidence) for a, b in pairs}
    beaten = list(takewhile(lambda name: margins[order[0], name].low > least, reversed(order[1:])))
    return Ranking(order, margins, tuple(reversed(beaten)))
