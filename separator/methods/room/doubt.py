"""How far the long filters' stems can be trusted, judged without the truth.

Most cells of a spectrogram belong to one source. So where a stem and the rest of its mic are both heard in
cell after cell, what the weaker holds is mostly error.
"""

import numpy as np

_EDGES_HZ = (45, 150, 300, 600, 1200, 2400, 4800, 9600)
_MOST_CELLS = 20_000
_SLOPE, _OFFSET_DB = 0.9, -4.5


def band_doubt(share: np.ndarray, total: np.ndarray, rate: int) -> np.ndarray:
    """(stems, bins): half the usual share of the weaker side in a cell. See `split_power`."""
    stems, bins = share.shape[1:]
    edges = np.round(np.array(_EDGES_HZ) * 2 * (bins - 1) / rate).astype(int)
    doubt = np.empty((stems, bins), np.float32)
    for stem in range(stems):
        for band in np.split(np.arange(bins), np.unique(edges[(edges > 0) & (edges < bins)])):
            step = -(-len(share) * len(band) // _MOST_CELLS)
            cells, weights = share[:, stem, band[::step]], np.sqrt(total[:, stem, band[::step]], dtype=float)
            doubt[stem, band] = np.quantile(
                np.minimum(cells, 1 - cells), 0.5, weights=weights, method="inverted_cdf"
            )
    return doubt / 2


def expected_sdr(share: np.ndarray, total: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Each stem's SDR in dB: the error that `doubt` implies, on a line fitted to scenes with known truth."""
    mixed = share * (1 - share)
    error = total * doubt * mixed / (doubt + mixed + np.float32(1e-12))
    power, error = ((part.sum(axis=(0, 2), dtype=float) + 1e-30) for part in (share * total, error))
    return _SLOPE * 10 * np.log10(power / error) + _OFFSET_DB
