import numpy as np
import pytest
from matrix_signals import RATE, players, voices
from scipy.signal import oaconvolve

from separator.analysis.mixture import mixture_kind
from separator.audio.excerpt import Excerpt
from separator.evaluation.scenes import close_mic_scene, matrix_scene, room_scene


def kind(x):
    return mixture_kind(Excerpt(np.ascontiguousarray(x, np.float32), RATE)).kind


@pytest.mark.parametrize("noise", ["white", "pink", "hum", "clicks"])
@pytest.mark.parametrize("snr_db", [50, 10])
@pytest.mark.parametrize(("sources", "mics"), [(2, 2), (4, 4), (3, 6)])
def test_a_matrix_mix_is_known_through_noise(noise, snr_db, sources, mics):
    assert (
        kind(matrix_scene(players()[:sources], RATE, mics=mics).with_noise(noise, snr_db).mixture) == "matrix"
    )


@pytest.mark.parametrize("aperture", [0.03, 0.5])
def test_shared_microphones_are_acoustic_however_close_together(aperture):
    assert kind(room_scene(voices()[:2], RATE, aperture=aperture).mixture) == "acoustic"


@pytest.mark.parametrize("bleed", [1, 0.1, 0.01, 0])
@pytest.mark.parametrize("turns", [False, True])
def test_close_microphones_are_acoustic_however_little_they_bleed(bleed, turns):
    gates = np.arange(voices().shape[1]) // RATE % 3 == np.arange(3)[:, None]
    scene = close_mic_scene(voices()[:3] * (gates if turns else 1), RATE)
    bleeds = np.array([[0], [bleed], [bleed]])  # the first is a DI
    assert kind(scene.truth + bleeds * (scene.mixture - scene.truth)) == "acoustic"


@pytest.mark.parametrize("dry", [voices, players])
@pytest.mark.parametrize("reverb", [0, 0.3])
def test_a_finished_stereo_mix_is_crowded(dry, reverb):
    pans = np.pi / 2 * np.array([0.5, 0.15, 0.4, 0.8])
    x = np.array([np.cos(pans), np.sin(pans)]) @ dry()
    tails = np.random.default_rng(0).normal(size=(2, RATE)) * np.geomspace(1, 1e-3, RATE)
    wet = oaconvolve(x.sum(axis=0, keepdims=True), tails, axes=1)[:, : x.shape[1]]
    assert kind(x + reverb * wet * x.std() / wet.std()) == "crowded"
