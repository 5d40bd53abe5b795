"""Whether a stored model still fits: a moved microphone leaves one stem audible in another."""

from itertools import pairwise

import numpy as np

from separator.analysis.screening import screen
from separator.audio.excerpt import Excerpt
from separator.diagnostics import ChannelStatus, Diagnostics, StemQuality
from separator.dsp.bands import blur
from separator.dsp.stft import Framing, power, window_near
from separator.model import Model

_WINDOW_SECONDS = 0.13
_TOP_HZ = 8000
_PARTS = 6
_QUIET = 0.01  # of the mic's mean power in a bin
_EVENNESS = 0.3
_FEWEST_SECONDS = 2.0
_AUDIBLE_DB, _WORSE_DB = 18.0, 3.0  # a leak above this level, and this much above the fit's, is reported
_FAINT = (
    0.3  # a stem with less than this share of its mic is judged against that share: its player may be resting
)


def _leftover(model: Model, excerpt: Excerpt) -> np.ndarray:
    """(outputs,): the share of each stem that a fixed filter explains from a stem that it should not share.

    A leak keeps its phase from one part of the take to another, goes on where the stem's own player is quiet,
    and fills the spectrum; notes that two players have in common do none of that. So only products of
    cross-spectra from different parts count, quiet cells count most, and loud bins little more than others.
    """
    shortest = min(stretch.shape[1] for stretch in excerpt.stretches())
    window = window_near(_WINDOW_SECONDS * excerpt.rate, limit=shortest / _PARTS)
    framing, bins = Framing(window, window), _TOP_HZ * window // excerpt.rate
    stems = excerpt.with_audio(model.transform(excerpt.audio)).spectra(framing, bins=bins)
    stems = stems[..., 1:].transpose(2, 1, 0).astype(complex)
    heard = power(excerpt.spectra(framing, bins=bins)[:, model.mics, 1:]).mean(axis=0, dtype=float).T
    tiny = 1e-12 * heard.mean() + 1e-40
    cells = power(stems)
    weights = 1 / (blur(cells.T, 2).T + _QUIET * heard[..., None] + tiny)
    parts = [slice(*ends) for ends in pairwise(np.linspace(0, stems.shape[2], _PARTS + 1).astype(int))]
    crosses = np.array([(stems * weights)[..., part] @ stems[..., part].conj().mT for part in parts])
    scales = np.array([weights[..., part] @ cells[..., part].mT for part in parts])

    def across(values: np.ndarray) -> np.ndarray:
        return power(values.sum(axis=0)) - power(values).sum(axis=0)

    gains = across(crosses) / (across(scales) + 0.1 * scales.sum(axis=0) ** 2 + 1e-40)
    own = cells.mean(axis=2)
    shares = (gains * own[:, None] / (np.maximum(own, _FAINT * heard) + tiny)[..., None]).clip(-1, 1)
    say = (heard + tiny) ** _EVENNESS
    explained = np.einsum("fn,fnk->nk", say / say.sum(axis=0), shares)
    np.fill_diagonal(explained, 0)
    for group in model.sharing:
        explained[np.ix_(group, group)] = 0
    return explained.max(axis=1).clip(0, 1)


def _numbers(channels: list[int]) -> str:
    return ("channel " if len(channels) == 1 else "channels ") + ", ".join(str(c + 1) for c in channels)


def judge(model: Model, excerpt: Excerpt) -> Diagnostics:
    """How a stored model does on an excerpt of another take with the same channels."""
    outputs = len(model.mics)
    fitted = np.array(model.sdr_db or (_AUDIBLE_DB + _WORSE_DB,) * outputs)
    found, warnings = fitted, []
    if excerpt.seconds >= _FEWEST_SECONDS and np.ptp(excerpt.audio, axis=1).any():
        measured = -10 * np.log10(_leftover(model, excerpt) + 1e-9)
        found = np.where(measured < np.minimum(fitted - _WORSE_DB, _AUDIBLE_DB), measured, fitted)
        if worse := sorted({model.mics[output] for output in np.flatnonzero(found < fitted)}):
            warnings.append(
                "The audio no longer fits the model, as when a microphone was moved or a gain changed: other "
                f"sources remain in the stems from {_numbers(worse)}. Use `separator separate` on this take."
            )
        if len(model.used) < model.channels:
            now = screen(excerpt)
            if woken := [c for c in range(model.channels) if c not in model.used and now[c].status == "live"]:
                warnings.append(
                    f"The model does not use {_numbers(woken)}, where this take has sound of its own. "
                    "Use `separator separate` on this take to keep it."
                )
    return Diagnostics(
        method=model.method,
        reason=f"A stored {model.method} model was applied.",
        channels=tuple(
            ChannelStatus("live" if c in model.used else "excluded") for c in range(model.channels)
        ),
        quality=tuple(map(StemQuality.of, found.tolist())),
        leakage_db=model.leakage_db or ((float("nan"),) * model.channels,) * outputs,
        warnings=tuple(warnings),
    )
