"""Which of a model's outputs go to which stem file, and under what name."""

import re
from collections.abc import Callable
from functools import cache

from separator.analysis.excerpt import read_excerpt
from separator.audio.recording import Recording, Track
from separator.model import Model
from separator.report.record import Side, StemFile
from separator.service.settings import Output
from separator.stats import Covariance, covariance, least_squares_among

_FORBIDDEN = re.compile('[<>:"/\\\\|?*\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_LONGEST_NAME = 120  # bytes
_NOTHING = 3e-3  # of the used side's power: the most that the other side may have of its own


def _file_name(number: int, name: str) -> str:
    """A name that any system can hold. A track that is already numbered so is not numbered twice."""
    name = re.sub(rf"^0*{number}[ _.-]+(?=\w)", "", name)
    name = _FORBIDDEN.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore").strip(" .")
    return f"{number:02}-{name or 'Track'}"


def _sides(track: Track, mic: int, summary: Callable[[], Covariance]) -> tuple[Side, ...]:
    """How one side's stem fills a stereo track whose other side repeats it or is dead."""
    (other,) = set(track.channels) - {mic}
    fit = least_squares_among(summary(), [mic], other)
    if fit.unexplained * fit.variance > _NOTHING * max(summary().matrix[mic, mic], fit.variance):
        return ()
    gain = round(float(fit.coefficients[0]), 3) if fit.r_squared > 0.5 else 0.0
    return tuple(Side(channel, 1.0 if channel == mic else gain) for channel in track.channels)


def plan_stems(model: Model, recording: Recording, output: Output) -> tuple[StemFile, ...]:
    """The file that each of a model's outputs goes to."""
    track_of = {channel: track for track in recording.tracks for channel in track.channels}
    summary = cache(lambda: covariance(read_excerpt(recording).audio))
    row_sets: list[list[int]] = []
    for row, mic in enumerate(model.mics):
        if model.method == "bleed" and row and track_of[mic].channels == (model.mics[row - 1], mic):
            row_sets[-1].append(row)
        else:
            row_sets.append([row])
    stems = []
    for number, rows in enumerate(row_sets, 1):
        mics = tuple(model.mics[row] for row in rows)
        track = track_of[mics[0]]
        base = _file_name(number, track.name)
        halved = model.method == "bleed" and len(track.channels) == 2 and len(mics) == 1
        stems.append(
            StemFile(
                name=track.name,
                file=base + output.suffix,
                rows=tuple(rows),
                mics=mics,
                sides=_sides(track, mics[0], summary) if halved else (),
                bleed_file=f"bleed/{base} bleed{output.suffix}" if output.keep_bleed else None,
            )
        )
    return tuple(stems)
