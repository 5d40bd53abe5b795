"""The app's choices: the command that states them, and their sound before a new fit is made."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from players import close_mics
from recorders import RATE, run
from sessions import DRUMS, kit

from separator.audio.recording import ArrayRecording, Track
from separator.dsp.threads import thread_map
from separator.errors import UsageError
from separator.options import Options
from separator.pipeline import fit_recording
from separator.report.record import TakeRecord
from separator.service.workspace.choices import Choices, Edit, edited
from separator.service.workspace.command import fit_request, option_words
from separator.service.workspace.preview import Preview
from separator.service.workspace.retuning import Fit, retuned

TRACKS = [
    Track("Tom", (0,)),
    Track("Tom", (1,)),
    Track("3", (2, 3)),
    Track("a,b=1", (4,)),
    Track("Lead Vox", (5,)),
]
INDEX = st.integers(0, len(TRACKS) - 1)
EDITS = st.one_of(
    st.builds(Edit, track=INDEX, treatment=st.sampled_from(["auto", "clean", "leave"])),
    st.builds(Edit, track=INDEX, strength=st.floats(0, 2)),
    st.builds(Edit, track=INDEX, role=st.sampled_from(["auto", "close", "room", "overhead"])),
    st.builds(Edit, track=INDEX, partner=INDEX),
    st.builds(Edit, method=st.sampled_from(["auto", "bleed", "room"])),
    st.builds(Edit, sources=st.integers(0, 3)),
    st.builds(Edit, format=st.just("flac"), names=st.just("original"), keep_bleed=st.booleans()),
)


@given(st.lists(EDITS, min_size=3, max_size=10))
def test_any_choices_are_those_that_their_command_asks_for(edits):
    choices = Choices()
    for edit in edits:
        with suppress(UsageError):
            choices = edited(choices, edit, TRACKS)
    with patch("separator.cli.session.Run") as session, patch("separator.cli.summary.print_outcomes"):
        result = run(
            "separate", "take.wav", *option_words(fit_request(choices.options, TRACKS), choices.output)
        )
    assert result.exit_code == 0, result.output
    request = session.call_args.args[0]
    assert Choices(request.recipe.options_for(TRACKS), request.output) == choices


def fit(recording, **options):
    options = Options(**options)
    fitted = fit_recording(recording, options)
    facts = {"name": "", "inputs": (), "options": {}, "stems": (), "output_format": "", "fingerprint": ""}
    shape = {name: getattr(recording, name) for name in ("rate", "samples", "tracks")}
    return Fit(options, TakeRecord(diagnostics=fitted.diagnostics, **facts, **shape), fitted.model)


@pytest.mark.parametrize("kind", ["talkers", "one is late", "kit"])
def test_a_retuned_model_sounds_like_a_new_fit_at_that_strength(kind):
    drums, mics = kit().select(*DRUMS, "Overheads") if kind == "kit" else None, close_mics().copy()
    mics[1] = np.roll(mics[1], 2000 * (kind == "one is late"))
    recording = ArrayRecording.of(*((drums.tracks, drums.rate, drums.names) if drums else (mics, RATE)))
    first, second = fit(recording, strengths={0: 1.6, 1: 0.4}), fit(recording, strengths={0: 0.5, 1: 2})
    tuned = retuned(first, second.options)
    old, near, new = (
        Preview(recording, model).read(0, recording.samples)[:2]
        for model in (first.model, tuned.model, second.model)
    )
    assert (tuned.moved, tuned.missed) == (2, 0)
    assert ((near - new).var(axis=1) < (old - new).var(axis=1) / 1000).all()


def test_a_track_from_which_nothing_was_taken_needs_a_new_fit():
    left = fit(ArrayRecording.of(close_mics(), RATE), leave=(0,))
    assert retuned(left, Options()).missed == 1
    assert retuned(left, Options(method="room")) is None
    assert np.array_equal(left.model.transform(close_mics())[0], close_mics()[0])


def test_sound_does_not_wait_for_the_threads_that_a_fit_holds():
    recording = ArrayRecording.of(np.tile(close_mics(), 4), RATE)
    preview, heard, held = Preview(recording, fit(recording).model), Event(), Event()
    with ThreadPoolExecutor(1) as other:
        fitting = other.submit(thread_map, lambda _: held.set() or heard.wait(60), range(8))
        held.wait()
        preview.read(0, recording.samples)
        heard.set()
    assert all(fitting.result())
