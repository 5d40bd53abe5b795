"""What the studies of mixes and of recordings have in common: runs by setting, answers, and sound."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from separator.dsp.levels import standardise
from separator.evaluation.answers import Answer, Measure
from separator.evaluation.design import Setting
from separator.evaluation.intervals import Ranking, rank
from separator.methods.contrasts import Contrast


@dataclass(frozen=True, eq=False)
class Example:
    """One separation to listen to. Each source is at its level in the mic that hears most of it.

    Attributes
    ----------
    mixture : float32 (mics, samples)
    mics : for each source, that mic
    outputs, truth : float32 (sources, samples); a recording has no truth
    """

    rate: int
    mixture: np.ndarray
    mics: tuple[int, ...]
    outputs: np.ndarray
    truth: np.ndarray | None

    @classmethod
    def of(
        cls, mixture: np.ndarray, outputs: np.ndarray, reference: np.ndarray, rate: int, *, is_truth: bool
    ) -> Example:
        """``reference`` (sources, samples) gives the outputs their order and their mics."""
        outputs, reference = (standardise(x.astype(np.float32)) for x in (outputs, reference))
        outputs = outputs[linear_sum_assignment(np.abs(reference @ outputs.T), maximize=True)[1]]
        mics = np.abs(reference @ standardise(mixture).T).argmax(axis=1)

        def at_mics(signals: np.ndarray) -> np.ndarray:
            return signals * np.mean(signals * mixture[mics], axis=1, keepdims=True)

        truth = at_mics(reference) if is_truth else None
        return cls(rate, mixture, tuple(mics.tolist()), at_mics(outputs), truth)


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison(ABC):
    """Every run of a study, and what they show.

    A run has a ``condition``, a ``level``, a ``contrast`` (its line), a ``trial`` and a ``trace``.
    """

    description: str
    contrasts: tuple[Contrast, ...]
    runs: tuple[Any, ...]
    seed: int
    caveats: tuple[str, ...] = ()  # sentences to read before the answers

    @abstractmethod
    def measure(self, condition: str | None) -> Measure:
        """What the contrasts are ranked by."""

    @abstractmethod
    def example(self, setting: Setting, line: str) -> Example:
        """The first trial."""

    @abstractmethod
    def first_scores(self, setting: Setting, line: str) -> str:
        """How the first trial came out, in a few words."""

    @cached_property
    def _cells(self) -> dict[tuple[Setting, str], list[Any]]:
        cells = defaultdict(list)
        for run in self.runs:
            cells[(run.condition, run.level), run.contrast].append(run)
        return dict(cells)

    @property
    def settings(self) -> list[Setting]:
        """The one without noise first."""
        return list(dict.fromkeys(setting for setting, _ in self._cells))

    @property
    def lines(self) -> list[str]:
        return list(dict.fromkeys(line for _, line in self._cells))

    @property
    def trials(self) -> int:
        return max(map(len, self._cells.values()))

    @property
    def extent(self) -> str:
        """The number of trials, and of those of a line that ran fewer."""
        counts = {line: len(runs) for (_, line), runs in self._cells.items() if len(runs) < self.trials}
        return f"{self.trials} trials" + "".join(f", {line} on the first {n}" for line, n in counts.items())

    def runs_of(self, setting: Setting, line: str) -> list[Any]:
        """In order of trial."""
        return self._cells[setting, line]

    def values(self, field: str, line: str, where: Setting | str | None = None) -> np.ndarray:
        """A field of the runs for each trial: at one setting, or the mean over a condition or over all."""
        settings = [setting for setting in self.settings if where in (None, setting, setting[0])]
        return np.mean([[getattr(run, field) for run in self.runs_of(s, line)] for s in settings], axis=0)

    def ranking(self, where: Setting | str | None = None) -> Ranking:
        """The contrasts by their `measure`, paired by trial; ``where`` is as for `values`."""
        measure = self.measure(where[0] if isinstance(where, tuple) else where)
        sign = -1 if measure.lower_is_better else 1
        scores = {each.name: sign * self.values(measure.field, each.name, where) for each in self.contrasts}
        return rank(scores, least=measure.least)

    @cached_property
    def answers(self) -> list[Answer]:
        """One for each kind of noise, and last the one for no noise."""
        plain, *noisy = self.settings
        return [
            Answer(
                condition,
                self.measure(condition),
                self.ranking(condition),
                {db: self.ranking((name, db)) for name, db in noisy if name == condition and db is not None},
            )
            for condition in dict.fromkeys(name for name, _ in (*noisy, plain))
        ]

    @property
    def finding(self) -> str:
        """The caveats and the answers, as lines of text."""
        return "\n".join([*self.caveats, *(line for answer in self.answers for line in answer.lines)])
