"""What fixed filters leave of the bleed: the part that changes as players move, and their own errors."""

import numpy as np

from separator.dsp.bands import pooled
from separator.dsp.pairs import mixed, products
from separator.dsp.stft import power
from separator.dsp.threads import spans, thread_map
from separator.model.bleed import Duck, local_power

_APART = 2  # frames that share no samples
_POOL = 32  # bins on either side
_BEYOND = 1e-3  # of the bleed comes too late for the filters, and so shows no coherence either
_TEMPER = 0.3  # of the bleed; without it, moments of little residue would outweigh the rest
_BLURRED_HZ = (700, 2800)  # from the first to the second, movement comes to hide half the residue's coherence
_LOPSIDED = (
    10  # of two paths between the same mics, one that is this much weaker is taken for an echo of the other
)


def coherent_residue(stems: np.ndarray, gains: np.ndarray, hertz: np.ndarray) -> np.ndarray:
    """The part of each source's power that is left in each other stem, (stems, sources, bins).

    Residue keeps its phase against its source from one frame to another, and a player's own sound does not,
    even where both have the same notes. So the mean of c(t) c*(t + 2), with c = y_m conj(y_j), measures the
    residue alone. ``stems`` is (frames, stems, bins), ``gains`` the paths' power gains in those bins, and
    ``hertz`` their frequencies.
    """
    blurred = np.interp(np.log(hertz + 1), np.log(_BLURRED_HZ), (1, 2)).astype(np.float32)

    def measure(bins: slice) -> np.ndarray:
        y, gain = np.ascontiguousarray(stems[..., bins]), np.ascontiguousarray(gains[..., bins])
        level, ringing = local_power(y, Duck.ringing)
        weights = 1 / (level + mixed(_TEMPER * blurred[bins] ** 2 * gain, ringing) + np.float32(1e-9))
        turn, weights = y[_APART:] * y[:-_APART].conj(), weights[_APART:] * weights[:-_APART]
        return np.array([products(turn * weights, turn).real, products(weights, power(turn)) * gain])

    found, possible = pooled(np.concatenate(thread_map(measure, spans(gains.shape[2], 256)), axis=3), _POOL)
    fraction = np.clip(found / np.where(possible > 0, possible, np.inf), 0, 1)
    # Coherence has no direction: a stem that holds only another's residue must not be blamed for that other.
    spectrum = pooled(power(stems).sum(axis=0), _POOL) + 1e-9
    expected = gains * spectrum / spectrum[:, None]
    blame = np.minimum(_LOPSIDED * expected / (expected + expected.transpose(1, 0, 2) + 1e-30), 1)
    blame[..., :2] = 0  # a converter's offset is its own
    return (gains * np.minimum((fraction * blurred + _BEYOND) * blame, 1)).astype(np.float32)
