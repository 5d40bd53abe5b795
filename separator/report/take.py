"""``report.html``: a take to hear and see."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from separator.dsp.threads import thread_map
from separator.report import findings, pictures
from separator.report.overview import Overview, Sketch
from separator.report.pages import link, write_page
from separator.report.passages import choose_passages, encode_clip, read_stems
from separator.report.record import ASSETS_NAME, PAGE_NAME, StemFile, TakeRecord


@dataclass(frozen=True)
class _Drawing:
    """One stem over one view, before or after."""

    waveform: str
    spectrogram: str


@dataclass(frozen=True)
class _View:
    """A stretch of the take that the page can show and play. Times are in seconds."""

    start: float
    stop: float
    columns: int
    drawings: list[dict[str, _Drawing]]  # for each stem, "before" and "after"
    gain: float  # as loud as it can be played with no choice of stems clipping
    script: str | None  # holds its audio; without one, the stem files themselves are played


def write_take_page(record: TakeRecord, overview: Overview, folder: Path) -> None:
    """Write ``report.html``, and pictures and scripts in ``report_files/``, into a take's folder.

    The stems must be there already, and the recording still open. ``record.files`` is not used.
    """
    (folder / ASSETS_NAME).mkdir(exist_ok=True)
    whole, passages = slice(0, record.samples), choose_passages(overview)
    views = []
    for number, passage in enumerate(passages, 1):
        name = f"{ASSETS_NAME}/passage-{number}"
        audio = overview.recording.read(passage.start, passage.stop), read_stems(record, folder, passage)
        _write_clips(record, *audio, folder, f"{name}.js")
        sketches = [overview.before, overview.after]
        if passage != whole:
            sketches = [Sketch(len(side), side.shape[1], record.rate) for side in audio]
            for sketch, side in zip(sketches, audio, strict=True):
                sketch.add(side)
        views.append(_draw(record, passage, sketches, folder, name, f"{name}.js"))
    if passages != [whole]:
        views.append(
            _draw(record, whole, [overview.before, overview.after], folder, f"{ASSETS_NAME}/take", None)
        )

    level = overview.after.peaks.sum(axis=0)
    write_page(
        folder / PAGE_NAME,
        "take.html",
        record=record,
        views=views,
        outline=pictures.waveform(level, level.max()),
        findings=findings,
        pictures=pictures,
        player={
            "views": [{key: getattr(v, key) for key in ("start", "stop", "gain", "script")} for v in views],
            "stems": [{"file": s.file, "link": link(s.file), **_clip_names(s)} for s in record.stems],
            "fileGain": record.gain,
        },
    )


def _clip_names(stem: StemFile) -> dict[str, str]:
    """Stems that have the same mic share its clip, so that it is not heard twice."""
    return {"before": f"mics {stem.mics}", "after": f"rows {stem.rows}"}


def _write_clips(record: TakeRecord, before: np.ndarray, after: np.ndarray, folder: Path, name: str) -> None:
    audio = {_clip_names(stem)["before"]: before[list(stem.mics)] for stem in record.stems}
    audio |= {_clip_names(stem)["after"]: after[list(stem.rows)] for stem in record.stems}
    clips = thread_map(lambda clip: encode_clip(clip, record.rate), audio.values())
    arguments = json.dumps(name), json.dumps(dict(zip(audio, clips, strict=True)))
    (folder / name).write_bytes(f"receivePassage({', '.join(arguments)});\n".encode())


def _draw(
    record: TakeRecord, span: slice, sketches: list[Sketch], folder: Path, name: str, script: str | None
) -> _View:
    before, after = sketches

    def draw(index: int) -> dict[str, _Drawing]:
        stem, drawings = record.stems[index], {}
        sides = {"before": (before, list(stem.mics)), "after": (after, list(stem.rows))}
        peaks = {side: sketch.peaks[rows].max(axis=0) for side, (sketch, rows) in sides.items()}
        power = {side: sketch.power[:, rows].sum(axis=1) for side, (sketch, rows) in sides.items()}
        for side in sides:
            file = f"{name}-stem-{index + 1}-{side}.jpg"
            pictures.write_spectrogram(folder / file, power[side], max(map(np.max, power.values())))
            drawings[side] = _Drawing(pictures.waveform(peaks[side], max(map(np.max, peaks.values()))), file)
        return drawings

    mics = sorted({mic for stem in record.stems for mic in stem.mics})
    loudest = float(max(before.peaks[mics].sum(axis=0).max(), after.peaks.sum(axis=0).max()))
    drawings = thread_map(draw, range(len(record.stems)))
    seconds = span.start / record.rate, span.stop / record.rate
    return _View(*seconds, before.peaks.shape[1], drawings, 1 / (loudest or 1), script)
