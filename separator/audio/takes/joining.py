"""Joining the files that a recorder cut one long recording into."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from separator.audio.formats.files import AudioFile
from separator.audio.takes.timeline import Lane, fold, natural

_SIZE_LIMITS = (2 * 10**9, 2**31, 4 * 10**9, 2**32)
_DAY = 24 * 3600
_PART = re.compile(r"[-_]0\d{3}(?=$|_tr|\.take$)", re.IGNORECASE)
_HEX = re.compile(r"[0-9a-f]{8}")  # X-LIVE


def first_part(name: str) -> str:
    """The name of what a Zoom file or folder continues: NAME-0001 and NAME_0002 follow NAME."""
    return _PART.sub("", fold(name))


def _is_full(file: AudioFile) -> bool:
    return file.encoding is not None and any(0.98 * limit <= file.size <= limit for limit in _SIZE_LIMITS)


def _earlier_names(file: AudioFile, *, x_live: bool) -> Iterator[tuple[str, bool]]:
    """Names that the part before this one could have, and whether the names alone prove a cut."""
    stem = fold(file.path.stem)
    if _HEX.fullmatch(stem):
        yield f"{int(stem, 16) - 1:08x}", x_live
    if (part := _PART.search(stem)) and int(part[0][1:]) <= 2:
        yield first_part(stem), True
    for number in reversed(list(re.finditer(r"\d+", stem))):
        # A short number in the name of a mono or stereo file is its track's, unless time says otherwise.
        if len(number[0]) > 2 or file.channels > 2 or file.metadata.time_reference:
            for width in (len(number[0]), 1):
                yield f"{stem[: number.start()]}{int(number[0]) - 1:0{width}}{stem[number.end() :]}", False


def _follows(earlier: AudioFile, later: AudioFile) -> bool | None:
    """Whether one begins on the sample after the other's last, or None if they do not say."""
    before, after = earlier.metadata.time_reference, later.metadata.time_reference
    if before is None or not after:
        return None
    return (after - before - earlier.frames) % (_DAY * later.rate) == 0


def _continues(lane: Sequence[AudioFile], later: AudioFile, *, named: bool, full: bool) -> bool:
    earlier = lane[-1]
    if any(getattr(earlier, key) != getattr(later, key) for key in ("rate", "channels", "encoding")):
        return False
    if earlier.metadata.names != later.metadata.names:
        return False
    named = named or first_part(later.path.stem) == fold(lane[0].path.stem)
    follows = _follows(earlier, later)
    if follows:  # but so do separate takes, under record-run timecode
        return named or full or earlier.metadata.family == later.metadata.family
    if earlier.metadata.time_reference == later.metadata.time_reference and named:
        return True  # every part carries the start of the whole
    return follows is None and (named or full)


def join_cut_files(files: Sequence[AudioFile], *, x_live: bool = False) -> list[Lane]:
    """The lanes that the files of one folder make, in natural order."""

    stems = {fold(file.path.stem) for file in files}

    def order(file: AudioFile) -> tuple:
        stem = fold(file.path.stem)
        if _HEX.fullmatch(stem):
            return ["", int(stem, 16), ""], 0, file.path
        return natural(first_part(stem) if first_part(stem) in stems else stem), len(stem), file.path

    # When the widest file of a take is full, the recorder cuts them all.
    full = {(file.frames, file.metadata.time_reference) for file in files if _is_full(file)}
    lanes: list[list[AudioFile]] = []
    by_last_name: dict[str, list[AudioFile]] = {}
    by_family: dict[tuple, list[list[AudioFile]]] = defaultdict(list)
    for file in sorted(files, key=order):
        candidates = [
            (by_last_name[name], named)
            for name, named in _earlier_names(file, x_live=x_live)
            if name in by_last_name
        ]
        kin = by_family[file.metadata.family, file.metadata.names] if file.metadata.family else []
        candidates += [(lane, False) for lane in kin if _follows(lane[-1], file)]
        for lane, named in candidates:
            last = lane[-1]
            if _continues(lane, file, named=named, full=(last.frames, last.metadata.time_reference) in full):
                by_last_name.pop(fold(last.path.stem), None)
                break
        else:
            lane = []
            lanes.append(lane)
            kin.append(lane)
        lane.append(file)
        by_last_name[fold(file.path.stem)] = lane
    return [Lane(tuple(lane)) for lane in lanes]
