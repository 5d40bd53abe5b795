"""The room method's fast parts, each against a plain formula."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from separator.dsp.stft import Framing
from separator.methods.room.assignment import exchange_runs, match_neighbours
from separator.methods.room.cancellation import Cost
from separator.methods.room.counting import ranked_sources
from separator.methods.room.features import band_envelopes, direction_features, power_ratios, standardised
from separator.methods.room.ica import frequency_domain_ica, reclaim_stray_bins
from separator.methods.room.mixture import angular_mixture
from separator.methods.room.permutations import align_permutations, reordered
from separator.methods.room.residual import turn_taking
from separator.methods.room.steering import inverse_variance, plane_power, steer
from separator.model import Model
from separator.model.postfilter import split_power
from separator.model.room import Convolve
from separator.model.spatial_mixture import direction_products, likelihoods

seeds = st.integers(0, 2**31)


def noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


def planes_of(y):
    return np.stack([y.real, y.imag], axis=2)


@given(seeds, st.integers(1, 4))
def test_steering_is_the_rank_one_update_of_the_loaded_covariance(seed, channels):
    rng = np.random.default_rng(seed)
    x, start = noise(rng, 1, channels, 50), noise(rng, 1, channels, channels)
    weights, blur = rng.uniform(0.1, 2, (1, channels, 50)).astype("f4"), rng.random((1, 50), "f4")
    w = start[0].astype(complex)
    loading = weights[0] @ blur[0] + 0.2 * 50 / np.linalg.norm(w, axis=1) ** 2
    covariances = [
        x[0] * v @ x[0].conj().T + d * np.eye(channels) for v, d in zip(weights[0], loading, strict=True)
    ]
    for k in range(channels):
        v = np.array([(w[n] @ c @ w[k].conj()) / (w[k] @ c @ w[k].conj()) for n, c in enumerate(covariances)])
        v[k] = 1 - np.sqrt(50 / (w[k] @ covariances[k] @ w[k].conj()).real)
        w -= np.outer(v, w[k])
    planes = planes_of(start @ x)
    steer(planes, start, weights, blur, 0.2)
    np.testing.assert_allclose(start[0], w, atol=2e-3)
    np.testing.assert_allclose(planes, planes_of((w @ x[0])[None]), atol=5e-3)


@given(seeds, st.integers(0, 12), st.booleans())
def test_weights_invert_the_smoothed_power(seed, reach, root):
    rng = np.random.default_rng(seed)
    y, blur, unmixing = noise(rng, 9, 2, 20), rng.random((9, 20), "f4"), noise(rng, 9, 2, 2)
    power = np.abs(y) ** 2 + np.linalg.norm(unmixing, axis=2, keepdims=True) ** 2 * blur[:, None]
    near = np.array([power[max(f - reach, 0) : f + reach + 1].mean(axis=0) for f in range(9)])
    variance = 0.7 * near + 0.3 * power
    variance += 0.01 * variance.mean(axis=2, keepdims=True)
    found = inverse_variance(plane_power(planes_of(y), blur, unmixing), reach, 0.3, 0.01, root)
    np.testing.assert_allclose(found, variance ** (-0.5 if root else -1), rtol=1e-4)


@given(seeds, st.integers(2, 4))
def test_directions_are_the_centred_outer_products_of_columns_of_any_scale(seed, count):
    rng = np.random.default_rng(seed)
    mixing = noise(rng, 5, count + 1, count)
    columns = mixing.mT / np.linalg.norm(mixing, axis=1)[..., None]
    outer = (columns[..., :, None] * columns[..., None, :].conj()).reshape(5, count, -1)
    plain = outer.real + outer.imag - np.mean(outer.real + outer.imag, axis=1, keepdims=True)
    plain *= np.sqrt(count) / np.linalg.norm(plain, axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(direction_features(mixing * noise(rng, 5, 1, count)), plain, atol=1e-4)


@given(seeds, st.integers(2, 5))
def test_matching_neighbours_undoes_a_shuffle_of_every_bin(seed, count):
    rng = np.random.default_rng(seed)
    shuffle = rng.permuted(np.tile(np.arange(count), (30, 1)), axis=1)
    features = (rng.normal(size=(count, 200)) + rng.normal(size=(30, count, 200))).astype("f4")
    undone = reordered(shuffle, match_neighbours(reordered(features, shuffle), 0.7)[0])
    assert (undone == undone[0]).all()


@given(seeds)
def test_no_exchange_of_a_run_improves_on_the_order_found(seed):
    affinity = np.random.default_rng(seed).normal(size=(6, 3, 6, 3)).astype("f4")
    affinity += affinity.transpose(2, 3, 0, 1).copy()
    affinity[range(6), :, range(6)] = 0

    def worth(order):
        return sum(affinity[a, order[a], b, order[b]].sum() for a, b in product(range(6), repeat=2))

    order = np.tile(np.arange(3), (6, 1))
    exchange_runs(affinity, order)
    assert (np.sort(order) == np.arange(3)).all()
    for low, high, pair in product(range(6), range(7), ([0, 1], [0, 2], [1, 2])):
        other = order.copy()
        other[low:high, pair] = order[low:high, pair[::-1]]
        assert worth(other) <= worth(order) + 1e-3


@pytest.mark.parametrize("outputs", [2, 3])
def test_the_cancelling_filters_follow_their_costs_gradient(outputs):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3, 8192)).astype("f4")
    cost = Cost(inputs, np.arange(8192) > 500, outputs, 256, 64)
    filters = (0.01 * rng.normal(size=(outputs, 3, 256)) * (1 - np.eye(outputs, 3))[..., None]).astype("f4")
    gradient = cost(filters)[1]
    step = 2e-3 * gradient / np.linalg.norm(gradient)
    slope = (cost(filters + step)[0] - cost(filters - step)[0]) / 2
    assert slope == pytest.approx(np.vdot(gradient, step), rel=0.1)


@given(seeds, st.integers(0, 300))
def test_the_convolving_stage_is_a_convolution_without_delay(seed, length):
    rng = np.random.default_rng(seed)
    taps, x = rng.normal(size=(2, 3, 16)).astype("f4"), rng.normal(size=(3, length + 1))
    stage = Convolve(32, 16, taps, np.array([2]))
    model = Model(method="room", rate=8000, channels=3, used=(0, 1, 2), mics=(0, 1, 2), stages=(stage,))
    plain = [sum(np.convolve(x[m], row[m])[8 : 9 + length] for m in range(3)) for row in taps]
    np.testing.assert_allclose(model.transform(x), [*plain, x[2]], atol=1e-4)


def test_shares_are_of_three_neighbouring_bins():
    spectra = noise(np.random.default_rng(0), 4, 4, 10)
    own, rest = (
        np.apply_along_axis(np.convolve, 2, np.abs(side) ** 2, np.ones(3), "same")
        for side in (spectra[:, :2], spectra[:, 2:] - spectra[:, :2])
    )
    np.testing.assert_allclose(
        split_power(spectra, np.array([2, 3])), [own / (own + rest), own + rest], rtol=1e-4
    )


@given(seeds, st.sampled_from([(64, 32), (96, 24)]))
def test_the_stft_goes_there_and_back(seed, sizes):
    framing, x = Framing(*sizes), np.random.default_rng(seed).normal(size=(2, 960))
    back = np.zeros_like(x)
    framing.overlap_add(framing.synthesise(framing.analyse(x)), back)
    np.testing.assert_allclose(back[:, 96:-96], x[:, 96:-96], atol=1e-5)


def test_one_stray_band_makes_no_source_but_a_faint_wide_one_counts():
    rng = np.random.default_rng(0)
    cells = rng.exponential(size=(200, 3, 512)) * (rng.random((200, 3, 1)) < 0.2) * [[1], [0.01], [0]]
    cells[:, 2] = 1e-3 * cells[:, 0]
    cells[:, [0, 2], 400:410] = cells[:, [2, 0], 400:410]
    order, count = ranked_sources(cells, None)
    assert (count, order[-1]) == (2, 2)


def test_a_source_gets_back_the_bins_that_strayed_to_a_spare_output():
    rng = np.random.default_rng(0)
    notes = noise(rng, 60, 1, 128) * (np.arange(60) % 3 == 0)[:, None, None]
    spectra = notes * np.float32([[1], [0.7]]) + 0.01 * noise(rng, 60, 2, 128)
    whole = frequency_domain_ica(spectra, 2.0)
    source = whole.energy.sum(axis=0).argmax(keepdims=True)
    stray = np.tile([0, 1], (128, 1))
    stray[60:63] = 1, 0
    assert not np.allclose(whole.reordered(stray).unmixing, whole.unmixing)
    np.testing.assert_allclose(
        reclaim_stray_bins(whole.reordered(stray), source, 2.0).unmixing, whole.unmixing
    )


def test_a_sources_stray_bins_make_no_second_source():
    rng = np.random.default_rng(0)
    cells = rng.exponential(size=(200, 2, 512)) * (rng.random((200, 1, 1)) < 0.2) * [[1], [1e-4]]
    strays = np.arange(512) % 40 < 10
    cells[:, :, strays] = cells[:, ::-1][:, :, strays]
    assert ranked_sources(cells, None)[1] == 1


def test_power_ratios_are_standardised_shares():
    rng = np.random.default_rng(0)
    outputs, gains, found = noise(rng, 5, 3, 20), rng.random((5, 3), "f4"), np.zeros((5, 3, 20), "f4")
    cells = np.abs(outputs) ** 2 * gains[..., None]
    np.testing.assert_allclose(power_ratios(outputs, gains, found), cells.sum(axis=2), rtol=1e-4)
    np.testing.assert_allclose(found, standardised(cells / cells.sum(axis=1, keepdims=True)), atol=1e-5)


@pytest.mark.parametrize("step", range(4))
def test_the_fine_envelope_places_a_click_within_its_frame(step):
    click = np.eye(256)[[96 + 16 * step]]
    outputs = np.ascontiguousarray(Framing(256, 64).analyse(click)[..., :64].T)
    scales, order = np.ones((64, 1), "complex64"), np.zeros((64, 1), int)
    coarse, fine = band_envelopes(outputs, scales, order, np.array([0, 64]), 4)
    assert coarse.item() == pytest.approx(np.sum(np.abs(outputs) ** 2), rel=1e-4)
    assert fine.argmax() == step
    assert fine.max() > 0.99 * fine.sum()


@given(seeds)
def test_onsets_order_the_bands_of_sources_whose_long_envelopes_are_alike(seed):
    rng = np.random.default_rng(seed)
    beats = np.arange(40_000) // 250 % 4 == np.array([[0], [2]])  # four hits in every window, off the beat
    spectra = Framing(4000, 1000).analyse(rng.normal(size=beats.shape) * beats).T[:1000]
    shuffle = rng.permuted(np.tile([0, 1], (10, 1)), axis=1).repeat(100, axis=0)
    order = align_permutations(reordered(spectra, shuffle), np.ones((1000, 2, 2), "complex64"), 1.0)
    right = (reordered(shuffle, order)[:, 0] == 0).mean()
    assert max(right, 1 - right) > 0.9


@given(seeds, st.integers(2, 4))
def test_the_mixtures_likelihoods_are_those_of_the_complex_angular_gaussian(seed, mics):
    rng = np.random.default_rng(seed)
    spectra, roots = noise(rng, 6, mics, 1), noise(rng, 2, mics, mics)
    precisions = roots @ roots.conj().mT + np.eye(mics)
    unit = spectra[..., 0] / np.linalg.norm(spectra, axis=1)
    densities = np.einsum("tm,nmj,tj->tn", unit.conj(), precisions, unit).real ** -mics
    packed = (precisions.real + precisions.imag).reshape(2, -1, 1).astype("f4")
    found = likelihoods(packed, direction_products(spectra)[0])[0][..., 0]
    np.testing.assert_allclose(found, densities / densities.max(axis=1, keepdims=True), rtol=1e-3)


def test_the_mixture_finds_the_covariance_that_made_the_data():
    root = np.array([[1, 0], [0.8j, 0.3]])
    spectra = (root @ noise(np.random.default_rng(0), 20_000, 2, 1)).astype("complex64")
    found = angular_mixture(spectra, np.ones((20_000, 1), "f4"), rounds=20)[0].reshape(2, 2)
    precision = np.linalg.inv(root @ root.conj().T) * abs(np.linalg.det(root))
    np.testing.assert_allclose(found, precision.real + precision.imag, atol=0.05)


def test_a_source_that_never_leads_is_not_taking_turns():
    assert turn_taking(np.ones((200, 2, 8), "f4") * np.float32([[1], [1e-4]]))[1] > 0.2
