"""What a user asks of a run. This module is light, so that the command line can name these types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from separator.errors import UsageError
from separator.options import Options

if TYPE_CHECKING:
    from separator.audio.recording import Track
    from separator.model import Model

Format = Literal["float", "wav24", "wav16", "flac", "flac16"]


@dataclass(frozen=True, kw_only=True)
class Output:
    """What is written for each take."""

    format: Format = "float"
    keep_bleed: bool = False
    report: bool = True
    force: bool = False

    @property
    def suffix(self) -> str:
        return ".flac" if self.format.startswith("flac") else ".wav"

    @property
    def bits(self) -> int:
        return 32 if self.format == "float" else 16 if self.format.endswith("16") else 24


@dataclass(frozen=True)
class SavedModel:
    """A model to apply in place of a fit."""

    model: "Model"
    name: str  # of its file
    digest: str


@dataclass(frozen=True)
class FitRequest:
    """Options whose channels are still as they were typed, since names differ from take to take."""

    options: Options = field(default_factory=Options)
    channels: str | None = None
    groups: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.groups:
            replace(self.options, groups=((0,),))  # raises if groups contradict the other options

    def options_for(self, tracks: "Sequence[Track]") -> Options:
        """The options for a take with these tracks. Raises `UsageError` if it lacks one that was named."""
        return replace(
            self.options,
            channels=None if self.channels is None else _channels(self.channels, tracks),
            groups=tuple(_channels(group, tracks) for group in self.groups),
        )


def _channels(text: str, tracks: "Sequence[Track]") -> tuple[int, ...]:
    """From numbers, ranges and track names with commas between, to channels that count from 0."""
    whole = any(track.name == text for track in tracks)
    words = [text] if whole else [word.strip() for word in text.split(",") if word.strip()] or [""]
    return tuple(sorted({channel for word in words for channel in _named(word, tracks)}))


def _named(word: str, tracks: "Sequence[Track]") -> Sequence[int]:
    from separator.audio.takes.names import fold

    count = sum(len(track.channels) for track in tracks)
    if numbers := re.fullmatch(r"(\d{1,6})(?: *- *(\d{1,6}))?", word):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if not 1 <= first <= last <= count:
            raise UsageError(f"there is no channel {word}; the channels are 1 to {count}")
        return range(first - 1, last)
    exact = [track for track in tracks if fold(track.name) == fold(word)]
    found = exact or [track for track in tracks if word and fold(word) in fold(track.name)]
    if len(found) != 1:
        names = ", ".join(track.name for track in found or tracks)
        raise UsageError(f'{"more than one" if found else "no"} track is called "{word}"; there are {names}')
    return found[0].channels
