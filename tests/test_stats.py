import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition, linear_model

from separator import SeparatorError, stats
from separator.stats.moments import pooled_covariance

seeds = st.integers(0, 2**32 - 1)


def mixed(seed, channels=5, sources=5, samples=400):
    rng = np.random.default_rng(seed)
    mixing = np.linalg.qr(rng.normal(size=(channels, sources)))[0] * rng.uniform(0.2, 3, sources)
    return mixing @ rng.exponential(size=(sources, samples)) + rng.normal(size=(channels, 1))


def noisy_mics(seed, noise, samples=20_000):
    rng = np.random.default_rng(seed)
    sources = rng.normal(size=(2, samples))
    angles = np.linspace(0, np.pi, len(noise), endpoint=False)
    mixing = np.column_stack([np.cos(angles), np.sin(angles)])
    return sources, mixing @ sources + np.array(noise)[:, None] * rng.normal(size=(len(noise), samples))


def test_scipy_is_not_loaded_until_a_p_value_is_read():
    code = (
        "import sys, numpy; from separator import stats; x = numpy.random.default_rng(0).random((4, 99));"
        "stats.whitening(x); stats.factor_analysis(x, 1); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(seeds)
def test_moments_agree_with_numpy_and_scipy(seed):
    x = mixed(seed)
    skew, kurtosis = scipy.stats.skew(x, axis=1), scipy.stats.kurtosis(x, axis=1)
    assert_allclose(stats.covariance(x).matrix, np.cov(x), atol=1e-12)
    assert_allclose(stats.covariance(x).mean, x.mean(axis=1))
    assert_allclose(stats.correlation(x), np.corrcoef(x), atol=1e-12)
    assert_allclose(stats.skewness(x), skew, atol=1e-12)
    assert_allclose(stats.kurtosis(x), kurtosis, atol=1e-12)
    assert_allclose(stats.negentropy(x), skew**2 / 12 + kurtosis**2 / 48)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_covariance_of_long_offset_signals_keeps_its_digits(dtype):
    x = (30_000 + 100 * mixed(0, samples=100_000)).astype(dtype)
    assert_allclose(stats.covariance(x).matrix, np.cov(x.astype(float)), rtol=1e-9)


def test_a_constant_channel_has_no_shape_and_no_correlation():
    x = np.vstack([mixed(0)[:1], np.full(400, 0.1)])
    assert stats.correlation(x)[1].tolist() == [0, 0]
    assert stats.kurtosis(x)[1] == stats.skewness(x)[1] == 0


@pytest.mark.parametrize("pole", [0, 0.5, 0.95])
def test_effective_samples_of_a_first_order_process(pole):
    x = scipy.signal.lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=(3, 200_000)))
    assert stats.effective_samples(x) == pytest.approx(200_000 * (1 - pole**2) / (1 + pole**2), rel=0.1)


@given(seeds)
def test_pca_agrees_with_scikit_learn(seed):
    x = mixed(seed)
    ours, theirs = stats.pca(x), decomposition.PCA(2).fit(x.T)
    assert_allclose(ours.variance_explained[:2], theirs.explained_variance_ratio_)
    assert_allclose(ours.reconstruct(x, 2), theirs.inverse_transform(theirs.transform(x.T)).T, atol=1e-9)


def test_low_rank_reconstruction_removes_the_noise_outside_the_sources():
    clean = mixed(0, channels=8, sources=2, samples=20_000)
    x = clean + 0.01 * np.random.default_rng(1).normal(size=clean.shape)
    assert np.var(stats.pca(x).reconstruct(x, 2) - clean) == pytest.approx(0.01**2 * 2 / 8, rel=0.05)


@given(seeds, st.integers(1, 6), st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([np.float32, np.float64]))
def test_whitening_reduces_to_the_rank_at_any_level(seed, sources, level, dtype):
    x = mixed(seed, 6, sources)
    x = (level * np.vstack([x, x[:1], np.full(400, 0.3)])).astype(dtype)
    white = stats.whitening(x)
    z = white.transform(x)
    assert z.dtype == dtype
    assert_allclose(np.atleast_2d(np.cov(z)), np.eye(sources), atol=1e-4)
    assert_allclose(white.inverse @ z + white.mean[:, None], x, atol=1e-4 * level)


def test_factor_analysis_recovers_an_exact_model_with_clean_groups():
    loadings = np.array([[0.9, 0], [0.8, 0], [0.7, 0], [0, 0.8], [0, 0.7], [0, 0.6]])
    noise, units = 1 - (loadings**2).sum(axis=1), np.arange(1, 7)
    matrix = (loadings @ loadings.T + np.diag(noise)) * np.outer(units, units)
    fit = stats.factor_analysis(stats.Covariance(matrix, 200), 2)
    assert fit.converged
    assert_allclose(fit.loadings, loadings, atol=1e-5)
    assert_allclose(fit.communalities, 1 - noise, atol=1e-5)
    assert_allclose(fit.noise_variances, noise * units**2, rtol=1e-5)
    assert_allclose(fit.variance_explained, [1.94 / 6, 1.49 / 6], atol=1e-5)
    assert (fit.test.dof, fit.test.p_value) == (4, pytest.approx(1))


def test_factor_analysis_agrees_with_scikit_learn():
    _, x = noisy_mics(0, [0.4, 0.5, 0.6, 0.7, 0.8, 0.9], samples=500)
    theirs = decomposition.FactorAnalysis(2, tol=1e-10, svd_method="lapack", max_iter=10_000)
    theirs.fit(scipy.stats.zscore(x.T))
    ours = stats.factor_analysis(x, 2)
    assert_allclose(ours.uniquenesses, theirs.noise_variance_, atol=1e-4)
    assert_allclose(ours.loadings @ ours.loadings.T, theirs.components_.T @ theirs.components_, atol=1e-4)


def test_the_test_of_the_factor_count_is_calibrated_and_has_power():
    takes = [noisy_mics(seed, [0.6] * 7, samples=300)[1] for seed in range(200)]
    p_values = [stats.factor_analysis(x, 2).test.p_value for x in takes]
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 0.01
    assert stats.factor_analysis(takes[0], 1).test.p_value < 1e-9


@pytest.mark.parametrize("level", [1e-1, 1e-2, 1e-4])
def test_a_low_floor_finds_the_noise_of_quiet_mics(level):
    noise = level * np.array([1, 2, 1, 3, 1, 2, 1])
    fit = stats.factor_analysis(noisy_mics(0, noise)[1], 2, floor=1e-10)
    assert fit.converged
    assert_allclose(np.sqrt(fit.noise_variances), noise, rtol=0.1)


def test_bartlett_scores_trust_the_quiet_mics():
    sources, x = noisy_mics(0, [0.1, 1, 0.1, 1, 0.1, 1, 0.1])
    fit = stats.factor_analysis(x, 2)

    def error(method):
        return stats.least_squares(fit.scores(x, method=method), sources[0]).unexplained

    assert error("bartlett") < 0.01
    assert error("unweighted") > 5 * error("bartlett")
    standard = scipy.stats.zscore(x, axis=1, ddof=1)
    assert_allclose(fit.scores(x, method="unweighted"), np.linalg.lstsq(fit.loadings, standard)[0], atol=1e-9)


def test_principal_factors_of_equal_correlations():
    fit = stats.factor_analysis(stats.Covariance(0.6 + 0.4 * np.eye(4), 50), 1, method="pca")
    assert_allclose(fit.loadings, np.full((4, 1), np.sqrt((1 + 3 * 0.6) / 4)))
    assert_allclose(fit.uniquenesses, 0.3)


@given(seeds, st.booleans())
def test_varimax_finds_the_best_angle(seed, normalize):
    loadings = np.random.default_rng(seed).normal(size=(7, 2))

    def criterion(rows):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if normalize else rows
        return (rows**2).var(axis=0).sum()

    turns = [[[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]] for a in np.linspace(0, np.pi / 2, 200)]
    best = max(criterion(loadings @ turn) for turn in turns)
    rotated = stats.varimax(loadings, normalize=normalize)
    assert_allclose(rotated @ rotated.T, loadings @ loadings.T, atol=1e-12)
    assert criterion(rotated) > 0.998 * best
    assert criterion(stats.varimax(loadings, normalize=normalize, exact=True)) > best - 1e-12


@given(seeds)
def test_canonical_correlations_are_the_cosines_of_the_principal_angles(seed):
    both = mixed(seed)
    x, y = np.split(both - both.mean(axis=1, keepdims=True), [2])
    found = stats.canonical_correlation(x, y)
    assert_allclose(found.correlations, np.cos(scipy.linalg.subspace_angles(x.T, y.T))[::-1], atol=1e-7)
    shared = np.diag(found.correlations)
    expected = np.block([[np.eye(2), shared], [shared, np.eye(2)]])
    assert_allclose(np.cov(found.x_weights @ x, found.y_weights @ y), expected, atol=1e-9)
    padded = stats.canonical_correlation([1e-9 * x[0], x[1], x[1], 0 * x[0]], y)
    assert_allclose(padded.correlations, found.correlations, atol=1e-9)


def test_the_canonical_test_is_calibrated():
    takes = np.random.default_rng(0).normal(size=(300, 7, 25))
    p_values = [stats.canonical_correlation(x[:3], x[3:]).tests[0].p_value for x in takes]
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 0.01


@given(seeds)
def test_least_squares_agrees_with_scikit_learn_and_scipy(seed):
    *x, y = mixed(seed, samples=30)
    ours, theirs = stats.least_squares(x, y), linear_model.LinearRegression().fit(np.transpose(x), y)
    assert_allclose([*ours.coefficients, ours.intercept], [*theirs.coef_, theirs.intercept_], atol=1e-8)
    squares = np.sum((y - theirs.predict(np.transpose(x))) ** 2)
    assert ours.chi_square_test(2.0).p_value == pytest.approx(scipy.stats.chi2.sf(squares / 2, 25))
    assert ours.f_test().p_value == pytest.approx(stats.canonical_correlation(x, y).tests[0].p_value)
    single = stats.least_squares(x[0], y)
    assert single.f_test().p_value == pytest.approx(scipy.stats.linregress(x[0], y).pvalue)
    before = np.polyfit(x[0], y, 1, full=True)[1][0]
    assert ours.f_test(single).statistic == pytest.approx((before - squares) / 3 / (squares / 25))


def test_a_mixdown_and_a_dead_channel_in_least_squares():
    a, b, *_ = mixed(0)
    summary = stats.covariance([a, b, 0.5 * a - b, 0 * a])
    mixdown = stats.least_squares_among(summary, [0, 1, 3], 2)
    assert_allclose(mixdown.coefficients, [0.5, -1, 0], atol=1e-9)
    assert mixdown.f_test().p_value < 1e-100
    assert stats.least_squares_among(summary, [3], 0).r_squared == 0
    assert stats.least_squares_among(summary, [0], 3).f_test().p_value == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: stats.whitening(np.ones((2, 50))), "silent"),
        (lambda: stats.whitening(mixed(0, 4, 2), 3), "only 2"),
        (lambda: stats.pca([[1, np.nan, 2], [1, 2, np.inf]]), "NaN"),
        (lambda: stats.kurtosis([1, np.nan]), "NaN"),
        (lambda: stats.pca(np.zeros((50_000, 2))), "transposed"),
        (lambda: stats.pca(mixed(0)).transform(mixed(0)[:2]), "5 channels"),
        (lambda: stats.factor_analysis(mixed(0), 3), "1 to 2"),
        (lambda: stats.factor_analysis([*mixed(0), np.zeros(400)], 1), "constant"),
        (lambda: stats.Covariance([[1, 0.5], [0, 1]], 10), "symmetric"),
        (lambda: stats.least_squares([1, 2, 3], [1, 2]), "length"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(SeparatorError, match=cause):
        call()


@given(st.integers(0, 2**31), st.lists(st.integers(2, 50), min_size=1, max_size=5))
def test_pooling_the_summaries_of_parts_gives_that_of_the_whole(seed, lengths):
    rng = np.random.default_rng(seed)
    parts = [np.vstack([rng.normal(rng.normal(1e3), size=(2, n)), np.full(n, 0.1)]) for n in lengths]
    pooled, whole = pooled_covariance([*map(stats.covariance, parts)]), np.hstack(parts)
    np.testing.assert_allclose(pooled.matrix, np.cov(whole), atol=1e-9)
    np.testing.assert_allclose(pooled.mean, whole.mean(axis=1))
    assert pooled.deviation[2] == 0
