"""The part of each block's lag that comes from a player who sways, and not from the clocks.

A clock moves the direct sound and every echo alike. A player who leans moves each by a different amount,
which changes the shape of the cross-spectrum. The principal components of that shape stand for the players'
poses, and what they predict of the lag is sway.
"""

import numpy as np

from separator.sync.cross import OMEGA

_POSES = 8  # components: two or three for each player
_BLOCKS_A_POSE = 6
_MOST_BLOCKS = 256  # over more, sway averages out by itself


def sway(spectra: np.ndarray, lags: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(blocks,): the seconds of the ``lags`` of evenly spaced (blocks, sides, bins) that poses explain."""
    poses = min(_POSES, int(np.count_nonzero(weights)) // _BLOCKS_A_POSE)
    if len(spectra) > _MOST_BLOCKS or not poses:
        return np.zeros(len(spectra))
    template, roots = spectra.sum(axis=0), np.sqrt(weights)
    size = np.abs(template) + np.float32(1e-9)
    relative = spectra * (template.conj() / np.sqrt(size))
    shapes, delayed = relative.imag, relative.real * OMEGA  # the latter is the shape that a lag gives
    shapes = shapes - delayed * (np.vecdot(shapes, delayed) / (np.vecdot(delayed, delayed) + 1e-9))[..., None]
    loudness = np.vecdot(relative.real, np.sqrt(size)).sum(axis=1)
    shapes = shapes.reshape(len(shapes), -1) * (roots / np.maximum(loudness, 1e-9))[:, None]
    gram = shapes @ shapes.T
    np.fill_diagonal(gram, 0)  # which holds each block's own noise
    scores = np.linalg.eigh(gram)[1][:, -poses:]
    line = np.column_stack([roots, roots * np.linspace(-1, 1, len(roots))]) / np.linalg.norm(roots)
    explained = scores @ np.linalg.lstsq(np.hstack([scores, line]), roots * lags)[0][:poses]
    return np.divide(explained, roots, out=np.zeros(len(roots)), where=roots > 0)
