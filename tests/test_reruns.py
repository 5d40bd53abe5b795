"""Running into a folder that already holds stems: whose they are, and what state they are in."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given, settings
from hypothesis import strategies as st
from recorders import RATE, mixture, record_in, run, separate, snapshot, stems_in, wav

from separator.service.provenance import SoundDigest, fingerprint

STORED = Path(__file__).parent / "stored" / "v1"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def overwrite_keeping_times(path, audio):
    times = path.stat()
    wav(path, audio)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def with_one_sample_changed():
    audio = mixture()
    audio[1, 2000] += 2**-15
    return audio


@pytest.mark.parametrize("flags", [[], ["--force"]], ids=str)
@pytest.mark.parametrize(
    "other",
    [mixture(seed=1), mixture(frames=3 * RATE), with_one_sample_changed()],
    ids=["as long", "longer", "one sample"],
)
def test_another_recording_at_the_same_path_gets_another_folder(take, out, other, flags):
    separate(take, "-o", out)
    first = snapshot(out / "take")
    overwrite_keeping_times(take, other)
    assert '"take (2)"' in separate(take, "-o", out, *flags).stderr
    assert snapshot(out / "take") == first
    assert separate(take, "-o", out).stdout.startswith("take (2): unchanged")
    wav(take, mixture())
    assert separate(take, "-o", out).stdout.startswith("take: ")
    assert names_in(out) == ["take", "take (2)"]


def test_stems_are_replaced_only_while_every_track_that_they_came_from_is_there(tmp_path, out):
    song, tracks = tmp_path / "Song", mixture(3)
    wav(song / "Bass.wav", tracks[0])
    wav(song / "Keys.wav", tracks[1])
    separate(song, "-o", out)
    wav(song / "Vocal.wav", tracks[2])
    (song / "Bass.wav").rename(song / "Upright.wav")
    separate(song, "-o", out)
    assert names_in(out) == ["Song"]
    assert len(stems_in(out / "Song")) == 3
    wav(song / "Vocal.wav", tracks[2] + mixture(seed=1)[0])
    separate(song, "-o", out)
    assert names_in(out) == ["Song", "Song (2)"]


def test_the_same_sound_in_another_place_and_format_keeps_its_folder(take, out, tmp_path):
    separate(take, "-o", out)
    assert "unchanged" in separate(shutil.copy2(take, tmp_path), "-o", out).stdout
    sf.write(tmp_path / "take.flac", (mixture().T * 2**15).astype(np.int16), RATE)
    separate(tmp_path / "take.flac", "-o", out)
    assert names_in(out) == ["take"]


def test_stems_that_were_copied_without_hidden_files_are_still_known(take, out):
    separate(take, "-o", out)
    (out / "take" / ".source.json").unlink()
    first = snapshot(out / "take")
    separate(wav(take, mixture(seed=1)), "-o", out, "--force")
    assert snapshot(out / "take") == first
    separate(wav(take, mixture()), "-o", out)
    assert names_in(out) == ["take", "take (2)"]


@settings(max_examples=10)
@given(st.lists(st.integers(0, 100)))
def test_the_digest_of_a_sound_does_not_depend_on_its_blocks(cuts):
    audio, whole, parts = mixture(frames=100), SoundDigest(2), SoundDigest(2)
    whole.add(audio)
    for block in np.split(np.asfortranarray(audio), sorted(cuts), axis=1):
        parts.add(block)
    assert parts.channels == whole.channels


@pytest.fixture
def released(tmp_path, out):
    """A recording whose folder in ``out`` was written by release 0.1.0, with a file of the user's in it."""
    shutil.copytree(STORED / "output", out)
    (out / "input" / "notes.txt").write_text("mine")
    return Path(shutil.copy(STORED / "input.flac", tmp_path))


@pytest.mark.parametrize("hidden_file_is_lost", [False, True])
def test_a_folder_of_the_first_release_is_recognised(released, out, hidden_file_is_lost):
    if hidden_file_is_lost:
        (out / "input" / ".source.json").unlink()
    separate(released, "-o", out)
    assert names_in(out) == ["input"]
    assert not list(out.rglob("*.flac"))
    assert len(stems_in(out / "input")) == 3
    assert (out / "input" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("hidden_file_is_lost", [False, True])
def test_a_folder_of_the_first_release_is_not_given_to_another_recording(released, out, hidden_file_is_lost):
    if hidden_file_is_lost:
        (out / "input" / ".source.json").unlink()
    before = snapshot(out / "input")
    audio, rate = sf.read(released)
    audio[500:510] = 0
    sf.write(released, audio, rate)
    separate(released, "-o", out, "--force")
    assert snapshot(out / "input") == before
    assert names_in(out) == ["input", "input (2)"]


def test_a_folder_that_the_first_release_was_killed_while_replacing_is_recovered(released, out):
    workshop = out / f".partial-{fingerprint('input')}-0123456789ab"
    (workshop / "new").mkdir(parents=True)
    (out / "input").rename(workshop / "old")
    separate(released, "-o", out)
    assert names_in(out) == ["input"]
    assert (out / "input" / "notes.txt").read_text() == "mine"


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "last byte lost": lambda data: data[:-1],
    "cut in the header": lambda data: data[:10],
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "flipped": lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
}


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("model.npz", damage) for damage in ("cut", "flipped")]
    + [(stem, damage) for stem in ("01*.wav", "01*.flac") for damage in DAMAGE if damage != "flipped"],
)
def test_a_damaged_file_is_named_and_written_again(take, out, pattern, damage):
    flags = ["--format", "flac"] * pattern.endswith("flac")
    separate(take, "-o", out, *flags)
    whole = snapshot(out)
    (path,) = (out / "take").glob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert f"{path.name} was damaged" in separate(take, "-o", out, *flags).stderr
    assert snapshot(out) == whole


def test_a_damaged_page_is_written_again(take, out):
    command = ("separate", take, "-o", out, "--no-refine")
    run(*command)
    whole = snapshot(out)
    for path in (
        out / "index.html",
        out / "take" / "report.html",
        *(out / "take" / "report_files").iterdir(),
    ):
        path.write_bytes(DAMAGE["cut"](path.read_bytes()))
    assert "report.html was damaged" in run(*command).stderr
    assert snapshot(out) == whole


@pytest.mark.parametrize("stem_format", ["float", "flac"])
def test_a_stem_that_the_user_trimmed_is_named_and_kept(take, out, stem_format):
    separate(take, "-o", out, "--format", stem_format)
    (stem,) = (out / "take").glob("01*")
    sf.write(stem, sf.read(stem)[0][:RATE], RATE)
    before = snapshot(out)
    assert f"{stem.name} was changed" in separate(take, "-o", out, "--format", stem_format).stderr
    (out / "take" / "model.npz").write_bytes(before["take/model.npz"][:99])
    assert f"{stem} was changed" in separate(take, "-o", out, "--format", stem_format, code=1).stderr
    assert stem.read_bytes() == before[f"take/{stem.name}"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "damaged"), ('{"format_version": 99}', "newer version"), (None, "cannot be read")],
)
def test_a_record_that_cannot_be_used_is_named_with_the_cause(take, out, text, cause):
    separate(take, "-o", out)
    whole, record = snapshot(out), out / "take" / "report.json"
    record.unlink() if text is None else record.write_text(text)
    before = snapshot(out)
    error = separate(take, "-o", out, code=1).stderr
    assert f"{record}: " in error
    assert cause in error
    assert "in the way" not in error
    assert snapshot(out) == before
    separate(take, "-o", out, "--force")
    assert snapshot(out) == whole


def test_a_record_cannot_make_a_run_remove_a_file_outside_its_folder(take, out):
    separate(take, "-o", out)
    (out / "mine.txt").write_text("mine")
    record = record_in(out / "take")
    record["files"]["../mine.txt"] = "crc32:0:4"
    (out / "take" / "report.json").write_text(json.dumps(record))
    separate(take, "-o", out, "--force")
    assert (out / "mine.txt").read_text() == "mine"
