"""What the components of a bin or a band are compared by, in `separator.methods.room.permutations`."""

import numpy as np

from separator.dsp.kernel import kernel

_TINY = np.float32(1e-20)


def standardised(values: np.ndarray) -> np.ndarray:
    """Rows of zero mean and unit length, whose products are correlations."""
    values = values - values.mean(axis=-1, keepdims=True)
    values /= np.sqrt(np.vecdot(values, values) + _TINY)[..., None]
    return values


@kernel
def direction_features(mixing: np.ndarray) -> np.ndarray:
    """Real features of each column of (bins, mics, components) that ignore its scale, and what all share."""
    bins, mics, count = mixing.shape
    features = np.empty((bins, count, mics * mics), np.float32)
    for f in range(bins):
        for n in range(count):
            length = 0.0
            for i in range(mics):
                length += mixing[f, i, n].real ** 2 + mixing[f, i, n].imag ** 2
            for i in range(mics):
                for j in range(mics):
                    outer = mixing[f, i, n] * mixing[f, j, n].conjugate()
                    features[f, n, i * mics + j] = (outer.real + outer.imag) / length
        size = 0.0
        for d in range(mics * mics):
            shared = 0.0
            for n in range(count):
                shared += features[f, n, d] / count
            for n in range(count):
                features[f, n, d] -= shared
                size += features[f, n, d] ** 2 / count
        for n in range(count):
            for d in range(mics * mics):
                features[f, n, d] /= np.sqrt(size + _TINY)
    return features


@kernel
def power_ratios(outputs: np.ndarray, gains: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Each component's share of its bin's power in each frame, `standardised`, into the start of ``out``.

    ``outputs`` is (bins, components, frames), and ``gains`` (bins, components) scales their powers. Returns
    each component's energy.
    """
    bins, count, frames = outputs.shape
    energy, total = np.empty((bins, count), np.float32), np.empty(frames, np.float32)
    for f in range(bins):
        total[:] = _TINY
        for n in range(count):
            y, line, gain, whole = outputs[f, n], out[f, n], gains[f, n], np.float32(0)
            for t in range(frames):
                line[t] = gain * (y[t].real * y[t].real + y[t].imag * y[t].imag)
                total[t] += line[t]
                whole += line[t]
            energy[f, n] = whole
        for n in range(count):
            line, mean, length = out[f, n], np.float32(0), _TINY
            for t in range(frames):
                line[t] /= total[t]
                mean += line[t]
            mean /= np.float32(frames)
            for t in range(frames):
                line[t] -= mean
                length += line[t] * line[t]
            scale = np.float32(1) / np.sqrt(length)
            for t in range(frames):
                line[t] *= scale
    return energy


@kernel
def band_envelopes(
    outputs: np.ndarray, scales: np.ndarray, order: np.ndarray, edges: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each source's power in each band: (bands, sources, frames), and (bands, sources, steps, frames).

    The second is at ``steps`` moments of each hop. A long window blurs onsets in each bin, but the phases of
    neighbouring bins still hold them: an inverse DFT across ``4 * steps`` bins gives their signal within a
    frame, of which the middle quarter is kept. ``scales`` (bins, sources) must restore those phases.
    """
    bands, count, frames, size = len(edges) - 1, outputs.shape[1], outputs.shape[2], 4 * steps
    coarse = np.zeros((bands, count, frames), np.float32)
    fine = np.zeros((bands, count, steps, frames), np.float32)
    turns = np.empty((size, steps), np.complex64)
    for f in range(size):
        for k in range(steps):
            turns[f, k] = np.exp(2j * np.pi * f * (1.5 * steps + k) / size)
    re, im = np.empty(frames, np.float32), np.empty(frames, np.float32)
    sums = np.empty((steps, 2, frames), np.float32)
    for band in range(bands):
        for n in range(count):
            mean = coarse[band, n]
            for start in range(edges[band], edges[band + 1], size):
                sums[:] = 0
                for f in range(start, min(start + size, edges[band + 1])):
                    y, scale = outputs[f, order[f, n]], scales[f, n]
                    for t in range(frames):
                        value = y[t] * scale
                        re[t], im[t] = value.real, value.imag
                        mean[t] += re[t] * re[t] + im[t] * im[t]
                    for k in range(steps):
                        turn, sum_re, sum_im = turns[f - start, k], sums[k, 0], sums[k, 1]
                        for t in range(frames):
                            sum_re[t] += turn.real * re[t] - turn.imag * im[t]
                            sum_im[t] += turn.real * im[t] + turn.imag * re[t]
                for k in range(steps):
                    line, sum_re, sum_im = fine[band, n, k], sums[k, 0], sums[k, 1]
                    for t in range(frames):
                        line[t] += sum_re[t] * sum_re[t] + sum_im[t] * sum_im[t]
    return coarse, fine
