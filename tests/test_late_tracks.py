"""A track that is on the others' clock but late is cleaned as well as any, and stays where it is."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorders import record_in, run, wav
from sessions import production

import separator
from separator.evaluation.metrics import snr
from separator.evaluation.scenes import close_mic_scene, room_scene
from separator.evaluation.synthesis import talkers
from separator.model import Model
from separator.model.delay import Delay

RATE = 16_000


@cache
def scene(make=close_mic_scene):
    return make(talkers(3, 14, RATE), RATE).with_noise("white", 55)


def sdr(stems, truth):
    """Without the last moments, whose sound a late track does not hold."""
    return snr(stems[:, : 13 * RATE], truth[:, : 13 * RATE])


@cache
def on_time():
    return sdr(separator.separate(scene().mixture, RATE).stems, scene().truth)


def delayed(x, milliseconds):
    return np.array(
        [np.pad(row, (ms * RATE // 1000, 0))[: len(row)] for row, ms in zip(x, milliseconds, strict=True)]
    )


@pytest.mark.parametrize("late", [(0, 50, 0), (200, 0, 0), (0, 0, 500), (90, 0, 310), (120, 120, 0)])
def test_late_close_mics_are_cleaned_in_place(late):
    result = separator.separate(delayed(scene().mixture, late), RATE)
    assert (sdr(result.stems, delayed(scene().truth, late)) > on_time() - 2).all()
    (warning,) = result.diagnostics.warnings
    assert [f"Track {i} is" in warning for i in (1, 2, 3)] == [bool(ms) for ms in late]


def test_a_late_mic_among_shared_ones_does_no_harm_to_any_stem():
    heard, late = scene(room_scene), (0, 150, 0)
    result, usual = (separator.separate(x, RATE) for x in (delayed(heard.mixture, late), heard.mixture))

    def scores(found, lateness):
        images = [delayed(image, lateness)[list(found.model.mics)] for image in heard.images]
        return np.max([sdr(found.stems, image) for image in images], axis=1)

    assert scores(result, late).mean() > scores(usual, (0, 0, 0)).mean() - 1.5


def test_the_echo_of_a_call_is_taken_from_the_track_that_holds_it():
    near, far = talkers(2, 14, RATE)
    heard = close_mic_scene([near, far], RATE).images[:, 0]
    tracks = np.array([heard[0] + delayed(heard[1:], [260])[0], far])
    stems = separator.separate(tracks, RATE).stems
    assert snr(stems[0], heard[0]) > snr(tracks[0], heard[0]) + 10
    np.testing.assert_array_equal(stems[1], far.astype(np.float32))


def test_samples_on_the_beat_are_not_taken_for_late_tracks():
    rng, samples = np.random.default_rng(0), 12 * RATE
    hits = rng.normal(size=(2, 2000)) * np.exp(-np.arange(2000) / 300)
    beats = [np.arange(samples) % round(0.65 * RATE) == round(at * RATE) for at in (0, 0.31)]
    loops = [np.convolve(beat, hit)[:samples] / 9 for beat, hit in zip(beats, hits, strict=True)]
    for tracks, rate in ((np.vstack([loops, talkers(1, 12, RATE)]), RATE), (production().tracks, 44_100)):
        result = separator.separate(tracks, rate)
        assert not any("late" in warning for warning in result.diagnostics.warnings)
        np.testing.assert_array_equal(result.stems, tracks.astype(np.float32))


def test_a_limit_on_latency_is_kept_and_the_user_is_told_what_it_costs():
    result = separator.separate(delayed(scene().mixture, (0, 300, 0)), RATE, max_latency=100)
    assert result.model.stream().latency <= RATE // 10
    assert any("max latency leaves no room" in warning for warning in result.diagnostics.warnings)


def test_a_stored_model_gives_the_same_stems_and_the_same_ratings(tmp_path):
    take = wav(tmp_path / "take.wav", delayed(scene().mixture, (0, 200, 0)), bits=32)
    run("separate", take, "-o", tmp_path / "fitted", "--no-report")
    run("apply", tmp_path / "fitted" / "take", take, "-o", tmp_path / "applied", "--no-report")
    fitted, applied = (record_in(tmp_path / name / "take") for name in ("fitted", "applied"))
    assert [fitted["files"][stem["file"]] for stem in fitted["stems"]] == [
        applied["files"][stem["file"]] for stem in applied["stems"]
    ]
    ours, theirs = (
        [stem["estimated_sdr_db"] for stem in x["diagnostics"]["quality"]] for x in (fitted, applied)
    )
    assert theirs == pytest.approx(ours, abs=2)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 700), min_size=1, max_size=3), st.integers(1, 900))
def test_signals_that_are_delayed_and_brought_back_are_exact_in_any_blocks(delays, block):
    stages, rows = (Delay.by(delays), Delay.by([-delay for delay in delays])), tuple(range(len(delays)))
    model = Model(method="bleed", rate=RATE, channels=len(rows), used=rows, mics=rows, stages=stages)
    audio = np.random.default_rng(0).normal(size=(len(rows), 1500)).astype(np.float32)
    blocks = (audio[:, start : start + block] for start in range(0, 1500, block))
    np.testing.assert_array_equal(np.hstack(list(model.transform_blocks(blocks))), audio)
