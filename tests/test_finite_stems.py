"""Any finite input, at any level and with any silences, gives finite stems through every interface."""

import io
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soundfile as sf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from recorders import run
from sessions import kit

import separator
from separator.errors import InputError
from separator.evaluation.metrics import snr
from separator.evaluation.scenes import close_mic_scene, matrix_scene, room_scene
from separator.evaluation.synthesis import talkers
from separator.model.stages import Matrix

RATE, SECONDS = 16_000, 4
KINDS = ("close", "kit", "room", "noisy")
levels = st.sampled_from([1e-30, 1e-12, 1e-4, 1.0, 32768.0, 1e12, 1e30])
silences = st.lists(
    st.tuples(st.sampled_from([0, 1, 2, slice(None)]), st.floats(0, SECONDS - 0.5), st.floats(0.01, 1.2)),
    max_size=2,
)


@cache
def take(kind):
    voices = talkers(3, SECONDS, RATE)
    if kind == "kit":
        return kit(SECONDS, RATE, 0, (0,)).tracks[:6]
    scenes = {"close": close_mic_scene, "room": room_scene, "noisy": matrix_scene}
    return scenes[kind](voices, RATE).with_noise("white", 20 if kind == "noisy" else 60).mixture


@cache
def model(kind):
    return separator.fit(take(kind), RATE, **{"strength": 2} if kind in ("close", "kit") else {})


def damaged(kind, level, gaps):
    x = take(kind) * np.float32(level)
    for channels, start, seconds in gaps:
        x[channels, int(start * RATE) : int((start + seconds) * RATE)] = 0
    return x


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(levels, silences)
@example(32768.0, [(2, 1.0, 1.0)])
@example(1e30, [(slice(None), 1.0, 1.0)])
def test_a_fit_gives_finite_stems_and_figures(kind, level, gaps):
    result = separator.separate(damaged(kind, level, gaps), RATE)
    assert np.isfinite(result.stems).all()
    assert all(
        np.isfinite(q.estimated_sdr_db) for q in result.diagnostics.quality if q.verdict != "unchanged"
    )


@pytest.mark.parametrize("kind", KINDS)
@given(levels, silences)
def test_a_model_gives_finite_stems_whole_and_as_a_stream(kind, level, gaps):
    x, stream = damaged(kind, level, gaps), model(kind).stream()
    assert np.isfinite(model(kind).transform(x)).all()
    assert all(np.isfinite(stream.process(block)).all() for block in np.array_split(x, 3, axis=1))


@pytest.mark.parametrize("kind", ["close", "kit"])
@pytest.mark.parametrize("level", [2.0**-100, 2.0**15, 2.0**100])
def test_the_level_changes_nothing(kind, level):
    usual = separator.separate(take(kind), RATE).stems
    assert snr(separator.separate(take(kind) * level, RATE).stems / level, usual).min() > 50


@pytest.mark.parametrize("level", [32768.0, 1e30])
def test_the_commands_and_the_pipe_give_finite_stems(tmp_path, level):
    path, x = tmp_path / "take.wav", damaged("close", level, [(1, 1.0, 1.0), (slice(None), 3.0, 0.3)])
    sf.write(path, x.T, RATE, "FLOAT")
    assert run("separate", path, "-o", tmp_path / "fit", "--strength", 2).exit_code == 0
    separator.save_model(model("close"), tmp_path / "model.npz")
    assert run("apply", tmp_path / "model.npz", path, "-o", tmp_path / "applied").exit_code == 0
    command = [sys.executable, "-m", "separator", "apply", tmp_path / "model.npz", "-"]
    piped = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True).stdout
    stems = [*tmp_path.glob("*/take/*.wav"), io.BytesIO(piped)]
    assert len(stems) == 7
    assert all(np.isfinite(sf.read(stem)[0]).all() for stem in stems)


def test_stems_that_single_precision_cannot_hold_are_refused():
    doubling = replace(model("noisy"), stages=(Matrix(2 * np.eye(3, dtype=np.float32)),))
    with pytest.raises(InputError, match="turn it down"):
        doubling.transform(np.full((3, 10), 3e38))
