"""The room method on simulated takes, through the public API."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rooms import RATE, SECONDS, dry, room, scored, sdr
from scipy.signal import resample_poly

import separator
from separator.errors import InputError, UsageError
from separator.evaluation.scenes import room_scene


def unmix(x, rate=RATE, **options):
    return separator.separate(x, rate, method="room", **options)


@cache
def usual():
    return unmix(room().mixture)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("sources", "mics", "least_db"),
    [(2, 2, 18), (3, 3, 12), (2, 4, 18), (("vocal", "drums"), 2, 12), (("violin", "piano"), 2, 12)],
)
def test_each_source_gets_one_stem_as_its_mic_heard_it(sources, mics, least_db, seed):
    scene = room(sources, mics, seed)
    result = unmix(scene.mixture)
    assert result.stems.shape == scene.dry.shape
    assert list(result.model.mics) == sorted(result.model.mics)
    assert scored(result, scene.images).min() > least_db


def test_the_estimates_fall_with_the_truth_and_do_not_flatter():
    church = room_scene(dry(2), RATE, rt60=1.5, distance=2.5)
    results = ((usual(), room()), (unmix(church.mixture), church))
    truth = np.array([scored(result, scene.images).mean() for result, scene in results])
    estimates = np.array([np.mean(result.model.sdr_db) for result, _ in results])
    assert estimates[0] - estimates[1] > (truth[0] - truth[1]) / 3 > 2
    assert (estimates < truth + 5).all()


@pytest.mark.parametrize(("sources", "mics"), [(1, 2), (1, 4), (2, 4)])
@pytest.mark.parametrize("snr_db", [55, 15])
def test_echo_and_hiss_are_not_counted_as_sources(sources, mics, snr_db):
    assert len(unmix(room(sources, mics, snr_db=snr_db).mixture).stems) == sources


def test_a_lone_source_is_its_best_mic_untouched():
    x = room(1, 4).mixture
    result = unmix(x)
    np.testing.assert_array_equal(result.stems, x[list(result.model.mics)])


def test_a_given_count_is_kept():
    assert len(unmix(room(3, 3).mixture, sources=2).stems) == 2


def test_more_mics_than_are_unmixed():
    scene = room(2, 14)
    result = unmix(scene.mixture[:, : 6 * RATE])
    assert len(result.stems) == 2
    assert scored(result, scene.images[..., : 6 * RATE]).min() > 10
    with pytest.raises(InputError, match="at most 12 sources"):
        unmix(scene.mixture, sources=13)


@settings(max_examples=4)
@given(gains_db=st.tuples(*[st.floats(-90, 30)] * 2), flip=st.booleans())
def test_preamp_gains_and_polarity_do_not_matter(gains_db, flip):
    gains = (10 ** (np.array(gains_db) / 20) * (1, -1 if flip else 1))[:, None]
    found = scored(unmix(room().mixture * gains), room().images * gains)
    assert found.min() > scored(usual(), room().images).min() - 1.5


def test_digital_silence_stays_silent_and_costs_nothing():
    pad = [(0, 0), (0, 0), (6 * RATE, 6 * RATE)]
    result = unmix(np.pad(room().mixture, pad[1:]))
    assert np.abs(result.stems[:, : 2 * RATE]).max() < 1e-6
    assert scored(result, np.pad(room().images, pad)).min() > 18


def test_talkers_who_take_turns():
    turn = np.arange(SECONDS * RATE) // (2 * RATE) % 2
    scene = room_scene(dry(2) * [turn, 1 - turn], RATE, rt60=0.2)
    assert scored(unmix(scene.mixture), scene.images).min() > 18


@pytest.mark.parametrize("factor", [2, 12])
def test_an_empty_band_and_96_khz_give_the_usual_quality(factor):
    result = unmix(resample_poly(room().mixture, factor, 1, axis=-1), RATE * factor)
    found = sdr(resample_poly(result.stems, 1, factor, axis=-1), result.model.mics, room().images)
    assert found.min() > 18


@pytest.mark.parametrize("seconds", [0.25, 0.6, 2])
def test_a_clip_too_short_to_learn_from_stays_bounded(seconds):
    x = room().mixture[:, RATE : RATE + int(seconds * RATE)]
    stems = unmix(x).stems
    assert stems.shape[1] == x.shape[1]
    assert np.abs(stems).max() < 2 * np.abs(x).max()


def test_a_model_carries_over_to_the_second_half():
    half = SECONDS * RATE // 2
    x, images = room().mixture, room().images[..., half:]
    model = separator.fit(x[:, :half], RATE, method="room")
    assert sdr(model.transform(x[:, half:]), model.mics, images).min() > 15


def test_talkers_who_sway_gain_from_the_wiener_stage():
    turn = np.arange(SECONDS * RATE) // (2 * RATE) % 2
    lean = 0.5 + 0.5 * np.sin(np.arange(SECONDS * RATE) / RATE * 2)
    parts = dry(2) * [turn, 1 - turn]
    poses = [
        room_scene(parts * weight, RATE, rt60=0.2, distance=d) for weight, d in ((lean, 1.2), (1 - lean, 1.3))
    ]
    x, images = sum(pose.mixture for pose in poses), sum(pose.images for pose in poses)
    linear = unmix(x, denoise=False)
    assert scored(unmix(x), images).mean() > scored(linear, images).mean() + 0.5
    np.testing.assert_allclose(
        linear.model.transform(x + x[::-1]), linear.stems + linear.model.transform(x[::-1]), atol=1e-4
    )


def test_a_latency_limit_is_kept_or_refused():
    result = unmix(room().mixture, max_latency=300)
    assert result.model.stream().latency <= 0.3 * RATE
    assert scored(result, room().images).min() > 5
    with pytest.raises(UsageError, match="at least 16"):
        unmix(room().mixture, max_latency=5)


def test_the_same_input_gives_the_same_stems():
    np.testing.assert_array_equal(unmix(room().mixture).stems, usual().stems)
