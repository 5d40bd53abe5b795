"""Uncompressed samples, to and from float32."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

MARGIN = 8  # spare bytes before and after the raw samples that `decode` may look at


@dataclass(frozen=True)
class Encoding:
    """How one sample is stored. Fewer bits than the width holds stand at its top."""

    kind: Literal["i", "u", "f"]  # signed, unsigned or float
    width: int  # bytes
    order: Literal["<", ">"] = "<"

    @property
    def known(self) -> bool:
        return self.width in {"i": range(1, 9), "u": (1,), "f": (4, 8)}[self.kind]


def decode(raw: np.ndarray, encoding: Encoding, out: np.ndarray) -> None:
    """Fill float32 ``out`` (channels, frames) from interleaved bytes that start `MARGIN` into ``raw``."""
    kind, width, order = encoding.kind, encoding.width, encoding.order
    word = 1 << (width - 1).bit_length()  # odd widths are read as overlapping words, and masked
    offset = MARGIN - (word - width if order == "<" else 0)
    words = np.ndarray(out.shape, f"{order}{kind}{word}", raw, offset, (width, width * len(out)))
    if word != width:
        words = words.copy()
        words &= -1 << 8 * (word - width)
    with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what is not finite
        out[:] = words
    if kind == "u":
        out -= 128
    if kind != "f":
        out *= 2.0 ** (1 - 8 * word)


def headroom(bits: int) -> float:
    """The highest peak that `quantise` leaves unclipped."""
    return 1 - 2.0 ** (3 - bits)


def quantise(frames: np.ndarray, bits: int, random: np.random.Generator) -> np.ndarray:
    """Round to int32 steps of 2^(1 - bits), with triangular dither. Digital silence stays silent."""
    noise = random.bit_generator.random_raw(frames.size).view(np.int16).reshape(*frames.shape, 4)
    steps = np.multiply(frames, np.float32(2.0 ** (bits - 1)), order="C")
    whole = np.rint(steps)  # set aside, so that float32 has the precision for the rest
    steps -= whole
    steps += np.add(noise[..., 0], noise[..., 1], dtype=np.float32) * np.float32(2**-16) * (frames != 0)
    return (whole + np.rint(steps)).astype("<i4", order="C")


def pack(steps: np.ndarray, width: int) -> np.ndarray:
    """The low ``width`` bytes of each little-endian int32, end to end."""
    packed = np.empty((steps.size, width), np.uint8)
    for byte in range(width):
        packed[:, byte] = steps.reshape(-1).view(np.uint8)[byte::4]
    return packed
