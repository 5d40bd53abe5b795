"""Files as recorders and DAWs write them, built without the package's own writer, and ways to run on them."""

import io
import json
import shutil
import struct
import subprocess
import sys
from xml.sax.saxutils import escape

import numpy as np
import pytest
import soundfile as sf
from click.testing import CliRunner
from scipy.signal import lfilter

from separator.audio.takes.finding import find_takes
from separator.audio.takes.reader import open_take
from separator.cli import app

RATE = 16000
NOON = 12 * 3600 * RATE
COMMAND = [sys.executable, "-m", "separator"]
QUICK = ["--no-refine", "--no-report"]


def noise(channels, frames=2000, seed=0):
    """(channels, frames) on the 16-bit grid, so that every lossless format holds it exactly."""
    return (np.random.default_rng(seed).integers(-8000, 8000, (channels, frames)) / 32768).astype(np.float32)


def mixture(channels=2, frames=2 * RATE, seed=0):
    """A matrix mix that separates at once, with source i loudest in channel i."""
    sources = np.random.default_rng(seed).laplace(0, 0.03, (channels, frames))
    mixing = np.eye(channels) + np.random.default_rng(channels).uniform(0.05, 0.3, (channels, channels))
    return (np.round(mixing @ sources * 32768) / 32768).astype(np.float32)


def sound(channels, frames=2000, seed=0):
    """Unrelated channels that are strongest in the bass, as real sound is, on the 16-bit grid."""
    white = np.random.default_rng(seed).normal(0, 0.004, (channels, frames))
    return (np.round(lfilter([1], [1, -1.8, 0.82], white) * 32768) / 32768).astype(np.float32)


def event(channels, frames=2 * RATE, seed=0):
    """Microphones that each hear their own source, and all the others a little later and fainter."""
    own = sound(channels, frames, seed)
    return (own + 0.3 * np.roll(own.sum(axis=0) - own, 40, axis=1)) / 2


def tool(program, *arguments, **settings):
    """What sox or ffmpeg writes to stdout. The test is skipped without the program."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, check=True, **settings).stdout


def converted(source, path, options=""):
    tool("ffmpeg", "-y", "-i", source, *options.split(), path)
    return path


def saved(path, data):
    path.write_bytes(data)
    return path


def encoded(audio, container, subtype=None, rate=RATE, **settings):
    file = io.BytesIO()
    sf.write(file, audio.T, rate, subtype, format=container, **settings)
    return file.getvalue()


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def bext(reference, description=b"", date=b"", history=b""):
    fields = description.ljust(320, b"\0") + date.ljust(18, b"\0") + struct.pack("<QH", reference, 1)
    return chunk(b"bext", fields + bytes(254) + history)


def ixml(names=(), family=""):
    tracks = "".join(
        f"<TRACK><INTERLEAVE_INDEX>{i}</INTERLEAVE_INDEX><NAME>{escape(name)}</NAME></TRACK>"
        for i, name in reversed(list(enumerate(names, 1)))
    )
    listing = f"<TRACK_LIST>{tracks}</TRACK_LIST>" if names else ""
    return chunk(
        b"iXML", f"<BWFXML><FILE_SET><FAMILY_UID>{family}</FAMILY_UID></FILE_SET>{listing}</BWFXML>".encode()
    )


def wav_bytes(audio, *, rate=RATE, bits=16, at=None, names=(), family="", size=None, before=b"", after=b""):
    """A Broadcast Wave file. ``size`` is what its header claims of the audio, if not the truth."""
    audio = np.atleast_2d(audio)
    if bits == 32:
        data = audio.T.astype("<f4").tobytes()
    else:
        words = np.ascontiguousarray(np.round(audio.T * 2.0 ** (bits - 1)), "<i4")
        data = words.view(np.uint8).reshape(-1, 4)[:, : bits // 8].tobytes()
    frame = len(audio) * bits // 8
    form = struct.pack("<HHIIHH", 3 if bits == 32 else 1, len(audio), rate, rate * frame, frame, bits)
    head = before + (b"" if at is None else bext(at)) + (ixml(names, family) if names or family else b"")
    head += chunk(b"fmt ", form) + b"data" + struct.pack("<I", len(data) if size is None else size)
    body = b"WAVE" + head + data + bytes(len(data) % 2) + after
    return b"RIFF" + struct.pack("<I", len(body)) + body


# The bits that the header states, and the 32-bit word that holds a 24-bit sample
S24_LAYOUTS = {
    "arecord": (24, lambda sample: sample),
    "arecord, padded with zeros": (24, lambda sample: sample & 0xFFFFFF),
    "arecord 1.2.14, padded with zeros": (32, lambda sample: sample & 0xFFFFFF),
    "at the top": (24, lambda sample: sample << 8),
}


def s24_bytes(audio, layout, rate=RATE):
    bits, word = S24_LAYOUTS[layout]
    header = bytearray(wav_bytes(audio, rate=rate, bits=32)[:44])
    header[20], header[34] = 1, bits
    return bytes(header) + word(np.round(audio.T * 2**23).astype("<i4")).tobytes()


def wav(path, audio, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wav_bytes(audio, **settings))
    return path


def long_wav(path, audio, size, opening=None, **settings):
    """A sparse file of about ``size`` bytes, silent from its ``opening`` to ``audio``. Returns its frames."""
    frames = size // (2 * len(audio))
    data = frames * 2 * len(audio)
    header = wav_bytes(audio[:, :0], size=data % 2**32, **settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(header + (b"" if opening is None else wav_bytes(opening)[44:]))
        file.seek(len(header) + data - 2 * audio.size)
        file.write(wav_bytes(audio)[-2 * audio.size :])
    return frames


def layout(*paths, grouping="auto"):
    """Each take's name, with the names of its tracks."""
    return {take.name: [track.name for track in take.tracks] for take in find_takes(paths, grouping)}


def files_of(*paths):
    return {take.name: [file.path.name for file in take.files] for take in find_takes(paths)}


def load(*paths):
    """The audio and the warnings of the only take under these paths."""
    (take,) = find_takes(paths)
    with open_take(take) as recording:
        return recording.read(0, recording.samples), " ".join(recording.warnings)


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def separate(*arguments, code=0):
    result = run("separate", *arguments, *QUICK)
    assert result.exit_code == code, result.output
    return result


def stems_in(folder, pattern="*.wav"):
    return np.array([sf.read(path, dtype="float32")[0] for path in sorted(folder.glob(pattern))])


def record_in(folder):
    return json.loads((folder / "report.json").read_bytes())


def snapshot(folder):
    """Every file's bytes, and every folder, hidden or not."""
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")}
