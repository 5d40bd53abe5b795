"""The room method on simulated takes, through the public API."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import rooms
from hypothesis import given, settings
from hypothesis import strategies as st
from rooms import SECONDS, scored, sdr
from scipy.signal import butter, resample_poly, sosfilt

import separator
from separator.audio.excerpt import Excerpt
from separator.audio.recording import ArrayRecording
from separator.errors import InputError, UsageError
from separator.evaluation.metrics import snr
from separator.evaluation.scenes import room_scene
from separator.evaluation.synthesis import talkers
from separator.model.stages import Matrix
from separator.model.stream import run_stages
from separator.options import Options
from separator.steps import postfilter
from separator.steps.step import Context, Earlier

RATE = 16_000
dry, room = partial(rooms.dry, rate=RATE), partial(rooms.room, rate=RATE)


def unmix(x, rate=RATE, **options):
    return separator.separate(x, rate, method="room", **options)


@cache
def usual():
    return unmix(room().mixture)


def in_turns(parts):
    turn = np.arange(parts.shape[1]) // (2 * RATE) % len(parts)
    return parts * (turn == np.arange(len(parts))[:, None])


@cache
def swaying():
    """The mixture and the images of two talkers who take turns, and lean to and fro."""
    lean = 0.5 + 0.5 * np.sin(np.arange(SECONDS * RATE) / RATE * 2)
    poses = [
        room_scene(in_turns(dry(2)) * weight, RATE, rt60=0.2, distance=distance)
        for weight, distance in ((lean, 1.2), (1 - lean, 1.3))
    ]
    return sum(pose.mixture for pose in poses), sum(pose.images for pose in poses)


@cache
def conversation():
    return unmix(swaying()[0])


@pytest.mark.parametrize(
    ("sources", "mics", "rate", "seed", "least_db"),
    [
        (2, 2, 8_000, 0, 18),
        (2, 2, 48_000, 1, 18),
        (3, 3, 16_000, 0, 12),
        (3, 3, 8_000, 1, 12),
        (2, 4, 16_000, 0, 18),
        (2, 4, 8_000, 1, 18),
        (("vocal", "drums"), 2, 44_100, 0, 12),
        (("vocal", "drums"), 2, 8_000, 1, 12),
        (("violin", "piano"), 2, 48_000, 0, 12),
        (("violin", "piano"), 2, 8_000, 1, 12),
    ],
)
def test_each_source_gets_one_stem_as_its_mic_heard_it(sources, mics, rate, seed, least_db):
    scene = room(sources, mics, seed, rate=rate)
    result = unmix(scene.mixture, rate)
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
@pytest.mark.parametrize("snr_db", [100, 55, 15])
def test_echo_and_hiss_are_not_counted_as_sources(sources, mics, snr_db):
    assert len(unmix(room(sources, mics, snr_db=snr_db).mixture).stems) == sources


@pytest.mark.parametrize(("rt60", "seed"), [(0.1, 3), (0.3, 1), (0.5, 0)])
def test_a_lone_talker_on_very_quiet_mics_is_one_source(rt60, seed):
    scene = room_scene(dry(1, seed), RATE, mics=4, rt60=rt60, seed=seed).with_noise("white", 90)
    assert len(unmix(scene.mixture).stems) == 1


def test_a_talker_far_quieter_than_the_other_is_counted():
    images = room(2, 4).images
    assert len(unmix(images[0] + 0.1 * images[1]).stems) == 2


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


@settings(max_examples=8)
@given(
    exponent=st.integers(-30, 30),
    channels=st.sampled_from([[0], [1], [0, 1]]),
    start=st.integers(0, 3 * RATE),
    length=st.integers(1, 3 * RATE),
)
def test_a_model_gives_finite_stems_at_any_level_with_any_silence(exponent, channels, start, length):
    x = swaying()[0][:, : 4 * RATE] * np.float32(10.0**exponent)
    x[channels, start : start + length] = 0
    for model in (usual().model, conversation().model):
        assert np.abs(model.transform(x)).max() <= 10 * np.abs(x).max()


@settings(max_examples=4)
@given(exponent=st.integers(-25, 25), channels=st.sampled_from([[0], [0, 1]]), start=st.integers(0, 3 * RATE))
def test_a_fit_gives_finite_stems_at_any_level_with_any_silence(exponent, channels, start):
    x = swaying()[0][:, : 6 * RATE] * np.float32(10.0**exponent)
    x[channels, start : start + 3 * RATE] = 0
    assert np.abs(unmix(x).stems).max() <= 10 * np.abs(x).max()


def test_talkers_who_take_turns():
    scene = room_scene(in_turns(dry(2)), RATE, rt60=0.2)
    assert scored(unmix(scene.mixture), scene.images).min() > 18


def test_an_empty_upper_band_gives_the_usual_quality():
    result = unmix(resample_poly(room().mixture, 3, 1, axis=-1), RATE * 3)
    found = sdr(resample_poly(result.stems, 1, 3, axis=-1), result.model.mics, room().images)
    assert found.min() > 18


def test_at_96_khz_the_treble_is_separated_and_the_ultrasound_is_not_made_louder():
    rate, rng = 96_000, np.random.default_rng(0)
    voices = dry(2, rate=rate)[:, : 8 * rate]
    envelopes = np.abs(sosfilt(butter(2, 20, fs=rate, output="sos"), np.abs(voices)))
    scene = room_scene(voices + 0.5 * envelopes * rng.normal(size=voices.shape), rate, rt60=0.2)
    result = unmix(scene.mixture, rate)
    audible, treble, ultrasound = (
        partial(sosfilt, butter(6, band, "bandpass", fs=rate, output="sos"))
        for band in ((20, 19_000), (10_000, 19_000), (22_000, 46_000))
    )
    mics = list(result.model.mics)
    for band, least_db in ((audible, 17), (treble, 9)):
        assert sdr(band(result.stems), mics, band(scene.images)).min() > least_db
    assert (ultrasound(result.stems).std(axis=1) < ultrasound(scene.mixture[mics]).std(axis=1)).all()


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


def test_talkers_who_sway_gain_from_the_post_filter_and_most_from_its_mask():
    x, images = swaying()
    linear, model = unmix(x, denoise=False), conversation().model
    stages = [
        replace(s, mask_weights=0 * s.mask_weights) if s.kind == "postfilter" else s for s in model.stages
    ]
    unmasked = sdr(replace(model, stages=tuple(stages)).transform(x), model.mics, images).mean()
    assert scored(conversation(), images).mean() - 2 > unmasked > scored(linear, images).mean() + 0.5
    np.testing.assert_allclose(
        linear.model.transform(x + x[::-1]), linear.stems + linear.model.transform(x[::-1]), atol=1e-4
    )


def test_the_post_filter_spares_stems_that_are_clean():
    linear = scored(unmix(room().mixture, denoise=False), room().images)
    assert (scored(usual(), room().images) > linear - 0.5).all()


def test_the_post_filter_keeps_a_talker_who_murmurs_during_the_others_turn():
    scene = room_scene(in_turns(dry(2)) + 0.1 * dry(2), RATE, rt60=0.2)
    linear = scored(unmix(scene.mixture, denoise=False), scene.images)
    assert scored(unmix(scene.mixture), scene.images).mean() > linear.mean() - 1


def test_the_post_filter_can_follow_another_separation():
    sources = in_turns(dry(2))
    mics = Excerpt(np.float32([[1, 0.6], [0.5, 1]] @ sources), RATE)
    rough = Matrix(np.float32([[1, -0.3], [-0.25, 1]]))
    context = Context(
        recording=ArrayRecording(mics.audio, RATE),
        options=Options(),
        channels=(0, 1),
        latency=np.inf,
        progress=lambda _: None,
        source=mics,
        pending=(rough,),
        earlier=Earlier(mics, (0, 1), 1),
    )
    stems = run_stages((rough, *postfilter.fit(context).stages), mics).audio
    assert (snr(stems, sources) > snr(context.excerpt.audio, sources) + 3).all()


@settings(max_examples=5)
@given(size=st.integers(500, 50_000))
def test_a_stream_keeps_the_mics_in_step_with_the_stems(size):
    x, stream = swaying()[0], conversation().model.stream()
    blocks = [stream.process(x[:, start : start + size]) for start in range(0, x.shape[1], size)]
    live = np.hstack([*blocks, stream.flush()])[:, stream.latency :]
    np.testing.assert_allclose(live, conversation().stems, atol=1e-5)


@pytest.mark.parametrize("change", [{"sidechain_from": 9}, {"sidechain": (0, 2)}])
def test_a_stored_side_chain_must_name_signals_that_exist(change, tmp_path):
    model = usual().model
    stages = tuple(
        replace(stage, **change) if stage.kind == "postfilter" else stage for stage in model.stages
    )
    separator.save_model(replace(model, stages=stages), tmp_path / "model.npz")
    with pytest.raises(InputError, match="side chain names signals"):
        separator.load_model(tmp_path / "model.npz")


def test_a_latency_limit_is_kept_or_refused():
    result = unmix(room().mixture, max_latency=300)
    assert result.model.stream().latency <= 0.3 * RATE
    assert scored(result, room().images).min() > 5
    with pytest.raises(UsageError, match=r"at least 8\.0 ms"):
        unmix(room().mixture, max_latency=5)


def test_the_same_input_gives_the_same_stems():
    np.testing.assert_array_equal(unmix(room().mixture).stems, usual().stems)


def test_dead_air_before_and_after_a_take_does_not_change_what_is_learned():
    scene = room_scene(talkers(2, 10, 16_000), 16_000).with_noise("white", 50)
    hiss = np.random.default_rng(0).normal(size=(2, 8 * 16_000)) * scene.mixture.std() * 10 ** (-50 / 20)
    plain, padded = (
        snr(separator.fit(x, 16_000, denoise=False).transform(scene.mixture)[:, None], scene.truth).max(
            axis=0
        )
        for x in (scene.mixture, np.hstack([hiss, scene.mixture, hiss]))
    )
    assert padded.mean() > plain.mean() - 1
