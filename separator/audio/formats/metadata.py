"""What a recording says of itself, whatever format holds it."""

import re
from dataclasses import dataclass

# The iXML elements that editors match field recordings by, and those of SPEED that give the timecode rate
SLATE = ("PROJECT", "SCENE", "TAKE", "TAPE", "CIRCLED", "UBITS", "NOTE")
SPEED = ("MASTER_SPEED", "CURRENT_SPEED", "TIMECODE_RATE", "TIMECODE_FLAG")

_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, order=True)
class Marker:
    """A cue point, or a region if it has a length. Both are in samples."""

    position: int
    length: int = 0
    label: str = ""
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The metadata of a file, or of a take on its way to the stems."""

    time_reference: int | None = None  # of its first sample, in samples since midnight
    pull: float = 1.0  # the rate of the stamp's clock over the file's, which film sound sets 0.1% apart
    date: bytes = b""  # bext's date and time of origination, as stored
    description: bytes = b""  # bext's, as stored, since no character set is fixed for it in practice
    family: str = ""  # shared by the files of one take
    names: tuple[str, ...] = ()  # one for each channel, empty where there is none
    slate: tuple[tuple[str, str], ...] = ()  # the elements of `SLATE` and `SPEED` that have a text
    markers: tuple[Marker, ...] = ()


def writable(text: str) -> str:
    """``text`` without the characters that XML or UTF-8 cannot hold."""
    return _NOT_TEXT.sub(" ", text)
