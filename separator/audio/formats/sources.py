"""Exact random access to the samples of a file, of files end to end, and of either at a higher rate."""

import math
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from separator.audio.formats import pcm
from separator.audio.formats.files import AudioFile, damage_warning, reading
from separator.audio.limits import check_limits
from separator.dsp.threads import spans
from separator.errors import InputError

if TYPE_CHECKING:
    from soundfile import SoundFile

_PIECE_VALUES = 2**17  # samples decoded at a time; they should stay in cache
_FILTER_REACH = 1024  # input samples on each side that the resampler's filter may need


class Source(Protocol):
    frames: int

    def fill(self, out: np.ndarray, start: int) -> None:
        """Fill float32 ``out`` (channels, n) with frames from ``start`` on, which all exist."""


class _Uncompressed:
    def __init__(self, about: AudioFile, file: BufferedIOBase, encoding: pcm.Encoding, frames: int) -> None:
        self.frames = frames
        self._about, self._file, self._encoding, self._lock = about, file, encoding, threading.Lock()

    def fill(self, out: np.ndarray, start: int) -> None:
        frame = len(out) * self._encoding.width
        with reading(self._about.path):
            for span in spans(out.shape[1], _PIECE_VALUES // len(out)):
                piece, first = out[:, span], start + span.start
                size = piece.shape[1] * frame
                raw = np.empty(size + 2 * pcm.MARGIN, np.uint8)
                with self._lock:
                    self._file.seek((self._about.offset if self._about.encoding else 0) + first * frame)
                    if self._file.readinto(raw[pcm.MARGIN : -pcm.MARGIN].data) < size:
                        raise InputError("became shorter while it was being read")
                pcm.decode(raw, self._encoding, piece)
                if self._encoding.kind == "f" and not np.isfinite(piece).all():
                    at, channel = np.argwhere(~np.isfinite(piece.T))[0]
                    raise InputError(
                        f"holds NaN or infinite samples, as in channel {channel + 1} at "
                        f"{(first + at) / self._about.rate:.3f} s; export it again"
                    )


class _Flac:
    def __init__(self, path: Path, sound: "SoundFile") -> None:
        self.frames = self._position = sound.frames
        self._path, self._sound, self._lock = path, sound, threading.Lock()

    def fill(self, out: np.ndarray, start: int) -> None:
        with self._lock, reading(self._path):
            try:
                if start != self._position:
                    self._sound.seek(start)
                for span in spans(out.shape[1], _PIECE_VALUES // len(out)):
                    piece = self._sound.read(span.stop - span.start, dtype="float32", always_2d=True)
                    if len(piece) < span.stop - span.start:
                        raise EOFError
                    out[:, span] = piece.T
            except (RuntimeError, EOFError) as error:
                at = start / self._sound.samplerate
                raise InputError(f"is damaged after {at:.1f} s; copy it from its source again") from error
            self._position = start + out.shape[1]


def open_file(about: AudioFile, stack: ExitStack) -> tuple[Source, tuple[str, ...]]:
    """Open a file until ``stack`` closes. Also returns warnings of damage that only decoding shows."""
    with reading(about.path):
        if about.encoding:
            file = stack.enter_context(about.path.open("rb"))
            return _Uncompressed(about, file, about.encoding, about.frames), ()
        from separator.audio.formats.compressed import is_cut_short, open_compressed, seeks_exactly

        sound, stated = stack.enter_context(open_compressed(about.path))
        if seeks_exactly(sound, stated):
            return _Flac(about.path, sound), ()
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with open_compressed(about.path) as (sound, _):
            frames, whole = _decode(sound, spool)
        whole = whole and frames >= about.frames and not is_cut_short(about.path)
    warnings = () if whole else (damage_warning(about.path, "undecodable", frames / about.rate),)
    return _Uncompressed(about, spool, pcm.Encoding("f", 4), frames), warnings


def _decode(sound: "SoundFile", spool: BufferedIOBase) -> tuple[int, bool]:
    """Write all samples to a file as float32. Returns how many frames, and whether no damage stopped it."""
    frames = 0
    try:
        # Off the main thread, since Ctrl-C in one of the decoder's callbacks would pass for the file's end.
        with ThreadPoolExecutor(1) as thread:
            while len(block := thread.submit(sound.read, 8192, "float32").result()):
                frames += len(block)
                check_limits(sound.channels, sound.samplerate, frames)
                spool.write(block.astype("<f4", copy=False).data)
    except RuntimeError:
        return frames, False
    except OSError as error:
        raise InputError(f"cannot be decoded into {tempfile.gettempdir()}: {error.strerror}") from error
    return frames, True


class Joined:
    """Sources end to end, from ``offset`` on, with silence before and after."""

    def __init__(self, sources: Sequence[Source], offset: int = 0) -> None:
        self._sources, self._offset = sources, offset
        self.frames = offset + sum(source.frames for source in sources)

    def fill(self, out: np.ndarray, start: int) -> None:
        at = self._offset - start  # where in `out` the next source begins
        out[:, : max(at, 0)] = 0
        for source in self._sources:
            first, last = max(at, 0), min(at + source.frames, out.shape[1])
            if first < last:
                source.fill(out[:, first:last], first - at)
            at += source.frames
        out[:, max(at, 0) :] = 0


class Resampled:
    """A source at another rate, with no delay."""

    def __init__(self, source: Joined, rate: int, new_rate: int) -> None:
        common = math.gcd(rate, new_rate)
        self._source, self._down, self._up = source, rate // common, new_rate // common
        self.frames = -(-source.frames * new_rate // rate)

    def fill(self, out: np.ndarray, start: int) -> None:
        import soxr

        # Counted in periods, at whose ends the samples of the two rates coincide
        reach = -(-_FILTER_REACH // self._down)
        first, last = start // self._up - reach, -(-(start + out.shape[1]) // self._up) + reach
        audio = np.empty((len(out), (last - first) * self._down), np.float32)
        self._source.fill(audio, first * self._down)
        skip = start - first * self._up
        out[:] = soxr.resample(audio.T, self._down, self._up, "VHQ")[skip : skip + out.shape[1]].T
