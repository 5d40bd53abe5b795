"""The first trial of a study as short WAV files, to hear side by side."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from separator.audio.formats.writer import Form, WavWriter
from separator.dsp.threads import single_threaded_blas, thread_map
from separator.evaluation.design import Setting
from separator.evaluation.results import Comparison
from separator.report.comparison.tables import setting_label

_SECONDS, _MOST_SOURCES = 5, 4
_PEAK = 0.9
_LONGEST_NAME = 30


@dataclass(frozen=True)
class Version:
    """The sources as one thing has them: the mics, the truth or a line."""

    name: str
    scores: str
    files: list[str]  # one for each source


@dataclass(frozen=True)
class Audition:
    label: str
    versions: list[Version]


def _plain(name: str) -> str:
    """A name that every file system and URL takes."""
    return re.sub(r"[^\w.]+", "-", name)[:_LONGEST_NAME].strip("-.")


def _versions(study: Comparison, setting: Setting, line: str) -> list[tuple[str, str, np.ndarray, int]]:
    """A line's name, scores, audio and rate. Before the first line come the mics, and any truth."""
    example, versions = study.example(setting, line), []
    if line == study.lines[0]:
        versions.append(("mic", "before", example.mixture[list(example.mics[:_MOST_SOURCES])]))
        if example.truth is not None:
            versions.append(("truth", "the source alone", example.truth))
    versions.append((line, study.first_scores(setting, line), example.outputs))
    heard = np.s_[:_MOST_SOURCES, : _SECONDS * example.rate]
    return [(name, scores, audio[heard].copy(), example.rate) for name, scores, audio in versions]


def write_audition(study: Comparison, setting: Setting, number: int, folder: Path) -> Audition:
    """Write one setting's files. All versions of a source get one gain, so that they can be compared."""
    with single_threaded_blas():
        found = list(chain(*thread_map(partial(_versions, study, setting), study.lines)))
    label, versions = setting_label(setting), []
    peaks = np.max([np.abs(audio).max(axis=1) for _, _, audio, _ in found], axis=0)
    for place, (name, scores, audio, rate) in enumerate(found, 1):
        files = [
            f"{number}-{_plain(label)}-source{n + 1}-{place}-{_plain(name)}.wav" for n in range(len(audio))
        ]
        for file, signal, peak in zip(files, audio, peaks, strict=True):
            with ExitStack() as stack:
                writer = WavWriter(
                    folder / file, Form(channels=1, frames=len(signal), rate=rate, bits=16), stack
                )
                writer.write(signal[None] / (peak or 1) * _PEAK)
                writer.finish()
        versions.append(Version(name, scores, files))
    return Audition(label, versions)
