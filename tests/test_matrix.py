import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given, settings
from hypothesis import strategies as st
from matrix_signals import RATE, players, to_16_bits, voices
from scipy.signal import butter, lfilter, resample_poly, sosfilt

import separator
from separator.audio.recording import ArrayRecording
from separator.evaluation.metrics import si_sdr, snr
from separator.evaluation.scenes import matrix_scene
from separator.evaluation.synthesis import band
from separator.methods.matrix.observations import Observations
from separator.pipeline import check_model


def separate(x, rate=RATE, **options):
    return separator.separate(x, rate, method="fastica", **options)


def scores(result, truth):
    """Each true source's plain SDR in the stem that is most like it; level, sign and count must be right."""
    assert len(result.stems) == len(truth)
    return np.array([max(snr(stem, source) for stem in result.stems) for source in truth])


def is_plain_matrix(result):
    return [stage.kind for stage in result.model.stages] == ["matrix"]


@pytest.mark.parametrize(("dry", "mics"), [(voices, 4), (players, 4), (voices, 7)])
def test_a_clean_mix_gives_each_source_as_its_best_mic_heard_it(dry, mics):
    scene = matrix_scene(dry(), RATE, mics=mics)
    result = separator.separate(scene.mixture, RATE)
    refined = scores(result, scene.truth)
    assert result.diagnostics.method == "fastica" and is_plain_matrix(result)
    assert result.model.mics == tuple(sorted(scene.best_mics))
    assert refined.min() > 55
    assert refined.mean() > scores(separate(scene.mixture, refine=False), scene.truth).mean() + 15


@pytest.mark.parametrize("bits_16", [False, True])
def test_three_sources_in_six_channels_give_three_stems(bits_16):
    scene = matrix_scene(voices()[:3], RATE, mics=6, seed=1)
    result = separator.separate(to_16_bits(scene.mixture) if bits_16 else scene.mixture, RATE)
    assert scores(result, scene.truth).min() > 60 and is_plain_matrix(result)


@pytest.mark.parametrize("kind", ["white", "pink"])
@pytest.mark.parametrize(("sources", "mics"), [(2, 2), (3, 3), (3, 4), (3, 8)])
def test_noise_is_suppressed_and_the_error_is_foretold(kind, sources, mics):
    scene = matrix_scene(voices()[:sources], RATE, mics=mics).with_noise(kind, 15, spread_db=10)
    result = separator.separate(scene.mixture, RATE)
    found = scores(result, scene.truth)
    plain = scores(separate(scene.mixture, refine=False, sources=sources), scene.truth)
    linear = separate(scene.mixture, denoise=False)
    assert is_plain_matrix(linear)
    assert found.mean() - 3 > scores(linear, scene.truth).mean() > plain.mean() - 0.1
    assert np.mean([q.estimated_sdr_db for q in result.diagnostics.quality]) == pytest.approx(
        found.mean(), abs=3
    )


@pytest.mark.parametrize("seed", range(3))
def test_rumble_in_spare_channels_is_no_source(seed):
    scene = matrix_scene(voices()[:2], RATE, mics=6, seed=seed)
    rumble = lfilter([1], [1, -0.998], np.random.default_rng(seed).normal(size=scene.mixture.shape))
    assert len(separate(scene.mixture + 0.1 * rumble * scene.mixture.std() / rumble.std()).stems) == 2


@pytest.mark.parametrize("mics", [4, 6])
@pytest.mark.parametrize("drift", ["ramp", "step", "each its own"])
def test_noise_whose_level_drifts_is_no_source(drift, mics):
    scene = matrix_scene(voices()[:2], RATE, mics=mics)
    noise = scene.with_noise("white", 20).mixture - scene.mixture
    time = np.linspace(0, 1, noise.shape[1])
    own = np.sin(6 * time + np.arange(mics)[:, None]) / 2
    level = 10 ** (0.4 * {"ramp": time, "step": time > 0.6, "each its own": own}[drift])
    assert len(separator.fit(scene.mixture + level * noise, RATE).mics) == 2


def test_hum_is_noise_and_not_more_sources():
    scene = matrix_scene(voices()[:2], RATE, mics=5).with_noise("hum", 10)
    plain = scores(separate(scene.mixture, refine=False, sources=2), scene.truth)
    assert scores(separator.separate(scene.mixture, RATE), scene.truth).mean() > plain.mean() + 3


@pytest.mark.parametrize("snr_db", [20, 0])
@pytest.mark.parametrize("mics", [4, 6])
def test_clicks_are_left_out_of_the_fit(snr_db, mics):
    scene = matrix_scene(players(), RATE, mics=mics)
    result = separator.separate(scene.with_noise("clicks", snr_db).mixture, RATE, denoise=False)
    model = result.model
    assert "clicks" in " ".join(result.diagnostics.warnings)
    assert model.method == "fastica"
    assert scores(SimpleNamespace(stems=model.transform(scene.mixture)), scene.truth).mean() > 40


def test_a_click_track_is_a_source():
    dry = np.vstack([voices()[:2], np.arange(voices().shape[1]) % 8000 == 100]).astype(np.float32)
    assert scores(separate(dry), dry).min() > 45


@pytest.mark.parametrize("crosstalk", [0, 0.01, 0.3])
def test_the_sources_own_hiss_is_kept(crosstalk):
    hiss = np.random.default_rng(0).normal(size=players().shape) * [[0.01], [0.003], [0.001], [0.005]]
    dry = players() + hiss
    result = separate((np.eye(4) + crosstalk * np.tri(4, k=-1)) @ dry)
    assert is_plain_matrix(result) and scores(result, dry).min() > 35


@pytest.mark.parametrize("draw", ["uniform", "laplace"])
@pytest.mark.parametrize(("mics", "snr_db"), [(3, 200), (3, 20), (4, 20), (7, 20)])
def test_steady_sources_come_out_no_worse_than_by_plain_fastica(draw, mics, snr_db):
    dry = getattr(np.random.default_rng(mics), draw)(size=(3, 40_000))
    scene = matrix_scene(dry - dry.mean(), RATE, mics=mics).with_noise("white", snr_db)
    plain = scores(separate(scene.mixture, refine=False, sources=3), scene.truth)
    assert scores(separator.separate(scene.mixture, RATE), scene.truth).mean() > plain.mean() - 0.2


def test_a_rotation_of_steady_sources_is_not_taken_for_noise():
    dry = np.random.default_rng(0).laplace(size=(2, 40_000)) / 10
    assert scores(separate(np.array([[0.8, 0.6], [-0.6, 0.8]]) @ dry), 0.8 * dry).min() > 35


def test_gaussian_sources_are_named_as_not_separable_unless_their_rhythms_differ():
    dry = np.random.default_rng(0).normal(size=(3, 60_000))
    steady = separate(matrix_scene(dry, RATE).mixture).diagnostics
    assert "not separable" in " ".join(steady.warnings)
    scene = matrix_scene(dry * (1.1 + np.sin(np.outer([3, 5, 7], np.arange(60_000) / RATE))), RATE)
    result = separate(scene.mixture)
    assert not result.diagnostics.warnings and scores(result, scene.truth).min() > 40


@pytest.mark.parametrize("snr_db", [200, 20])
@pytest.mark.parametrize("case", ["gated", "silence", "empty band", "offset", "faint"])
def test_awkward_audio_gives_stems_of_the_usual_quality(case, snr_db):
    dry, seconds = voices()[:3], np.arange(voices().shape[1]) / RATE
    if case == "gated":
        dry = dry * (np.sin(np.outer([2, 3, 5], seconds)) > 0)
    scene = matrix_scene(dry + 0.02 * (case == "offset"), RATE).with_noise("white", snr_db)
    x, truth, rate = scene.mixture, scene.truth, RATE
    if case == "silence":
        x, truth = (np.pad(signals, ((0, 0), (12 * RATE, RATE))) for signals in (x, truth))
    elif case == "empty band":
        x, truth, rate = *(resample_poly(signals, 6, 1, axis=1) for signals in (x, truth)), 96_000
    elif case == "faint":
        x, truth = x * 1e-6, truth * 1e-6
    assert scores(separate(x, rate), truth).min() > (55 if snr_db == 200 else 17)


@pytest.mark.parametrize("snr_db", [200, 20])
def test_sound_above_24_khz_is_separated_too(snr_db):
    rate, low = 96_000, resample_poly(voices()[:3, : 4 * RATE], 6, 1, axis=1)
    high = np.roll(low, rate, axis=1) * np.cos(np.outer([1.9, 2.2, 2.5], np.arange(low.shape[1])))
    scene = matrix_scene(low + high, rate).with_noise("white", snr_db)
    stems = separator.separate(scene.mixture, rate).stems
    treble = butter(8, 24_000, "high", fs=rate, output="sos")
    found = scores(SimpleNamespace(stems=sosfilt(treble, stems)), sosfilt(treble, scene.truth))
    assert found.min() > (55 if snr_db == 200 else 19)


def test_the_noisy_fixture_comes_out_clean():
    folder = Path(__file__).parents[1] / "audio_fixtures"
    x, rate = sf.read(folder / "recordings" / "noisy.flac")
    truth = [sf.read(path)[0] for path in (folder / "truth" / "noisy").iterdir()]
    found = scores(separator.separate(x.T, rate), truth)
    assert np.all(np.sort(found) > [14, 19])
    assert np.all(found > scores(separate(x.T, rate, denoise=False), truth) + 5)


@pytest.mark.parametrize("mixdown", [None, [0.5, 0.5, 0.5], [0.2, 0.3, 0.6]])
def test_a_take_is_fitted_once(monkeypatch, mixdown):
    x, fits = matrix_scene(voices()[:3], RATE).with_noise("white", 30).mixture, []
    observe = Observations.of
    monkeypatch.setattr(Observations, "of", lambda *arguments: fits.append(1) or observe(*arguments))
    model = separator.fit(np.vstack([x, mixdown @ x]) if mixdown else x, RATE)
    assert len(model.mics) == 3 and len(fits) == 1


@settings(max_examples=40)
@given(
    st.sampled_from([1e-30, 1, 32768, 1e30]),
    st.sampled_from([1, 1e-4, 1e-9, 1e-25]),
    st.sampled_from([None, "white", "hum", "clicks"]),
    st.integers(2, 4),
    st.lists(st.tuples(st.integers(0, 15), st.floats(0, 3), st.floats(0, 2)), max_size=3),
)
def test_any_level_and_any_silence_give_finite_stems(level, balance, noise, mics, silences):
    scene = matrix_scene(voices()[:2, : 3 * RATE], RATE, mics=mics + 1)
    x = (scene.with_noise(noise, 15) if noise else scene).mixture.astype(float)
    for channels, start, seconds in silences:
        x[(channels | 1) >> np.arange(len(x)) & 1 > 0, int(start * RATE) : int((start + seconds) * RATE)] = 0
    x[-1] *= max(balance, 1e-30 / level)
    x[:, -RATE // 2 :] += scene.mixture[:, : RATE // 2] * (x[:, -1:] == 0) * [[1], [1], *[[0]] * (mics - 1)]
    result = separate(level * x)
    assert np.isfinite(result.stems).all() and result.stems.any()


def test_thirty_two_channels():
    dry = np.array([np.roll(voices()[i % 4], 14_000 * (i // 4)) for i in range(32)])
    scene = matrix_scene(dry, RATE)
    assert scores(separate(scene.mixture), scene.truth).mean() > 40


@given(st.sampled_from([0, 1, 5, 20, 60, 500]))
def test_the_latency_limit_holds(milliseconds):
    scene = matrix_scene(voices()[:2, : 2 * RATE], RATE, mics=3).with_noise("white", 15)
    result = separate(scene.mixture, max_latency=milliseconds)
    assert result.model.stream().latency <= milliseconds * RATE / 1000
    assert is_plain_matrix(result) == (milliseconds < 5)


@pytest.mark.parametrize("sources", [1, 2, 4])
def test_the_source_count_can_be_set(sources):
    scene = matrix_scene(voices()[:3], RATE, mics=5).with_noise("white", 30)
    stems = separate(scene.mixture, sources=sources).stems
    assert len(stems) == sources and np.isfinite(stems).all()


@pytest.mark.parametrize("snr_db", [200, 15])
def test_stems_do_not_depend_on_the_block_size(snr_db):
    x = matrix_scene(voices()[:3, : 2 * RATE], RATE).with_noise("white", snr_db).mixture
    result = separate(x)
    for size in (97, 4096, 20_000):
        blocks = (x[:, start : start + size] for start in range(0, x.shape[1], size))
        np.testing.assert_allclose(
            np.hstack(list(result.model.transform_blocks(blocks))), result.stems, atol=1e-6
        )


def test_a_clean_mix_loads_neither_numba_nor_scipy():
    script = (
        "import sys, numpy as np, separator; rng = np.random.default_rng(0);"
        "separator.separate(rng.normal(size=(4, 2)) @ rng.laplace(size=(2, 20000)), 16000);"
        "sys.exit(bool({'numba', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_report_of_a_clean_mix_does_not_load_numba(tmp_path):
    rng = np.random.default_rng(0)
    sf.write(
        tmp_path / "mix.wav", rng.laplace(size=(40_000, 2)) @ rng.normal(size=(2, 2)) / 30, 16000, "FLOAT"
    )
    command = [sys.executable, "-X", "importtime", "-m", "separator", "separate", "mix.wav", "-o", "out"]
    imported = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr.split()
    assert (tmp_path / "out/mix/report.html").exists()
    assert "jinja2" in imported and "numba" not in imported


@pytest.mark.parametrize(("count", "seed"), [(4, 1), (6, 2)])
def test_notes_that_players_share_are_not_rated_as_leaks(count, seed):
    scene = matrix_scene(band(count, 10, RATE, seed=seed), RATE, seed=seed)
    result = separate(scene.mixture)
    assert scores(result, scene.truth).min() > 50
    assert min(quality.estimated_sdr_db for quality in result.diagnostics.quality) > 25


@pytest.mark.parametrize("gain", [1.03, 1.1])
def test_a_stored_matrix_is_rated_by_its_true_leaks_after_a_small_change_of_gain(gain):
    scene = matrix_scene(players()[:3], RATE)
    model = separator.fit(scene.mixture, RATE)
    turned = (scene.mixture * np.array([[1], [gain], [1]])).astype(np.float32)
    right, found = model.transform(scene.mixture), model.transform(turned)
    true = [si_sdr(stem, truth) for stem, truth in zip(found, right, strict=True)]
    rated = [quality.estimated_sdr_db for quality in check_model(model, ArrayRecording(turned, RATE)).quality]
    assert np.minimum(rated, 25) == pytest.approx(np.minimum(true, 25), abs=4)
