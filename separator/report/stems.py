"""A take's stems as the mixer shows them, in the report and in the app."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from separator.audio.formats.metadata import Marker
from separator.report import findings
from separator.report.record import StemFile, TakeRecord

_FITS = 18  # letters that the narrowest label shows
_LAST_WORD = re.compile(r"[^\W_]*$")


def _shared_start(name: str, other: str) -> str:
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(name, other, strict=False)))


def labels(names: Sequence[str]) -> list[str]:
    """Names to show where there is little room. A long one loses the words that it starts with as others do.

    Examples
    --------
    >>> labels(["Live at the Town Hall Kick", "Live at the Town Hall Keys", "Vocal"])
    ['…Kick', '…Keys', 'Vocal']
    """

    def label(name: str) -> str:
        starts = (_shared_start(name, other) for other in names if other != name)
        shared = max(starts, key=len, default="")
        if len(name) <= _FITS or len(shared) < _FITS / 2:
            return name
        words = _LAST_WORD.sub("", shared)
        if len(name[len(words) :]) < 3:  # a number alone would say too little
            words = _LAST_WORD.sub("", words[:-1])
        return "…" + name[max(len(words), len(shared) - _FITS // 2) :]

    return list(map(label, names))


def hue(index: int) -> int:
    """Steps of the golden angle, which keep neighbours apart however many there are."""
    return (268 + index * 137) % 360


def clip_names(stem: StemFile) -> dict[str, str]:
    """Stems that have the same mic share its clip, so that it is not heard twice."""
    return {"before": f"mics {stem.mics}", "after": f"rows {stem.rows}"}


def describe(record: TakeRecord, markers: Sequence[Marker]) -> dict[str, Any]:
    """What a `Mixer` in ``shared/mixer.js`` is made from."""
    stems: list[dict[str, Any]] = []
    for stem, label in zip(record.stems, labels([stem.name for stem in record.stems]), strict=True):
        quality = findings.quality(record, stem)
        stems.append(
            {
                "name": stem.name,
                "label": label,
                "hue": hue(len(stems)),
                "role": findings.role(record, stem),
                "verdict": quality.verdict,
                "rating": findings.rating(quality),
                "detail": quality.cause or "Estimated signal-to-distortion ratio",
                **clip_names(stem),
            }
        )
    return {
        "seconds": record.samples / record.rate,
        "markers": [{"time": m.position / record.rate, "label": m.label or m.note} for m in markers],
        "stems": stems,
    }
