import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import convolve1d

from separator.dsp.pairs import mixed
from separator.model.wiener import Wiener, observe, source_snr


def complex_noise(rng, *shape):
    return (rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)).astype(np.complex64)


@given(st.integers(1, 6), st.integers(1, 150), st.integers(0, 1000))
def test_the_observations_give_the_textbook_wiener_estimate(sources, bins, seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(bins, sources, sources + 3))
    root /= np.linalg.norm(root, axis=2, keepdims=True)
    noise, y = root @ root.transpose(0, 2, 1), complex_noise(rng, 2, sources, bins)
    powers = rng.lognormal(0, 2, y.shape).astype(np.float32)
    seen, left = observe(y, np.ascontiguousarray(noise.transpose(1, 2, 0)), powers)
    prior = powers.transpose(0, 2, 1)[..., None] * np.eye(sources)
    expected = prior @ np.linalg.solve(prior + noise, y.transpose(0, 2, 1)[..., None])
    np.testing.assert_allclose(
        seen * powers / (powers + left), expected[..., 0].transpose(0, 2, 1), atol=1e-4
    )


def test_weigh_is_a_matrix_product_in_each_column():
    rng = np.random.default_rng(0)
    weights, parts = rng.standard_normal((2, 3, 37), np.float32), rng.standard_normal((5, 3, 37), np.float32)
    np.testing.assert_allclose(mixed(weights, parts), np.einsum("nmf,tmf->tnf", weights, parts), atol=1e-5)


@given(st.integers(2, 80), st.integers(0, 1000))
def test_source_snr_follows_its_formula(bins, seed):
    snr = np.random.default_rng(seed).lognormal(0, 2, (5, 2, bins)).astype(np.float32)
    near = convolve1d((snr[:-2] + snr[1:-1] + snr[2:]) / 3.0, np.array([1, 2, 1]) / 4, mode="nearest")
    around = np.maximum(convolve1d(near, np.ones(31) / 31, mode="nearest") - 1, 0)
    expected = np.maximum(near - 1, 0.02) * np.minimum(around / (around + 2) + near / 40, 1) + 0.003
    np.testing.assert_allclose(source_snr(snr, 15, 2.0, 40.0, 0.02, 0.003), expected, rtol=1e-3)


def test_the_filter_passes_loud_sources_mutes_noise_and_keeps_silence():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 2))
    stage = Wiener(64, 32, mixing, np.full((4, 33), 1e-8))
    sources = complex_noise(rng, 20, 2, 33)
    heard = (mixing @ sources).astype(np.complex64)
    np.testing.assert_allclose(stage.filter(heard), sources[stage.past : -stage.future], atol=1e-4)
    assert stage.filter(1e-4 * complex_noise(rng, 20, 4, 33)).std() < 1e-5
    assert not stage.filter(0 * heard).any()


@pytest.mark.parametrize(
    ("mixing", "noise"),
    [(np.eye(2), np.ones((2, 5))), (np.eye(2), np.zeros((2, 33))), (np.ones((2, 2)), np.ones((2, 33)))],
)
def test_an_unusable_stage_is_refused(mixing, noise):
    with pytest.raises(ValueError, match="Wiener stage"):
        Wiener(64, 32, mixing, noise)
