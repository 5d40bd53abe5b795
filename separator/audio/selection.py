"""Tracks as users name them: by number, by range or by name."""

import re
from collections.abc import Sequence

from separator.audio.recording import Track
from separator.audio.takes.names import fold
from separator.errors import UsageError


def selected_channels(text: str, tracks: Sequence[Track]) -> tuple[int, ...]:
    """From numbers, ranges and track names with commas between, to channels that count from 0.

    Raises `UsageError` if the take lacks one of them.
    """
    whole = any(track.name == text for track in tracks)
    words = [text] if whole else [word.strip() for word in text.split(",") if word.strip()] or [""]
    return tuple(sorted({channel for word in words for channel in _named(word, tracks)}))


def _begins_a_word(part: str, name: str) -> bool:
    """Tom begins a word of FloorTom and of 05_Tom1, and none of Snare Bottom."""
    starts = (
        i
        for i in range(len(name))
        if not name[i - 1 : i].isalpha() or (name[i - 1].islower() and name[i].isupper())
    )
    return any(fold(name[start:]).startswith(part) for start in starts)


def _named(word: str, tracks: Sequence[Track]) -> Sequence[int]:
    count = sum(len(track.channels) for track in tracks)
    if numbers := re.fullmatch(r"(\d{1,6})(?: *- *(\d{1,6}))?", word):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if not 1 <= first <= last <= count:
            raise UsageError(f"there is no channel {word}; the channels are 1 to {count}")
        return range(first - 1, last)
    holding = [track for track in tracks if word and fold(word) in fold(track.name)]
    exact = [track for track in holding if fold(track.name) == fold(word)]
    found = exact or [track for track in holding if _begins_a_word(fold(word), track.name)]
    if not found and len(holding) != 1:
        names = ", ".join(track.name for track in holding or tracks)
        raise UsageError(
            f'{"more than one" if holding else "no"} track is called "{word}"; there are {names}'
        )
    return [channel for track in found or holding for channel in track.channels]
