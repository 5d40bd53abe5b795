"""Waveforms as SVG paths and spectrograms as JPEG files. Before and after always share one scale."""

from pathlib import Path

import numpy as np
from PIL import Image

from separator.report.overview import BANDS, band_edges

RANGE_DB = 80
COLOURS = ("#08081a", "#1d1450", "#5a1c86", "#a82d80", "#ec5a58", "#fca94f", "#fff6c8")  # quiet to loud
_HALF_HEIGHT = 48  # of a waveform, in the units of its path
_TICKS_HZ = (300, 1000, 3000, 10_000)


def waveform(peaks: np.ndarray, loudest: float) -> str:
    """The outline of ``peaks``, one unit a column, about the line y = 0.

    Low levels are drawn larger than life, so that bleed 20 dB down can still be seen.
    """
    heights = np.rint(_HALF_HEIGHT * (peaks / (loudest or 1)) ** 0.7).astype(int)
    steps = np.diff(heights).tolist()
    out, back = "".join(f" 1 {step}" for step in steps), "".join(f"-1 {step}" for step in steps[::-1])
    return f"M0 {heights[0]}h.5l{out}h.5V{-heights[-1]}h-.5l{back}h-.5Z".replace("lh", "h")


def write_spectrogram(path: Path, power: np.ndarray, loudest: float) -> None:
    """Draw (columns, bands) with ``loudest`` as the top of the colour scale."""
    level_db = 10 * np.log10(np.maximum(power / (loudest or 1), 10 ** (-RANGE_DB / 10)))
    shades = np.rint(255 * (1 + level_db.T[::-1] / RANGE_DB)).astype(np.uint8)
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in COLOURS])
    ramps = [np.interp(np.arange(256), np.linspace(0, 255, len(stops)), part) for part in stops.T]
    image = Image.fromarray(np.ascontiguousarray(shades))
    image.putpalette(np.stack(ramps, axis=1).astype(np.uint8).tobytes())
    image.convert("RGB").save(path, quality=85)


def frequency_ticks(rate: int) -> list[tuple[str, float]]:
    """Labels for a spectrogram's axis, each with its height as a percentage."""
    edges = band_edges(rate)
    return [
        (f"{hz // 1000}k" if hz >= 1000 else str(hz), 100 * np.interp(hz, edges, range(BANDS + 1)) / BANDS)
        for hz in _TICKS_HZ
        if hz < edges[-5]
    ]


def time_ticks(start: float, stop: float) -> list[tuple[int, float]]:
    """Round times in seconds for an axis, each with its place as a percentage."""
    steps = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200)
    step = next((step for step in steps if 6 * step >= stop - start), 14_400)
    times = range(-int(-start // step) * step, int(stop) + 1, step)
    places = [(time, 100 * (time - start) / (stop - start)) for time in times]
    return [(time, place) for time, place in places if place < 92]
