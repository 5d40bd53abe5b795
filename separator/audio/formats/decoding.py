"""Decoding compressed audio from start to end into a temporary file, which can then be read in any order.

In the lossy formats the samples depend on where decoding began, so they are never read by seeking.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from typing import BinaryIO

import av
from av.container import InputContainer

from separator.audio.formats import parts
from separator.audio.formats.files import cut_short
from separator.audio.formats.media import Media, audio_streams, open_part
from separator.audio.limits import check_limits
from separator.errors import InputError

_BATCH = 2**15  # frames converted and written at a time
_JITTER = 0.1  # seconds by which containers' time stamps and stated lengths may be off with nothing missing
# The containers that store the time of their packets. FFmpeg counts or guesses it for the others.
_STAMPED = {"asf", "flac", "flv", "matroska", "mov", "mpeg", "mpegts", "ogg"}
# The least delay of each codec's filter bank, in samples, for containers that do not state the encoder's.
# An MP3 without a Xing header is left as it is, as libsndfile and FFmpeg leave it.
_DELAYS = {"ac3": 256, "eac3": 256, "mp2": 481}


class Spool:
    """One audio stream of a file, as interleaved float32 in a temporary file."""

    def __init__(self, media: Media, index: int, stack: ExitStack) -> None:
        self.file: BufferedIOBase = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.channels = media.streams[index]
        self.frames = 0
        self.start = 0.0  # the container's time of the first sample, in seconds
        self._media, self._index = media, index
        self._skip = 0  # frames of the encoder's delay that are still to come
        self._missing = 0  # frames of silence that stand for audio that was lost
        self._damaged = self._narrowed = False

    @property
    def warnings(self) -> Iterator[str]:
        """What decoding showed. Each follows the file's name."""
        rate = self._media.rate
        if self._damaged or (self._missing and self._media.container in ("flac", "ogg")):  # they have no gaps
            yield cut_short((self.frames - self._missing) / rate)
        if self._missing:
            yield f"has gaps of {self._missing / rate:.2f} s in all, which were filled with silence"
        if self._narrowed:
            yield f"gains channels part of the way through, which were mixed down to {self.channels}"

    def decode(self, file: BinaryIO) -> None:
        """Fill it from all the parts of ``file``."""
        media = self._media
        for part in media.parts:
            try:
                with open_part(file, part, media.container) as opened:
                    stream, before = audio_streams(opened)[self._index], self.frames
                    self._decode_part(opened, stream)
                    if media.container == "ogg" and stream.duration and stream.time_base:
                        self._trim(before + round(stream.duration * stream.time_base * media.rate))
            except av.FFmpegError, IndexError:
                self._damaged = True
            self._damaged |= media.container == "ogg" and parts.is_cut_short(file, part)
        if media.stated and not self._index:
            self._damaged |= self.frames < media.frames - _JITTER * media.rate

    def _frames(
        self, opened: InputContainer, stream: av.AudioStream
    ) -> Iterator[tuple[av.AudioFrame, float]]:
        """Each frame that can be decoded, with the seconds of audio that are missing before it."""
        codec = stream.codec_context
        # FFmpeg's WMA encoder has a delay of one frame, and its decoder takes off the two of Microsoft's.
        own_wma = codec.name.startswith("wmav") and opened.metadata.get("encoder", "").startswith("Lavf")
        codec.options = {"err_detect": "crccheck+explode"} if codec.name == "flac" else {}
        codec.options |= {"flags2": "+skip_manual"} if own_wma else {}
        stamped, expected, lost = self._media.container in _STAMPED, None, False
        for number, packet in enumerate(opened.demux(stream)):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self._damaged = lost = True
                continue
            for frame in frames:
                if not number and frame.pts == packet.pts:  # so the container has trimmed nothing
                    delay = frame.samples if own_wma or codec.name == "aac" else _DELAYS.get(codec.name, 0)
                    self._skip = delay * self._media.rate // frame.sample_rate
                time = frame.time
                if not self.frames and expected is None:
                    self.start = (time or 0) + self._skip / self._media.rate
                gap = time - expected if stamped and time is not None and expected is not None else 0
                yield frame, gap if gap > (0 if lost else _JITTER) else 0
                expected, lost = (time or 0) + frame.samples / frame.sample_rate, False

    def _decode_part(self, opened: InputContainer, stream: av.AudioStream) -> None:
        shape, batch = None, av.AudioFifo()
        converter: av.AudioResampler | None = None

        def drain() -> None:
            if converter:
                if batch.samples:
                    self._write(converter.resample(batch.read()))
                self._write(converter.resample(None))

        try:
            for frame, gap in self._frames(opened, stream):
                channels = frame.layout.nb_channels
                if gap or shape != (frame.sample_rate, channels):  # a joined stream may change its format
                    drain()
                    self._leave_silent(round(gap * self._media.rate))
                    self._narrowed |= channels > self.channels
                    layout = None if channels == self.channels else f"{self.channels}c"
                    converter = av.AudioResampler("flt", layout, self._media.rate)
                    shape, batch = (frame.sample_rate, channels), av.AudioFifo()
                frame.pts = None
                batch.write(frame)
                if converter and batch.samples >= _BATCH:
                    self._write(converter.resample(batch.read()))
        finally:
            drain()

    def _leave_silent(self, frames: int) -> None:
        self._count(frames)
        self._missing += frames
        self.file.truncate(self.file.seek(4 * self.channels * frames, os.SEEK_CUR))

    def _trim(self, frames: int) -> None:
        """Take off an encoder's padding, which FFmpeg leaves in an Ogg whose audio fits on one page."""
        if 0 < self.frames - frames < _JITTER * self._media.rate:
            self.frames = frames
            self.file.truncate(self.file.seek(4 * self.channels * frames))

    def _count(self, frames: int) -> None:
        self.frames += frames
        check_limits(self.channels, self._media.rate, self.frames)

    def _write(self, frames: list[av.AudioFrame]) -> None:
        size = 4 * self.channels
        for frame in frames:
            skip = min(self._skip, frame.samples)
            self._skip -= skip
            self._count(frame.samples - skip)
            try:
                self.file.write(memoryview(frame.planes[0])[skip * size : frame.samples * size])
            except OSError as error:
                raise InputError(
                    f"cannot be decoded into {tempfile.gettempdir()}: {error.strerror}"
                ) from error
