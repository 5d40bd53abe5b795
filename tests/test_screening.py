from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matrix_signals import RATE, SECONDS, players, to_16_bits, voices
from scipy.signal import lfilter

import separator
from separator.analysis.screening import screen
from separator.audio.excerpt import Excerpt
from separator.diagnostics import ChannelStatus
from separator.evaluation.scenes import close_mic_scene, matrix_scene, room_scene

TIME = np.arange(SECONDS * RATE) / RATE
HUM = 3e-4 * (np.sin(2 * np.pi * 50 * TIME) + 0.5 * np.sin(2 * np.pi * 150 * TIME))


def hiss(level=2e-4, seed=0):
    return level * np.random.default_rng(seed).normal(size=len(TIME))


@cache
def mics(kind="close"):
    scene = close_mic_scene(players()[:3], RATE) if kind == "close" else room_scene(voices()[:3], RATE)
    return scene.with_noise("white", 55).mixture


def screened(*channels):
    return screen(Excerpt(np.vstack(channels).astype(np.float32), RATE))


def statuses(*channels):
    return [found.status for found in screened(*channels)]


@pytest.mark.parametrize(
    "dead",
    [
        0 * TIME,
        0 * TIME + 0.1,
        hiss(),
        hiss(3e-5) + HUM,
        to_16_bits(hiss(4e-6)),
        hiss() + 0.004 * (TIME == 1),
    ],
    ids=["silence", "constant", "hiss", "hum", "stray bits", "pop"],
)
def test_dead_inputs_are_found(dead):
    assert statuses(mics() + HUM, dead) == ["live"] * 3 + ["dead"]


@pytest.mark.parametrize(
    "faint",
    [
        lambda: 0.003 * voices()[3] + hiss(2e-5),
        lambda: 0.01 * voices()[3] * (TIME < 1) + hiss(),
        lambda: 0.002 * np.roll(mics()[1], 9) + hiss(),
        lambda: 1e-3 * np.sin(2 * np.pi * 1000 * TIME),
        lambda: hiss(0.05),
    ],
    ids=["quiet source", "brief source", "noisy mic", "tone", "loud noise"],
)
def test_faint_and_noisy_channels_stay_live(faint):
    assert statuses(mics(), faint()) == ["live"] * 4


@pytest.mark.parametrize("gain", [1e-4, 1e-5, 1e-8])
@pytest.mark.parametrize("sound", ["voice", "organ"])
def test_a_clean_float_track_is_live_however_quiet(sound, gain):
    pitch = 110 * 2 ** (np.random.default_rng(0).integers(12, size=2 * SECONDS) / 12).repeat(RATE // 2)
    track = voices()[3] if sound == "voice" else np.cumsum(pitch / RATE) % 1 - 0.5
    assert statuses(mics(), gain * track / np.abs(track).max()) == ["live"] * 4


@pytest.mark.parametrize("level", [1e-30, 32768, 1e30])
def test_screening_does_not_depend_on_the_level(level):
    x = np.vstack([mics(), hiss(), mics()[1] / 4 + hiss(2e-5, seed=1), mics().mean(axis=0)])
    assert statuses(level * x) == ["live"] * 3 + ["dead", "copy", "mix"]


@pytest.mark.parametrize("gains", [[1, 1, 1, 1], [0.9, 0.3, 0.5, 0.7]])
def test_of_a_session_of_unrelated_tracks_only_the_mixdown_is_dropped(gains):
    assert statuses(players(), gains @ players()) == ["live"] * 4 + ["mix"]


def test_steady_test_signals_stay_live():
    assert (
        statuses(np.random.default_rng(0).uniform(-1, 1, (3, 20_000)) * [[1], [0.1], [0.01]]) == ["live"] * 3
    )


@pytest.mark.parametrize(
    "copy",
    [
        lambda x: -x / 4 + hiss(2e-5),
        lambda x: to_16_bits(x),
        lambda x: np.clip(5 * x / np.abs(x).max(), -1, 1) + hiss(2e-5),
        lambda x: lfilter([1, -1], [1, 6 / RATE - 1], x) / 4 + hiss(2e-5),
    ],
    ids=["quieter", "16-bit", "clipped", "another preamp"],
)
def test_the_worse_of_two_copies_is_dropped_wherever_it_stands(copy):
    live = (ChannelStatus("live"),) * 3
    assert screened(mics(), copy(mics()[1])) == (*live, ChannelStatus("copy", (1,)))
    assert screened(copy(mics()[1]), mics()) == (ChannelStatus("copy", (2,)), *live)


def test_every_copy_names_the_one_that_is_kept():
    found = screened(mics()[0] / 4, mics()[0] / 2, mics())
    assert [channel.of for channel in found] == [(2,), (2,), (), (), ()]


def test_channels_that_differ_by_a_faint_source_are_not_copies():
    assert statuses(np.array([[1, 0.01], [0.8, -0.01]]) @ voices()[:2]) == ["live"] * 2


@given(
    st.sampled_from(["close", "room"]), st.lists(st.floats(0.1, 1), min_size=3, max_size=3), st.integers(0, 3)
)
def test_a_16_bit_mixdown_is_dropped_wherever_it_stands(kind, gains, place):
    found = screened(np.insert(mics(kind), place, to_16_bits(gains @ mics(kind)), axis=0))
    parts = tuple(channel for channel in range(4) if channel != place)
    assert found == tuple(
        ChannelStatus("mix", parts) if c == place else ChannelStatus("live") for c in range(4)
    )


def test_a_clipped_stereo_mix_with_a_dead_inputs_hiss_is_dropped():
    inputs = np.vstack([mics(), hiss(5e-4)])
    stereo = np.clip(np.array([[3, 2, 0, 2], [0.5, 2, 3, 2]]) @ inputs, -1, 1)
    assert statuses(to_16_bits(stereo), inputs) == ["mix", "mix", "live", "live", "live", "dead"]


@pytest.mark.parametrize("snr_db", [200, 20])
def test_the_sum_of_a_matrix_mixs_channels_is_dropped(snr_db):
    x = matrix_scene(voices()[:3], RATE).with_noise("white", snr_db).mixture
    assert statuses(to_16_bits(x.mean(axis=0)), x) == ["mix", "live", "live", "live"]


@pytest.mark.parametrize(("sources", "channels"), [(2, 3), (2, 4), (3, 5), (3, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_matrix_mix_with_spare_channels_keeps_each_sources_best(sources, channels, seed):
    scene = matrix_scene(voices()[:sources, : 3 * RATE], RATE, mics=channels, seed=seed)
    assert separator.fit(scene.mixture, RATE).mics == tuple(sorted(scene.best_mics))
