"""The contrast study in the background, and the sound of its first trial."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import separator
from separator.analysis.channels import channels_to_use, live_channels
from separator.analysis.excerpt import read_excerpt
from separator.audio.takes.reader import open_take
from separator.errors import Cancelled, UsageError
from separator.evaluation.comparing import StudyRequest
from separator.evaluation.inputs import study_take
from separator.evaluation.material import built_in, passages
from separator.evaluation.scenes import matrix_scene
from separator.evaluation.stability import BlindStudy
from separator.evaluation.study import DEFAULT, Study
from separator.methods.fastica import fastica
from separator.options import Options
from separator.report.record import StemFile
from separator.service.comparison import compare_into
from separator.service.job import explained
from separator.service.workspace.sound import Sound
from separator.stats.moments import reciprocal

STUDY_NAME = "comparison"  # its folder in the output folder
_HEARD_SECONDS = 10  # of a recording
_SEED = 0  # of the study, and so of its first trial


@dataclass(frozen=True, kw_only=True)
class StudyChoices:
    take: str | None = None  # the id of an open take to use, in place of built-in sources
    dry: bool = False  # its tracks are dry sources to mix, and not the mics of one recording
    signals: str = "audio"
    sources: int = 3
    noises: tuple[str, ...] = ()
    levels: tuple[float, ...] = ()
    trials: int = 10

    def request(self, paths: tuple[Path, ...]) -> StudyRequest:
        mixes = self.dry or not paths
        if mixes and self.noises and not self.levels:
            raise UsageError("choose a level for the noise")
        return StudyRequest(
            paths=paths,
            dry=self.dry if paths else None,
            signals=None if paths else self.signals,
            sources=None if paths else self.sources,
            seconds=None,
            sweep={"noises": self.noises, "levels": self.levels} if mixes else {},
            trials=self.trials,
            seed=_SEED,
        )


def _first_trial(request: StudyRequest) -> tuple[np.ndarray, int]:
    """Its dry sources or, for a recording, some of its live channels; and their rate."""
    if not request.paths:
        material = built_in(request.signals or "audio", sources=request.sources or 3)
        return material.draw(_SEED), material.rate
    with open_take(study_take(request.paths, dry=request.dry)[0]) as recording:
        if request.dry:
            return passages(recording).draw(_SEED), recording.rate
        excerpt = read_excerpt(recording)
        live = excerpt.select(live_channels(channels_to_use(excerpt, Options()), Options()))
        return live.audio[:, : _HEARD_SECONDS * live.rate], live.rate


def _standardised(signals: np.ndarray) -> np.ndarray:
    centred = signals - signals.mean(axis=1, keepdims=True)
    return centred * reciprocal(centred.std(axis=1, keepdims=True))


def _as_stems(mixture: np.ndarray, outputs: np.ndarray, reference: np.ndarray, rate: int) -> Sound:
    """The outputs in the order of ``reference``, each at its level in the mic that hears most of that."""
    from scipy.optimize import linear_sum_assignment

    outputs, reference = _standardised(outputs), _standardised(reference)
    outputs = outputs[linear_sum_assignment(np.abs(reference @ outputs.T), maximize=True)[1]]
    mics = np.abs(reference @ _standardised(mixture).T).argmax(axis=1)
    after = (outputs * np.mean(outputs * mixture[mics], axis=1, keepdims=True)).astype(np.float32)
    stems = [
        StemFile(name=f"Source {n + 1}", file="", rows=(n,), mics=(int(mic),)) for n, mic in enumerate(mics)
    ]
    return Sound(rate, after.shape[1], stems, lambda a, b: mixture[:, a:b], lambda a, b: after[:, a:b])


class ContrastStudy:
    """One study, which begins at once and writes its files into ``folder``."""

    result: Study | BlindStudy | None = None
    error: str | None = None
    progress: float | None = 0  # None once it has ended
    sound: Sound | None = None

    def __init__(self, choices: StudyChoices, paths: tuple[Path, ...], folder: Path) -> None:
        self.choices, self.folder, self._request = choices, folder, choices.request(paths)
        self._cancelled = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _advance(self, steps: int) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        self.progress = min((self.progress or 0) + 1 / steps, 1)

    def _work(self) -> None:
        try:
            result = compare_into(self.folder, self._request, self._advance, lambda _: None)
            self._signals, self._rate = _first_trial(self._request)
            self.result = result
        except Cancelled:
            pass
        except Exception as error:
            self.error = explained(error)
        self.progress = None

    def cancel(self) -> None:
        """Returns once it has stopped."""
        self._cancelled.set()
        self._thread.join()

    def hear(self, setting: int, line: str) -> Sound:
        """Make the `sound` that of one contrast under one of the study's settings."""
        if not (study := self.result):
            raise UsageError("there is no study to hear yet")
        settings = study.settings if isinstance(study, Study) else [None]
        if not 0 <= setting < len(settings) or line not in {run.contrast for run in study.runs}:
            raise UsageError("the study has no such condition or contrast")
        signals, rate = self._signals, self._rate
        if isinstance(study, BlindStudy):
            mixture, count = signals, study.outputs
            reference = fastica(mixture, sources=count, seed=_SEED, warn=False).unmixing @ mixture
        else:
            scene, (noise, level) = (
                matrix_scene(_standardised(signals), rate, seed=_SEED),
                study.settings[setting],
            )
            scene = scene if level is None else scene.with_noise(noise, level, seed=_SEED)  # type: ignore[arg-type]
            mixture, reference, count = scene.mixture, signals, len(signals)
        if line == DEFAULT:  # as in the study, a source that gets no stem is heard on a raw mic
            outputs = np.vstack([separator.separate(mixture, rate, seed=_SEED).stems, mixture])[:count]
        else:
            outputs = (
                fastica(mixture, sources=count, contrast=line, seed=_SEED, warn=False).unmixing @ mixture
            )
        self.sound = _as_stems(mixture, outputs, reference, rate)
        return self.sound
