import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from separator import stats
from separator.evaluation.acoustics import room_responses
from separator.evaluation.metrics import snr
from separator.evaluation.noise import NOISE_KINDS, noise
from separator.evaluation.scenes import close_mic_scene, matrix_scene, room_scene
from separator.evaluation.synthesis import band, talkers
from separator.evaluation.synthesis.waves import buzz, modes

RATE = 16_000
FIXTURES = Path(__file__).parents[1] / "audio_fixtures"
ROOM = np.array([6.0, 5.0, 3.0])
DRY = np.random.default_rng(0).laplace(size=(3, 2 * RATE))


def share(x, low, high, rate=RATE):
    frequencies, power = scipy.signal.periodogram(x, rate)
    return power[(low <= frequencies) & (frequencies < high)].sum() / power.sum()


@given(st.integers(0, 10**6), st.floats(0.5, 1.2), st.sampled_from([8000, 11_025, 16_000, 44_100]))
def test_sources_have_the_length_and_level_asked_for(seed, seconds, rate):
    dry = np.vstack([talkers(1, seconds, rate, seed=seed), band(6, seconds, rate, seed=seed)])
    assert (dry.shape, dry.dtype) == ((7, round(seconds * rate)), np.float32)
    assert_allclose(dry.std(axis=1), 0.1, rtol=1e-4)


@pytest.mark.parametrize("make", [talkers, band])
def test_sources_follow_their_seed_and_are_distinct(make):
    dry = make(8, 4, RATE, seed=1)
    assert_array_equal(dry[:2], make(2, 4, RATE, seed=1))
    correlations = stats.correlation([*dry, *make(2, 4, RATE, seed=2)])
    assert np.abs(np.triu(correlations, 1)).max() < 0.25


def test_sources_lie_in_their_registers():
    bass, violin, drums = band(["bass", "violin", "drums"], 5, RATE)
    assert share(bass, 30, 400) > 0.9
    assert share(violin, 400, 8000) > 0.9
    assert stats.kurtosis(drums) > 10
    assert all(0.5 < share(voice, 80, 1200) < 0.99 for voice in talkers(2, 5, RATE))


def test_modes_and_buzz_are_sums_of_sines():
    time = np.arange(1000)[:, None] / RATE
    frequencies, amplitudes, decays = np.array([[440, 3000, 9000], [1, -0.5, 1], [3, 40, 1]])
    plain = amplitudes * np.sin(2 * np.pi * frequencies * time) * np.exp(-decays * time)
    assert_allclose(
        modes(frequencies, amplitudes, decays, 1000 / RATE, RATE), plain[:, :2].sum(axis=1), atol=1e-9
    )
    plain = np.cos(2 * np.pi * 200 * np.arange(1, 6) * (time + 1 / RATE)).sum(axis=1)
    assert_allclose(buzz(np.full(1000, 200.0), 1100, RATE), plain, atol=1e-4)


@pytest.mark.parametrize("make", [matrix_scene, room_scene, close_mic_scene])
def test_a_scene_is_the_sum_of_convolved_sources(make):
    scene = make(DRY, RATE, seed=1)
    plain = scipy.signal.fftconvolve(DRY[:, None], scene.responses, axes=2)[..., : DRY.shape[1]]
    assert_allclose(scene.images, plain, atol=1e-5)
    assert_allclose(scene.mixture, plain.sum(axis=0), atol=1e-5)
    assert_allclose(scene.truth, plain[range(3), scene.best_mics], atol=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_matrix_mixes_are_well_conditioned(seed, mics):
    scene = matrix_scene(DRY[:, :100], RATE, mics=mics, seed=seed)
    assert np.linalg.cond(scene.mixing) < 4.001
    assert_allclose(scene.mixing @ scene.dry, scene.mixture, atol=1e-6)


def test_close_mics_hear_their_owners_over_the_bleed():
    scene = close_mic_scene(DRY, RATE, owners=(0, 1, 2, 2))
    assert np.all((snr(scene.mixture, scene.truth) > 3) & (snr(scene.mixture, scene.truth) < 20))
    assert_allclose(scene.truth[3], scene.image(2)[3], atol=1e-6)


def test_direct_sound_has_the_delay_and_level_of_its_distance():
    mics = np.array([[2.0, 1, 1], [2 + 343 * 50.5 / RATE, 1, 1]])
    near, far = np.fft.rfft(room_responses(ROOM, np.ones((1, 3)), mics, 0, RATE, None)[0], RATE)[:, :6000]
    expected = np.exp(-2j * np.pi * np.arange(6000) * 50.5 / RATE) / (mics[1, 0] - 1)
    assert_allclose(far / near, expected, atol=2e-3)


@pytest.mark.parametrize("rt60", [0.3, 0.8])
def test_a_room_decays_in_its_reverberation_time(rt60):
    responses = room_responses(
        ROOM, np.ones((8, 3)), np.array([[4, 3, 1.5]]), rt60, RATE, np.random.default_rng(0)
    )
    bass = scipy.signal.sosfilt(scipy.signal.butter(4, 800, fs=RATE, output="sos"), responses[:, 0])
    remaining = 10 * np.log10(np.cumsum((bass**2).sum(axis=0)[::-1])[::-1])
    times = np.interp([15, 40], remaining[0] - remaining, np.arange(len(remaining)) / RATE)
    assert np.diff(times)[0] * 60 / 25 == pytest.approx(rt60, rel=0.1)


def test_the_tail_is_as_coherent_as_a_diffuse_field():
    mics = np.array([[3, 3, 1.5], [3.1, 3, 1.5]])
    tails = room_responses(ROOM, np.ones((60, 3)), mics, 0.5, RATE, np.random.default_rng(0))[..., 1500:]
    frequencies, cross = scipy.signal.csd(tails[:, 0], tails[:, 1], RATE, nperseg=64, detrend=False)
    power = scipy.signal.welch(tails, RATE, nperseg=64, detrend=False)[1].mean(axis=(0, 1))
    assert_allclose((cross.mean(axis=0).real / power)[1:], np.sinc(2 * frequencies[1:] * 0.1 / 343), atol=0.1)


@pytest.mark.parametrize("kind", NOISE_KINDS)
def test_noise_is_added_at_the_levels_asked_for(kind):
    scene = matrix_scene(DRY, RATE)
    noisy = scene.with_noise(kind, 20, spread_db=10)
    assert_allclose(sorted(snr(noisy.mixture, scene.mixture)), [15, 20, 25], atol=0.01)


def test_each_noise_has_its_character():
    white, pink, hum, clicks = (noise(kind, 1, 60 * RATE, RATE)[0] for kind in NOISE_KINDS)
    assert share(white, 0, 2000) == pytest.approx(0.25, rel=0.05)
    assert share(pink, 100, 200) == pytest.approx(share(pink, 2000, 4000), rel=0.05)
    assert sum(share(hum, 50 * k - 1, 50 * k + 1) for k in range(1, 10)) > 0.999
    assert np.mean(clicks == 0) > 0.99


def test_the_fixtures_are_small_and_are_what_their_script_makes(tmp_path):
    script = runpy.run_path(str(FIXTURES / "make.py"))
    for fixture in script["fixtures"]():
        script["save"](tmp_path, *fixture)
    made = sorted(path.relative_to(tmp_path) for path in tmp_path.rglob("*.*"))
    kept = [path for path in FIXTURES.rglob("*") if path.suffix in (".wav", ".flac")]
    assert made == sorted(path.relative_to(FIXTURES) for path in kept)
    assert sum(path.stat().st_size for path in kept) < 10_000_000
    for name in made:
        assert_allclose(sf.read(tmp_path / name)[0], sf.read(FIXTURES / name)[0], atol=2**-14)
