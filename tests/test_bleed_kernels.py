"""The bleed method's kernels and stages against plain formulas."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from separator.dsp.bands import blur, pooled
from separator.dsp.convolution import Blocks, SineFraming
from separator.dsp.levels import variances
from separator.dsp.pairs import add_mixed, inner_products, invert, mixed, products
from separator.model.bleed import Cancel, Duck
from separator.model.stream import Stream

shapes = st.tuples(st.integers(1, 6), st.integers(1, 5), st.sampled_from([2, 17, 256, 600]))
seeds = st.integers(0, 2**32 - 1)


def random(seed, shape, dtype=np.complex64):
    real, imaginary = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return (real + 1j * imaginary if dtype == np.complex64 else real).astype(dtype)


def run(stage, x):
    return np.hstack(list(Stream([stage], len(x), range(len(x))).aligned([x])))


@given(shapes, seeds, st.sampled_from([np.float32, np.complex64]))
def test_mixing_and_products_are_the_sums_they_name(shape, seed, dtype):
    x, y, matrix = (random(seed + i, s, dtype) for i, s in enumerate([shape, shape, (3, *shape[1:])]))
    np.testing.assert_allclose(mixed(matrix, x), np.einsum("mjf,tjf->tmf", matrix, x), atol=1e-4)
    np.testing.assert_allclose(products(x, y), np.einsum("tmf,tjf->mjf", x, y.conj()), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize(
    ("frames", "rows", "columns", "bins"), [(71, 3, 2, 700), (33, 35, 40, 139), (0, 2, 2, 9)]
)
def test_sums_are_right_across_the_edges_of_tiles(frames, rows, columns, bins, dtype):
    x, y = random(0, (frames + 2, columns, bins + 5), dtype), random(1, (frames, rows, bins + 5), dtype)
    matrix, total = random(2, (rows, columns, bins), dtype), y.copy()
    add_mixed(matrix, x, total)
    expected = np.einsum("mjf,tjf->tmf", matrix, x[:frames, :, :bins])
    np.testing.assert_allclose(total[..., :bins], y[..., :bins] + expected, atol=1e-4)
    np.testing.assert_array_equal(total[..., bins:], y[..., bins:])
    np.testing.assert_allclose(products(y, x), np.einsum("tmf,tjf->mjf", y, x[:frames].conj()), atol=1e-4)


@given(shapes, seeds, st.integers(1, 4), st.sampled_from([0, 20]))
def test_matrices_side_by_side_take_one_frame_after_another(shape, seed, count, more):
    frames, channels, bins = shape[0] + more, *shape[1:]
    x, matrices = random(seed, (frames + count - 1, channels, bins)), random(seed, (count, 3, channels, bins))
    total = np.zeros((frames, 3, bins), np.complex64)
    add_mixed(np.hstack(matrices), x, total)
    expected = sum(np.einsum("mjf,tjf->tmf", one, x[lag : lag + frames]) for lag, one in enumerate(matrices))
    np.testing.assert_allclose(total, expected, atol=1e-4)


@given(shapes, seeds)
def test_inner_products(shape, seed):
    weights, x, y = random(seed, shape, np.float32), random(seed + 1, shape), random(seed + 2, shape)
    z = random(seed + 3, shape)
    plain = [(weights * a * b.conj()).real.sum(axis=0) for a, b in ((x, y), (x, z), (y, y), (y, z), (z, z))]
    np.testing.assert_allclose(inner_products(weights, x, y, z), plain, atol=1e-4)


@given(shapes, seeds)
def test_inversion_agrees_with_lapack(shape, seed):
    _, size, bins = shape
    matrix = 0.05 * random(seed, (size, size, bins)) + np.eye(size, dtype=np.float32)[..., None]
    expected = np.linalg.inv(matrix.transpose(2, 0, 1)).transpose(1, 2, 0)
    invert(matrix)
    np.testing.assert_allclose(matrix, expected, atol=1e-5)


@pytest.mark.parametrize("gap", [0, 1e-6, 1e-2])
def test_a_singular_matrix_gives_a_bounded_inverse(gap):
    matrix = np.array([[[1], [1]], [[1], [1 + gap]]], np.complex64)
    invert(matrix)
    assert np.abs(matrix).max() < 11


@given(seeds, st.integers(0, 30))
def test_smoothing(seed, reach):
    values = random(seed, (20,), np.float32)
    np.testing.assert_allclose(
        pooled(values, reach), [values[max(i - reach, 0) : i + reach + 1].sum() for i in range(20)], atol=1e-5
    )
    np.testing.assert_allclose(blur(values)[1:-1], np.convolve(values, [0.25, 0.5, 0.25], "valid"), atol=1e-6)
    np.testing.assert_allclose(blur(np.ones(5), 3), 1)


@given(seeds)
def test_sine_frames_give_the_signal_back(seed):
    x, framing = random(seed, (2, 96), np.float32), SineFraming(24, 12)
    np.testing.assert_allclose(framing.backward(framing.forward(x)), x, atol=1e-5)


@given(seeds, st.integers(0, 4))
def test_blocks_convolve_and_correlate_exactly(seed, early):
    blocks, (x, z), taps = Blocks(32), random(seed, (2, 1, 128), np.float32), random(seed, (20,), np.float32)
    filtered = blocks.join(blocks.split(x) * blocks.response(taps, early))
    np.testing.assert_allclose(filtered[0], np.convolve(x[0], taps)[early : early + 128], atol=1e-4)
    correlation = 64 * blocks.taps(products(blocks.embed(z), blocks.split(x)), early, 20)
    np.testing.assert_allclose(
        correlation[0, 0], np.correlate(z[0], x[0], "full")[127 - early :][:20], atol=1e-3
    )


@given(seeds, st.integers(1, 3))
def test_cancelling_subtracts_a_convolution(seed, partitions):
    blocks, x = Blocks(16), random(seed, (2, 150), np.float32)
    taps = random(seed, (2, 2, partitions * 16), np.float32)
    response = blocks.response(taps.reshape(2, 2, partitions, 16), blocks.lead).transpose(2, 0, 1, 3).copy()
    bleed = [sum(np.convolve(x[j], taps[m, j])[blocks.lead :][:150] for j in range(2)) for m in range(2)]
    np.testing.assert_allclose(run(Cancel(32, 16, response, 0), x), x - bleed, atol=1e-4)


@given(seeds)
def test_ducking_follows_its_formula(seed):
    spectra = random(seed, (7, 2, 193)) * np.exp(2 * random(seed, (7, 2, 1), np.float32))
    residue = 0.01 * random(seed, (2, 2, 193), np.float32) ** 2
    padded = np.pad(np.abs(spectra.astype(complex)) ** 2, ((0, 0), (0, 0), (1, 1)))
    level = (padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]) / 4
    ratio = np.einsum("mjf,tjf->tmf", residue, 0.7 * level[1:] + 0.3 * level[:-1]) / level[1:]
    clear, total = (
        np.add.reduceat(p[:-2] + 2 * p[1:-1] + p[2:], [0, 4, 130], axis=2).repeat([4, 126, 63], axis=2)
        for p in (level[1:] / (1 + (300 * ratio) ** 2), level[1:])
    )
    weight = 2 + 300 * np.maximum(1 - 4 * clear / total, 0) ** 2
    expected = spectra[2:-1] / (1 + (weight * ratio[1:-1]) ** 1.5)
    kept = spectra[2:-1] - Duck(384, 192, residue).filter(spectra)
    np.testing.assert_allclose(kept, expected, rtol=1e-3, atol=1e-6)


def test_ducking_keeps_silence_silent():
    assert not run(Duck(32, 16, np.ones((2, 2, 17), np.float32)), np.zeros((2, 100), np.float32)).any()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Cancel(32, 16, np.zeros((1, 2, 2, 18), np.complex64), 0),
        lambda: Cancel(32, 16, np.zeros((1, 2, 3, 17), np.complex64), 0),
        lambda: Cancel(32, 8, np.zeros((1, 2, 2, 9), np.complex64), 0),
        lambda: Cancel(32, 16, np.zeros((1, 2, 2, 17), np.complex64), 3),
        lambda: Duck(32, 16, np.zeros((2, 2, 16), np.float32)),
        lambda: Duck(32, 16, -np.ones((2, 2, 17), np.float32)),
    ],
)
def test_stages_refuse_sizes_that_their_kernels_would_overrun(build):
    with pytest.raises(ValueError, match=r"cancelling|ducking"):
        build()


@given(st.integers(1, 150_000), st.sampled_from([1e-30, 1.0, 1e30]), st.sampled_from([0, 100]))
def test_variances_hold_at_any_length_level_and_offset(samples, level, offset):
    x, y = (level * (offset + np.random.default_rng(samples).normal(size=(2, 2, samples)))).astype(np.float32)
    np.testing.assert_allclose(variances(x), x.var(axis=1, dtype=float), rtol=1e-6, atol=1e-9 * level**2)
    expected = (x.astype(float) - y).var(axis=1)
    np.testing.assert_allclose(variances(x, less=y), expected, rtol=1e-6, atol=1e-9 * level**2)


def test_invert_gives_the_squared_size_of_each_determinant():
    parts = np.random.default_rng(0).normal(size=(5, 5, 700, 2)).astype(np.float32)
    matrix = 0.1 * parts.view(np.complex64)[..., 0] + np.eye(5, dtype=np.float32)[..., None]
    expected = np.abs(np.linalg.det(matrix.transpose(2, 0, 1))) ** 2
    np.testing.assert_allclose(invert(matrix), expected, rtol=1e-4)


def test_a_cached_kernel_runs_without_setting_up_the_compiler():
    program = (
        "import sys, numpy; from separator.dsp.pairs import mixed; x = numpy.ones((1, 1, 4), 'f4');"
        "print(mixed(x, x).sum(), 'scipy.linalg' in sys.modules)"
    )
    runs = [subprocess.run([sys.executable, "-c", program], capture_output=True, text=True) for _ in range(2)]
    assert runs[1].stdout.split() == ["4.0", "False"]
