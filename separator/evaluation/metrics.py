"""Quality of stems against their truth.

SDR and SIR are those of BSS Eval (Vincent, Gribonval and Fevotte, 2006), which forgive a short filter.
SI-SDR (Le Roux and others, 2019) forgives only a gain. Ratios are in decibels, within plus and minus 120.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment

from separator.dsp.threads import single_threaded_blas, spans
from separator.errors import InputError, UsageError
from separator.evaluation.projection import explained_energy, lagged_products
from separator.stats.moments import as_signals, reciprocal, stacked

TAPS = 512
MAX_TAPS = 4096
_LIMIT_DB = 120.0
_BLOCK = 2**17


@dataclass(frozen=True)
class Scores:
    """Each array has one entry for each true source. One that got no stem has NaN.

    Attributes
    ----------
    stems : the index of the stem matched to each source, or None
    sdr_db : source against everything else in the stem
    si_sdr_db : the same, with any filtering of the source counted as error
    sir_db : source against what is left of the other sources
    """

    stems: tuple[int | None, ...]
    sdr_db: np.ndarray
    si_sdr_db: np.ndarray
    sir_db: np.ndarray


def _ratio_db(wanted: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    least = 10 ** (-_LIMIT_DB / 10)
    ratio = wanted * reciprocal(np.maximum(unwanted, least * wanted))
    return 10 * np.log10(np.maximum(ratio, least))


def _pair(estimate: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both in float64, with time along the last axis."""
    found, true = np.asarray(estimate, dtype=np.float64), np.asarray(truth, dtype=np.float64)
    for signals in (found, true):
        if signals.ndim == 2:
            as_signals(signals)
    if found.ndim and found.shape[-1:] != true.shape[-1:]:
        raise InputError(f"the signals differ in length: their shapes are {found.shape} and {true.shape}")
    return found, true


def snr(estimate: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Truth against ``estimate - truth`` along the last axis: a wrong level or polarity is an error.

    Examples
    --------
    >>> float(snr([0.9, -0.9], [1, -1]).round(6))
    20.0
    """
    found, true = _pair(estimate, truth)
    return _ratio_db((true**2).sum(axis=-1), ((found - true) ** 2).sum(axis=-1))


def si_sdr(estimate: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Scale-invariant SDR along the last axis, without matching.

    Examples
    --------
    >>> float(si_sdr([-5, 0.5], [1, 0]).round(6))
    20.0
    """
    found, true = _pair(estimate, truth)
    gain = (true * found).sum(axis=-1) * reciprocal((true**2).sum(axis=-1))
    return snr(found, gain[..., None] * true)


def evaluate(stems: ArrayLike, truth: ArrayLike, *, taps: int = TAPS) -> Scores:
    """Match stems to true sources, one to one for the highest mean SDR, and score them.

    Parameters
    ----------
    stems, truth : (stems, samples) and (sources, samples); the counts may differ
    taps : int
        Length of the filter that SDR and SIR forgive. With 1 they forgive only a gain, and are much quicker.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 100_000))
    >>> scores = evaluate([b + 0.1 * a, 0.01 * b - a], [a, b])
    >>> scores.stems, scores.sdr_db.round()
    ((1, 0), array([40., 20.]))
    """
    both = stacked(truth, stems)
    if not both.size or not np.isfinite(both).all():
        raise InputError("the signals are empty, or hold NaN or infinite values")
    blocks = (both[:, span] for span in spans(both.shape[1], _BLOCK))
    return evaluate_blocks(blocks, range(len(as_signals(truth))), taps=taps)


def evaluate_blocks(blocks: Iterable[np.ndarray], names: Sequence[object], *, taps: int = TAPS) -> Scores:
    """`evaluate` in bounded memory. Each block holds a row for each named true source, then the stems."""
    if not 1 <= taps <= MAX_TAPS:
        raise UsageError(f"taps must be between 1 and {MAX_TAPS}")
    sources = len(names)
    with single_threaded_blas():
        products, energy = lagged_products(blocks, sources, taps)
    if not energy[:sources].all():
        raise InputError(
            f"true source {names[int(energy[:sources].argmin())]} is silent, so it cannot be scored"
        )
    scale = reciprocal(np.sqrt(energy))
    products *= scale[:sources, None] * scale
    auto, cross = products[..., :sources], products[..., sources:]
    own = explained_energy(np.einsum("lss->sl", auto)[..., None, None], cross.transpose(1, 0, 2)[:, :, None])
    sdr = _ratio_db(own, 1 - own)
    tables = (
        sdr,
        _ratio_db(cross[0] ** 2, 1 - cross[0] ** 2),
        _ratio_db(own, explained_energy(auto, cross) - own),
    )
    found, stems = linear_sum_assignment(sdr, maximize=True)
    scores = np.full((3, sources), np.nan)
    scores[:, found] = np.array(tables)[:, found, stems]
    matches = dict(zip(found.tolist(), stems.tolist(), strict=True))
    return Scores(tuple(map(matches.get, range(sources))), *scores)


def amari(unmixing: ArrayLike, mixing: ArrayLike) -> float:
    """Amari's index of ``unmixing @ mixing``: 0 for a scaled permutation, and at most 1.

    Examples
    --------
    >>> amari([[0, 2], [-3, 0]], np.eye(2)), amari(np.ones((2, 2)), np.eye(2))
    (0.0, 1.0)
    """
    gains = np.abs(np.asarray(unmixing, dtype=np.float64) @ np.asarray(mixing))
    if gains.ndim != 2 or len(gains) != gains.shape[1] or len(gains) < 2:
        raise InputError("Amari's index needs as many outputs as sources, and at least two")
    n = len(gains)
    spread = [
        np.where(g.any(axis=1), g.sum(axis=1) * reciprocal(g.max(axis=1)), n) - 1 for g in (gains, gains.T)
    ]
    return float(np.sum(spread) / (2 * n * (n - 1)))
