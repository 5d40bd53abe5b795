"""``report.html``: a take to hear and see."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from separator.audio.formats.metadata import Marker
from separator.dsp.threads import thread_map
from separator.report import attention, findings, pictures
from separator.report.index import INDEX_NAME
from separator.report.overview import Overview, Sketch
from separator.report.pages import link, write_page
from separator.report.passages import choose_passages, clip_rate, encode_clip, read_stems
from separator.report.project import project_name
from separator.report.record import ASSETS_NAME, PAGE_NAME, StemFile, TakeRecord
from separator.report.stems import clip_names, describe, labels

_Sketches = tuple[Sketch, Sketch]  # before and after


@dataclass(frozen=True)
class _View:
    """A stretch of the take that the page can show and play. Times are in seconds."""

    start: float
    stop: float
    waves: list[list[str]]  # for each stem, before and after
    spectrograms: list[dict[str, str]]  # for each stem, the files "before" and "after"
    gain: float  # as loud as it can be played with no choice of stems clipping
    script: str | None  # holds its audio; without one, the stem files themselves are played


def write_take_page(
    record: TakeRecord, overview: Overview, folder: Path, markers: Sequence[Marker] = ()
) -> None:
    """Write ``report.html``, and pictures and scripts in ``report_files/``, into a take's folder.

    The stems must be there already, and the recording still open. ``record.files`` is not used.
    """
    (folder / ASSETS_NAME).mkdir(exist_ok=True)
    whole, passages = slice(0, record.samples), choose_passages(overview)
    painter, views = _Painter(record, (overview.before, overview.after), folder), []
    for number, passage in enumerate(passages, 1):
        name = f"{ASSETS_NAME}/passage-{number}"
        audio = overview.recording.read(passage.start, passage.stop), read_stems(record, folder, passage)
        _write_clips(record, *audio, folder, f"{name}.js")
        sketches = painter.whole
        if passage != whole:
            sketches = _sketch(audio[0], record.rate), _sketch(audio[1], record.rate)
        views.append(painter.draw(passage, sketches, name, f"{name}.js"))
    if passages != [whole]:
        views.append(painter.draw(whole, painter.whole, f"{ASSETS_NAME}/take", None))

    level, player = overview.after.peaks.sum(axis=0), describe(record, markers)
    for entry, stem in zip(player["stems"], record.stems, strict=True):
        entry |= {"file": stem.file, "link": link(stem.file)}
    player |= {
        "rate": clip_rate(record.rate),
        "samples": record.samples * clip_rate(record.rate) // record.rate,
        "views": [
            {key: getattr(v, key) for key in ("start", "stop", "waves", "gain", "script")} for v in views
        ],
        "outline": pictures.waveform(level, float(level.max())),
        "fileGain": record.gain,
    }
    write_page(
        folder / PAGE_NAME,
        "take.html",
        record=record,
        views=views,
        player=player,
        index_link="../" * len(PurePosixPath(record.name).parts) + INDEX_NAME,
        project=project_name(record.name),
        attention=attention,
        findings=findings,
        pictures=pictures,
        labels=labels,
    )


def _sketch(audio: np.ndarray, rate: int) -> Sketch:
    sketch = Sketch(len(audio), audio.shape[1], rate)
    sketch.add(audio)
    return sketch


def _write_clips(record: TakeRecord, before: np.ndarray, after: np.ndarray, folder: Path, name: str) -> None:
    audio = {clip_names(stem)["before"]: before[list(stem.mics)] for stem in record.stems}
    audio |= {clip_names(stem)["after"]: after[list(stem.rows)] for stem in record.stems}
    clips = thread_map(lambda clip: encode_clip(clip, record.rate), audio.values())
    arguments = json.dumps(name), json.dumps(dict(zip(audio, clips, strict=True)))
    (folder / name).write_bytes(f"receivePassage({', '.join(arguments)});\n".encode())


def _peaks(stem: StemFile, sketches: _Sketches) -> np.ndarray:
    """(2, columns): before and after."""
    return np.array(
        [s.peaks[list(r)].max(axis=0) for s, r in zip(sketches, (stem.mics, stem.rows), strict=True)]
    )


def _power(stem: StemFile, sketches: _Sketches) -> np.ndarray:
    """(2, columns, bands): before and after."""
    sides = zip(sketches, (stem.mics, stem.rows), strict=True)
    return np.array([sketch.power[:, list(rows)].sum(axis=1) for sketch, rows in sides])


class _Painter:
    """Draws every view on the scales of the whole take, so a stem that rests in one looks quiet there."""

    def __init__(self, record: TakeRecord, whole: _Sketches, folder: Path) -> None:
        self.whole, self._record, self._folder = whole, record, folder
        self._heights = pictures.full_scales(np.array([_peaks(stem, whole).max() for stem in record.stems]))
        self._powers = (
            pictures.full_scales(np.sqrt([_power(stem, whole).max() for stem in record.stems])) ** 2
        )

    def draw(self, span: slice, sketches: _Sketches, name: str, script: str | None) -> _View:
        stems, rate = self._record.stems, self._record.rate

        def spectrograms(index: int) -> dict[str, str]:
            files = {side: f"{name}-stem-{index + 1}-{side}.jpg" for side in ("before", "after")}
            power = _power(stems[index], sketches)
            for file, side in zip(files.values(), power, strict=True):
                pictures.write_spectrogram(self._folder / file, side, max(self._powers[index], power.max()))
            return files

        waves = [
            [pictures.waveform(side, height) for side in _peaks(stem, sketches)]
            for stem, height in zip(stems, self._heights, strict=True)
        ]
        (before, after), mics = sketches, sorted({mic for stem in stems for mic in stem.mics})
        loudest = float(max(before.peaks[mics].sum(axis=0).max(), after.peaks.sum(axis=0).max()))
        drawn = thread_map(spectrograms, range(len(stems)))
        return _View(span.start / rate, span.stop / rate, waves, drawn, 1 / (loudest or 1), script)
