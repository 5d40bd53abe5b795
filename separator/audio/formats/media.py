"""The headers of compressed audio and of video containers, through PyAV."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import BinaryIO

import av
from av.container import InputContainer

from separator.audio.formats import parts
from separator.audio.formats.metadata import Metadata
from separator.audio.formats.tags import read_tags, source_rate
from separator.errors import InputError

# Only containers that hold their own audio. FFmpeg also reads playlists and manifests, which name other files
# and URLs; it is given neither those demuxers nor any protocol to open them with.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,dv,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,mpc,mpc8,"
    "mpeg,mpegts,mxf,nistsphere,ogg,oma,tak,tta,voc,w64,wav,wv"
)
_LOCAL_ONLY = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
# FFmpeg guesses the length of the others from their bit rate or from a few time stamps.
_STATE_LENGTH = "aiff ape au caf dsf flac mov mxf ogg tak tta w64 wav wv".split()  # noqa: SIM905
_STATE_LONGEST_STREAM = {"asf", "matroska"}
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
# For each decoded channel, its place in an Ogg file (Vorbis I, section 4.3.9). Other counts have one order.
_VORBIS_ORDER = {
    3: (0, 2, 1),
    5: (0, 2, 1, 3, 4),
    6: (0, 2, 1, 5, 3, 4),
    7: (0, 2, 1, 6, 5, 3, 4),
    8: (0, 2, 1, 7, 5, 6, 3, 4),
}
# Where FFmpeg's Opus encoder departs from that order, unless it is told which mapping family to use
_FFMPEG_OPUS_ORDER = {5: (0, 1, 3, 4, 2), 7: (0, 1, 5, 3, 2, 4, 6)}
_UNREADABLE = "is damaged, or holds an encoding that cannot be read; export it again as WAV"
_HEAD_BYTES = 4096  # from the start of a file, within which its encoder names itself
_FFMPEG_VENDOR = re.compile(rb"(?:\x03vorbis|OpusTags)....(?:Lavf|ffmpeg)", re.DOTALL)
# libsndfile signs an Opus file with no more than the name of the codec's library.
_UNMOVED = re.compile(rb"Processed by SoX|libsndfile|OpusTags....libopus", re.DOTALL)


@dataclass(frozen=True)
class Media:
    """What a compressed file holds. Its audio streams lie side by side, and its parts end to end."""

    container: str  # its name in FFmpeg
    parts: tuple[range, ...]  # in bytes
    streams: tuple[int, ...]  # the channels of each
    rate: int
    frames: int
    stated: bool  # whether the file itself gives that length, so that less means damage
    order: tuple[int, ...]  # the channel that each decoded one belongs in, if they have to be moved
    metadata: Metadata
    warnings: tuple[str, ...]  # each follows the file's name


class _Window(io.RawIOBase):
    """Some of a file's bytes, as a file with no name that FFmpeg could resolve another against."""

    def __init__(self, file: BinaryIO, part: range) -> None:
        self._file, self._part, self._at = file, part, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._at = max(offset + (0, self._at, len(self._part))[whence], 0)
        return self._at

    def read(self, size: int = -1, /) -> bytes:
        self._file.seek(self._part.start + min(self._at, len(self._part)))
        data = self._file.read(max(min(size, len(self._part) - self._at), 0))
        self._at += len(data)
        return data


@contextmanager
def open_part(file: BinaryIO, part: range, container: str | None = None) -> Iterator[InputContainer]:
    """One part of a file, opened so that nothing but its own bytes can be read."""
    window = _Window(file, part)
    with av.open(window, "r", container, container_options=_LOCAL_ONLY) as opened:
        yield opened


def audio_streams(opened: InputContainer) -> list[av.AudioStream]:
    """The audio streams that can be decoded."""
    return [
        stream
        for stream in opened.streams.audio
        if (codec := stream.codec_context) and codec.sample_rate and codec.layout.nb_channels
    ]


def _container_name(opened: InputContainer) -> str:
    """FFmpeg lists all the names of a family, as in "matroska,webm"."""
    return opened.format.name.split(",")[0]


def _opus_header(stream: av.AudioStream) -> tuple[int, int]:
    """An Opus stream's pre-skip and the rate that its encoder was given (RFC 7845, 5.1), or else zeros."""
    head = stream.codec_context.extradata or b""
    return struct.unpack_from("<HI", head, 10) if head.startswith(b"OpusHead") and len(head) > 16 else (0, 0)


def _rate(stream: av.AudioStream) -> int:
    if given := _opus_header(stream)[1]:  # FFmpeg always decodes it to 48 kHz
        return next((rate for rate in _OPUS_RATES if rate >= given), _OPUS_RATES[-1])
    return stream.codec_context.sample_rate


def _length(opened: InputContainer, stream: av.AudioStream, *, states: bool) -> tuple[Fraction, bool]:
    """A stream's length in seconds, and whether the file states it."""
    tick, codec = stream.time_base or Fraction(0), stream.codec_context
    if states and stream.duration:
        pre_skip = _opus_header(stream)[0] if opened.format.name == "ogg" else 0
        return max(stream.duration * tick - Fraction(pre_skip, codec.sample_rate), Fraction(0)), True
    if _container_name(opened) in _STATE_LONGEST_STREAM and opened.duration and len(opened.streams) == 1:
        return Fraction(opened.duration - (opened.start_time or 0), av.time_base), True
    return sum(packet.duration or 0 for packet in opened.demux(stream)) * tick, False


def _channel_order(head: bytes, stream: av.AudioStream) -> tuple[tuple[int, ...], bool]:
    """How to put an Ogg's channels back as the encoder was given them, and whether that is certain.

    Most encoders move them into Vorbis order, which the decoder undoes. SoX and libsndfile do not.
    """
    codec = stream.codec_context
    channels = codec.layout.nb_channels
    is_opus = codec.name == "opus"
    surround = codec.name == "vorbis" or (is_opus and (codec.extradata or b"")[18:19] == b"\x01")
    if not (surround and head.startswith(b"OggS")) or channels not in _VORBIS_ORDER:
        return (), True
    if _FFMPEG_VENDOR.search(head):
        order = _FFMPEG_OPUS_ORDER.get(channels, ()) if is_opus else ()
        return order, not order
    if b"opusenc" in head:
        return (), True
    return (_VORBIS_ORDER[channels], True) if _UNMOVED.search(head) else ((), False)


def _metadata(opened: InputContainer, channels: int, rate: int) -> tuple[Metadata, list[str]]:
    stream = audio_streams(opened)[0]
    tags = {key.upper(): text for key, text in (opened.metadata | stream.metadata).items()}
    _, given = _opus_header(stream)
    metadata = read_tags(tags, channels, rate, source_rate(tags) or given or rate)
    # FFmpeg resamples to 48 kHz before the Opus encoder, and copies the count of samples as it was.
    guessed = given == _OPUS_RATES[-1] and not source_rate(tags) and "Lav" in tags.get("ENCODER", "")
    warning = (
        "does not say what rate its time stamp counts at, so 48 kHz was assumed; "
        "if it was converted from another rate, use the original"
    )
    return metadata, [warning] if guessed and metadata.time_reference else []


def _refusal(head: bytes) -> InputError:
    if head.startswith(b"\x00\x05\x16\x07"):
        return InputError("is a macOS resource file, not audio")
    if head[4:8] == b"ftyp":
        return InputError("is an MP4 or MOV file that is damaged or was never finished; copy it again")
    if re.match(rb"RIFF....(WAVE|AVI )|FORM|caff|fLaC|OggS|ID3", head, re.DOTALL):
        return InputError(_UNREADABLE)
    return InputError("is not audio in a known format")


def read_media(file: BinaryIO) -> Media | None:
    """A file's headers, or None for a picture or a silent video. Other failures raise `InputError`."""
    whole = range(file.seek(0, os.SEEK_END))
    head = _Window(file, whole).read(_HEAD_BYTES)
    try:
        with open_part(file, whole) as opened:
            return None if opened.streams.video and not opened.streams.audio else _read(file, opened, head)
    except av.FFmpegError as error:
        raise _refusal(head) from error


def _read(file: BinaryIO, opened: InputContainer, head: bytes) -> Media:
    container, streams = _container_name(opened), audio_streams(opened)
    if not streams:
        raise InputError(_UNREADABLE)
    warnings = []
    if len(streams) < len(opened.streams.audio):
        warnings.append("has a further sound track whose encoding cannot be read, which was left out")
    widths, rate = [stream.codec_context.layout.nb_channels for stream in streams], max(map(_rate, streams))
    found, lengths = [], []
    for part in parts.find_parts(file, container):
        states = container in _STATE_LENGTH or parts.has_xing_header(file, part)
        try:
            with open_part(file, part, container) as piece:
                stream = audio_streams(piece)[0]
                widths[0] = max(widths[0], stream.codec_context.layout.nb_channels)
                rate = max(rate, _rate(stream))
                lengths.append(_length(piece, stream, states=states))
                found.append(part)
        except av.FFmpegError, IndexError:
            if not parts.is_tag(file, part):
                warnings.append(f"has {len(part)} damaged bytes, which were left out")
    order, certain = _channel_order(head, streams[0])
    if not certain:
        warnings.append(
            f"has {widths[0]} channels, which encoders store in different orders, and was read in the "
            "likeliest one; if the stems' numbers do not match your tracks, use the original"
        )
    metadata, stamp_warnings = _metadata(opened, sum(widths), rate)
    return Media(
        container=container,
        parts=tuple(found),
        streams=tuple(widths),
        rate=rate,
        frames=round(sum(seconds for seconds, _ in lengths) * rate),
        stated=all(stated for _, stated in lengths),
        order=order if len(order) == sum(widths) else (),
        metadata=metadata,
        warnings=(*warnings, *stamp_warnings),
    )
