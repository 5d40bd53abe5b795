"""``separator apply MODEL -``: WAV on stdin to float WAV on stdout, a channel a stem, as it arrives."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from separator.audio.formats import pcm
from separator.audio.formats.containers import read_container
from separator.audio.formats.metadata import Metadata
from separator.audio.formats.writer import wav_header
from separator.cli.console import say
from separator.errors import InputError, UsageError
from separator.model import Model

_READ_BYTES = 2**20  # at most: a read returns as soon as there is anything
_LONGEST_HEADER = 2**22
_WAV = re.compile(rb"(RIFF|RF64|BW64)....WAVE", re.DOTALL)
_NOTHING_OR_A_CHUNK = re.compile(rb"\0?(\Z|[ -~]{4})")
_ADVICE = "send WAV, as `sox INPUT -t wav -` or `ffmpeg -i INPUT -f wav -` does"

# No 32-bit size means "endless" to both sox and ffmpeg: one or the other stops after 2 or 4 GiB.
# Both read on if RF64 promises this many frames.
_ENDLESS = 2**40


def _is_placeholder(size: int) -> bool:
    """Programs that cannot know a length write 0, or about 2^31 or 2^32, or something vast."""
    return size == 0 or size >= _ENDLESS or min(abs(size - 2**31), abs(size - 2**32)) <= 2**16


class _WavStream:
    """A WAV that can only be read forwards. ``frames`` is None unless its header gives a true length."""

    def __init__(self, source: io.BufferedReader) -> None:
        self._source = source
        head = source.read(12)
        if not _WAV.match(head):
            raise InputError(f"{'is not WAV' if head else 'is empty'}; {_ADVICE}")
        while not (chunk := self._read_header(8)).startswith(b"data"):
            size = int.from_bytes(chunk[4:], "little")
            if len(head) + size > _LONGEST_HEADER:
                raise InputError(f"has a header that is damaged; {_ADVICE}")
            head += chunk + self._read_header(size + size % 2)
        container = read_container(io.BytesIO(head + chunk))
        if container is None or container.encoding is None:
            raise InputError(f"holds compressed audio; {_ADVICE}")
        self.rate, self.channels, self._encoding = container.rate, container.channels, container.encoding
        self._frame_bytes = self.channels * self._encoding.width
        size = int.from_bytes(container.chunks.get(b"ds64", b"")[8:16] or chunk[4:], "little")
        self.frames = None if _is_placeholder(size) else size // self._frame_bytes

    def _read_header(self, size: int) -> bytes:
        data = self._source.read(size)
        if len(data) < size:
            raise InputError(f"ends inside its header; {_ADVICE}")
        return data

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 (channels, n), each as soon as it has arrived."""
        margin, pending, done = bytes(pcm.MARGIN), b"", 0
        while data := self._source.read1(
            min(_READ_BYTES, ((self.frames or _ENDLESS) - done) * self._frame_bytes - len(pending))
        ):
            pending += data
            block = np.empty((self.channels, len(pending) // self._frame_bytes), np.float32)
            pcm.decode(np.frombuffer(margin + pending + margin, np.uint8), self._encoding, block)
            if not np.isfinite(block).all():
                raise InputError(f"holds NaN or infinite samples after {done / self.rate:.1f} s")
            pending = pending[block.shape[1] * self._frame_bytes :]
            done += block.shape[1]
            yield block
        if self.frames and done < self.frames:
            say(f"stdin: ended after {done} of the {self.frames} samples that it promised", label="warning")

    def drain(self) -> None:
        """Read the metadata that may follow the audio, so that its sender does not meet a closed pipe."""
        if not _NOTHING_OR_A_CHUNK.match(self._source.read(5)):
            raise InputError(
                "holds more audio than its header says, and the rest was not separated; "
                "give the file's name in place of -"
            )
        while self._source.read1(_READ_BYTES):
            pass


def separate_pipe(model: Model) -> None:
    """Run until stdin ends or stdout is closed. The stems line up with the input and have its length."""
    if sys.stdin.isatty() or sys.stdout.isatty():
        raise UsageError(
            "with - both stdin and stdout carry audio, as in: "
            "sox take.wav -t wav - | separator apply MODEL - | sox -t wav - stems.wav"
        )
    try:
        with (
            suppress(BrokenPipeError),
            open(sys.stdin.fileno(), "rb", closefd=False) as source,
            open(sys.stdout.fileno(), "wb", closefd=False) as sink,
        ):
            audio = _WavStream(source)
            if (audio.channels, audio.rate) != (model.channels, model.rate):
                raise InputError(
                    f"has {audio.channels} channels at {audio.rate} Hz, but the model was fitted to "
                    f"{model.channels} channels at {model.rate} Hz; send the same microphones at that rate"
                )
            sink.write(wav_header(len(model.mics), audio.frames or _ENDLESS, model.rate, 32, Metadata()))
            for stems in model.transform_blocks(audio.blocks()):
                sink.write(stems.T.astype("<f4").tobytes())
                sink.flush()
            audio.drain()
    except InputError as error:
        raise InputError(f"stdin: {error}") from error
