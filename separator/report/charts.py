"""The geometry of small line charts. ``templates/chart.html`` draws them as SVG in the page's colours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 260, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 246, 16, 176


@dataclass(frozen=True)
class Curve:
    """Values along a chart's x axis, with the ends of their intervals if they have any."""

    name: str
    colour: int
    values: Sequence[float]
    lows: Sequence[float] = ()
    highs: Sequence[float] = ()


def ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose a range."""
    from matplotlib.ticker import MaxNLocator

    return [
        round(float(tick), 9) + 0.0 for tick in MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
    ]


@dataclass(frozen=True)
class Chart:
    title: str
    xs: Sequence[float]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[float]
    curves: Sequence[Curve]

    width, height, left, right, bottom = WIDTH, HEIGHT, _LEFT, _RIGHT, _BOTTOM

    def x(self, value: float) -> float:
        return round(float(np.interp(value, (self.xs[0], self.xs[-1]), (_LEFT + 8, _RIGHT - 4))), 1)

    def y(self, value: float) -> float:
        """Values past the scale are drawn at its edge."""
        return round(float(np.interp(value, (self.y_ticks[0], self.y_ticks[-1]), (_BOTTOM, _TOP))), 1)

    def points(self, values: Sequence[float]) -> list[str]:
        return [f"{self.x(x)},{self.y(y)}" for x, y in zip(self.xs, values, strict=True)]
