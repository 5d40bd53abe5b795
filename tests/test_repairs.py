"""Clicks and hum are taken out of a matrix mix, and nothing else is."""

import numpy as np
import pytest
from matrix_signals import RATE, players, voices

import separator
from separator.evaluation.metrics import snr
from separator.evaluation.scenes import matrix_scene
from separator.evaluation.synthesis import band

TIME = np.arange(voices().shape[1]) / RATE


def kinds(model):
    return [stage.kind for stage in model.stages]


def worst(stems, truth):
    assert len(stems) == len(truth)
    return min(max(snr(stem, source) for stem in stems) for source in truth)


@pytest.mark.parametrize(("kind", "stage"), [("clicks", "declick"), ("hum", "dehum")])
@pytest.mark.parametrize(("dry", "mics"), [(voices, 3), (players, 3), (voices, 4), (players, 6)])
def test_a_fault_10_db_down_ends_20_db_down(kind, stage, dry, mics):
    scene = matrix_scene(dry()[:3], RATE, mics=mics, seed=mics)
    result = separator.separate(scene.with_noise(kind, 10).mixture, RATE)
    assert kinds(result.model)[:-1] == [stage]
    assert worst(result.stems, scene.truth) > 20


def test_sixty_hertz_hum_that_wanders_is_removed():
    scene = matrix_scene(players()[:3], RATE)
    cycles = 60 * TIME + 0.04 * np.sin(TIME)
    phases = np.random.default_rng(0).uniform(0, 7, (5, 3, 1))
    hum = sum(np.cos(2 * np.pi * k * cycles + phase) / k for k, phase in enumerate(phases, 1))
    result = separator.separate(scene.mixture + 0.3 * scene.mixture.std() * hum, RATE)
    assert worst(result.stems, scene.truth) > 20


@pytest.mark.parametrize("seed", range(3))
def test_drum_attacks_pass_the_repair_of_clicks_untouched(seed):
    drums = np.vstack([band(["drums"], 6, RATE, seed=seed), band(["piano", "bass"], 6, RATE, seed=seed)])
    scene = matrix_scene(drums, RATE, seed=seed)
    model = separator.fit(scene.with_noise("clicks", 15).mixture, RATE)
    assert kinds(model)[0] == "declick"
    spectra = model.stages[0].framing.analyse(scene.mixture)
    np.testing.assert_array_equal(model.stages[0].filter(spectra), spectra)


def test_a_drone_at_the_pitch_of_the_mains_is_a_source():
    drone = sum(np.sin(2 * np.pi * 50 * k * TIME) / k for k in range(1, 6)) * voices().std()
    scene = matrix_scene(np.vstack([voices()[:2], drone]), RATE)
    result = separator.separate(scene.mixture, RATE, method="fastica")
    assert kinds(result.model) == ["matrix"] and worst(result.stems, scene.truth) > 30


@pytest.mark.parametrize("kind", ["clicks", "hum"])
def test_repairs_are_stored_streamed_and_kept_within_the_options(tmp_path, kind):
    x = matrix_scene(voices()[:2, : 4 * RATE], RATE).with_noise(kind, 10).mixture
    result = separator.separate(x, RATE)
    separator.save_model(result.model, tmp_path / "model.npz")
    stream = separator.load_model(tmp_path / "model.npz").stream()
    live = np.hstack([*map(stream.process, np.array_split(x, 77, axis=1)), stream.flush()])
    assert len(result.model.stages) == 2
    np.testing.assert_allclose(live[:, stream.latency :], result.stems, atol=1e-5)
    assert not result.model.transform(0 * x).any()
    assert kinds(separator.fit(x, RATE, denoise=False)) == ["matrix"]
    assert separator.fit(x, RATE, max_latency=20).stream().latency <= 0.02 * RATE
