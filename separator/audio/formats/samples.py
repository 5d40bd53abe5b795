"""Exact random access to the samples of a file, of files end to end, and of either at another rate."""

import math
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Protocol

import numpy as np
lazy import soxr
lazy from soundfile import SoundFile

from separator.audio.formats import pcm
from separator.audio.formats.files import MIXED_FORMATS, AudioFile, cut_short, reading
from separator.audio.formats.flac import open_whole_flac
from separator.audio.formats.parts import find_parts
from separator.audio.formats.sndfile import open_sndfile
from separator.dsp.threads import spans, thread_map
from separator.errors import InputError
from separator.sync.clock import Clock
lazy from separator.audio.formats.decoding import Spool
lazy from separator.audio.formats.media import read_media
lazy from separator.audio.formats.warping import Warped  # which loads the compiler

_PIECE_VALUES = 2**17  # samples decoded at a time; they should stay in cache
_FILTER_REACH = 1024  # input samples on each side that the resampler's filter may need


class Samples(Protocol):
    """Channels of one length, from which any frames can be read."""

    frames: int

    def fill(self, out: np.ndarray, start: int) -> None:
        """Fill float32 ``out`` (channels, n) with frames from ``start`` on, which all exist."""


class _Uncompressed:
    def __init__(
        self, about: AudioFile, file: BufferedIOBase, encoding: pcm.Encoding, offset: int, frames: int
    ) -> None:
        self.frames = frames
        self._about, self._file, self._encoding, self._offset = about, file, encoding, offset
        self._lock = threading.Lock()

    def fill(self, out: np.ndarray, start: int) -> None:
        frame = len(out) * self._encoding.width
        with reading(self._about.path):
            for span in spans(out.shape[1], _PIECE_VALUES // len(out)):
                piece, first = out[:, span], start + span.start
                size = piece.shape[1] * frame
                raw = np.empty(size + 2 * pcm.MARGIN, np.uint8)
                with self._lock:
                    self._file.seek(self._offset + first * frame)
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
    def __init__(self, path: Path, sound: SoundFile) -> None:
        self.frames = self._position = sound.frames
        self._path, self._sound, self._lock = path, sound, threading.Lock()
        self._damage: str | None = None  # the decoder does not recover, so later reads repeat the first error

    def fill(self, out: np.ndarray, start: int) -> None:
        with self._lock, reading(self._path):
            if self._damage:
                raise InputError(self._damage)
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
                self._damage = f"is damaged after {at:.1f} s; copy it from its source again"
                raise InputError(self._damage) from error
            self._position = start + out.shape[1]


class InMemory:
    """The samples of an array (channels, frames)."""

    def __init__(self, audio: np.ndarray) -> None:
        self.frames, self._audio = audio.shape[1], audio

    def fill(self, out: np.ndarray, start: int) -> None:
        out[:] = self._audio[:, start : start + out.shape[1]]


class _Stacked:
    """Streams side by side, with their channels moved to ``order`` if there is one."""

    def __init__(self, streams: Sequence[tuple[int, Joined]], order: Sequence[int]) -> None:
        self.frames = max(stream.frames for _, stream in streams)
        self._streams, self._order = streams, list(order)

    def fill(self, out: np.ndarray, start: int) -> None:
        first = 0
        for channels, stream in self._streams:
            stream.fill(out[first : first + channels], start)
            first += channels
        if self._order:
            out[self._order] = out.copy()


_Opened = tuple[Samples, tuple[str, ...]]


def _decoder(about: AudioFile, stack: ExitStack) -> Callable[[], _Opened]:
    file = stack.enter_context(about.path.open("rb"))
    media = about.media or read_media(file)
    if not media or (media.rate, sum(media.streams)) != (about.rate, about.channels):
        raise InputError(MIXED_FORMATS)
    spools = [Spool(media, index, stack) for index in range(len(media.streams))]

    def decode() -> _Opened:
        with reading(about.path):
            for spool in spools:
                spool.decode(file)
        start, streams = min(spool.start for spool in spools), []
        for spool in spools:
            samples = _Uncompressed(about, spool.file, pcm.Encoding("f", 4), 0, spool.frames)
            streams.append((spool.channels, Joined([samples], round((spool.start - start) * about.rate))))
        warnings = (warning for spool in spools for warning in spool.warnings)
        return _Stacked(streams, media.order), tuple(dict.fromkeys(warnings))

    return decode


def _sndfile_decoder(about: AudioFile, stack: ExitStack) -> Callable[[], _Opened]:
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def decode() -> _Opened:
        frames = 0
        with reading(about.path), suppress(RuntimeError), open_sndfile(about.path) as sound:
            while len(block := sound.read(_PIECE_VALUES // about.channels, "float32")):
                spool.write(block.astype("<f4", copy=False).data)
                frames += len(block)
        warnings = (cut_short(frames / about.rate),) if frames < about.frames else ()
        return _Uncompressed(about, spool, pcm.Encoding("f", 4), 0, frames), warnings

    return decode


def _opener(about: AudioFile, stack: ExitStack) -> Callable[[], _Opened]:
    """Open a file. The slow work of decoding is left to the function that is returned."""
    with reading(about.path):
        if about.encoding:
            runs = [
                _Uncompressed(about, stack.enter_context(about.path.open("rb")), about.encoding, *extent)
                for extent in about.extents
            ]
            return lambda: (Joined(runs), ())
        if about.is_flac:
            with about.path.open("rb") as file:
                joined = len(find_parts(file, "flac")) > 1
            if not joined and (sound := open_whole_flac(about.path, about.frames, stack)):
                return lambda: (_Flac(about.path, sound), ())
        return _decoder(about, stack) if about.media or about.is_flac else _sndfile_decoder(about, stack)


def open_files(files: Sequence[AudioFile], stack: ExitStack) -> list[_Opened]:
    """Open files until ``stack`` closes. Each comes with the warnings that only decoding it shows."""
    return thread_map(lambda finish: finish(), [_opener(file, stack) for file in files])


class Joined:
    """Samples end to end, from ``offset`` on, with silence before and after."""

    def __init__(self, pieces: Sequence[Samples], offset: int = 0) -> None:
        self._pieces, self._offset = pieces, offset
        self.frames = offset + sum(piece.frames for piece in pieces)

    def fill(self, out: np.ndarray, start: int) -> None:
        at = self._offset - start  # where in `out` the next piece begins
        out[:, : max(at, 0)] = 0
        for piece in self._pieces:
            first, last = max(at, 0), min(at + piece.frames, out.shape[1])
            if first < last:
                piece.fill(out[:, first:last], first - at)
            at += piece.frames
        out[:, max(at, 0) :] = 0


class Resampled:
    """Samples at another rate, with no delay."""

    def __init__(self, samples: Joined, rate: int, new_rate: int, quality: str = "VHQ") -> None:
        common = math.gcd(rate, new_rate)
        self._samples, self._down, self._up = samples, rate // common, new_rate // common
        self.frames, self._quality = -(-samples.frames * new_rate // rate), quality

    def fill(self, out: np.ndarray, start: int) -> None:
        # Counted in periods, at whose ends the samples of the two rates coincide
        reach = -(-_FILTER_REACH // self._down)
        first, last = start // self._up - reach, -(-(start + out.shape[1]) // self._up) + reach
        audio = np.empty((len(out), (last - first) * self._down), np.float32)
        self._samples.fill(audio, first * self._down)
        skip = start - first * self._up
        out[:] = soxr.resample(audio.T, self._down, self._up, self._quality)[skip : skip + out.shape[1]].T


def on_timeline(
    parts: Sequence[Samples], rate: int, new_rate: int, start: int, clock: Clock | None
) -> Joined:
    """Samples end to end at a take's rate, from ``start`` on, which counts by ``clock`` if there is one."""
    samples = Joined(parts if rate == new_rate else [Resampled(Joined(parts), rate, new_rate)], start)
    if clock is None:
        return samples
    return Joined([Warped(samples, clock, new_rate)])
