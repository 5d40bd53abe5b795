"""The way to a DAW: the Reaper project, read back by another parser, and stems under their inputs' names."""

import os
import struct

import numpy as np
import pytest
import rpp
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from players import close_mics
from recorders import NOON, RATE, chunk, event, mixture, record_in, run, saved, snapshot, stems_in, wav

from separator.audio.formats.files import probe
from separator.evaluation.devices import Device
from separator.report.project import _value, can_hold


def separate(*arguments, code=0):
    result = run("separate", *arguments, "--no-report", "--method", "bleed")
    assert result.exit_code == code, result.output
    return result


def read(path):
    return sf.read(path, dtype="float32", always_2d=True)[0].T


def project(folder):
    return rpp.loads((folder / f"{folder.name}.rpp").read_text(encoding="utf-8"))


def played(folder):
    """Each track's name, whether it is muted, and the (channels, samples) that its items play."""
    tracks, samples = [], record_in(folder)["samples"]
    for track in project(folder).findall("TRACK"):
        audio = np.zeros((2, samples), np.float32)
        for item in track.findall("ITEM"):
            path, mode = item.find("SOURCE").find("FILE")[1], int(item.find("CHANMODE")[1])
            assert not os.path.isabs(path)  # noqa: PTH117
            start, length = (round(float(item.find(key)[1]) * RATE) for key in ("POSITION", "LENGTH"))
            source = read(folder / path)[:, :length]
            source = source[mode - 67 :][:2] if mode >= 67 else source[[mode - 3]] if mode else source
            sides = {-1: [[1], [0]], 0: 1, 1: [[0], [1]]}[int(item.find("VOLPAN")[2])]
            audio[:, start : start + length] += source * sides * float(track.find("VOLPAN")[1])
        tracks.append((track.find("NAME")[1], track.find("MUTESOLO")[1] == "1", audio))
    return tracks


def cues(*markers):
    """Chunks that hold these positions, lengths and labels."""
    points = b"".join(
        struct.pack("<II4sIII", i, at, b"data", 0, 0, at) for i, (at, _, _) in enumerate(markers)
    )
    notes = b"".join(
        chunk(b"labl", struct.pack("<I", i) + label.encode() + b"\0")
        + (chunk(b"ltxt", struct.pack("<II4s8x", i, length, b"rgn ")) if length else b"")
        for i, (_, length, label) in enumerate(markers)
    )
    return chunk(b"cue ", struct.pack("<I", len(markers)) + points) + chunk(b"LIST", b"adtl" + notes)


@pytest.fixture
def session(tmp_path):
    """A mono file, a polyphonic one with a dead input, a split stereo pair and a file that starts late."""
    audio, folder = close_mics(6, 4), tmp_path / 'Jo\'s "live" 夜' / "song"
    marked = cues((800, 0, '#1 "go"\n>'), (1600, 3200, "Solo"))
    wav(folder / "Vox #1.WAV", audio[0], at=NOON, after=marked)
    wav(folder / "poly.wav", np.insert(audio[1:3], 1, 0, axis=0), at=NOON, names=["Gtr", "Spare", "Bass"])
    wav(folder / "Keys.L.wav", audio[3], at=NOON)
    wav(folder / "Keys.R.wav", audio[4], at=NOON)
    wav(folder / "late.wav", audio[5, 4000:], at=NOON + 4000)
    return folder


def test_the_project_plays_the_stems_over_their_muted_raw_tracks_after_a_move(session, tmp_path):
    separate(session, "-o", tmp_path / "out", "--takes", "folder")
    (tmp_path / "moved").mkdir()
    for folder in (session.parent, tmp_path / "out"):
        folder.rename(tmp_path / "moved" / folder.name)
    folder, session = tmp_path / "moved/out/song", tmp_path / "moved" / session.parent.name / "song"
    tracks = played(folder)
    stems = record_in(folder)["stems"]
    pairs = [entry for stem in stems for entry in ((stem["name"], False), (f"{stem['name']} (raw)", True))]
    assert [(name, muted) for name, muted, _ in tracks] == [*pairs, ("Spare (raw)", True)]
    heard = {name: audio for name, _, audio in tracks}
    expected = {stem["name"]: read(folder / stem["file"]) for stem in stems} | {
        "Vox #1 (raw)": read(session / "Vox #1.WAV"),
        "Bass (raw)": read(session / "poly.wav")[2],
        "Keys (raw)": np.vstack([read(session / f"Keys.{side}.wav") for side in "LR"]),
        "late (raw)": np.pad(read(session / "late.wav")[0], (4000, 0)),
    }
    for name, audio in expected.items():
        assert np.array_equal(heard[name], np.broadcast_to(audio, heard[name].shape)), name
    assert project(folder).findall("MARKER") == [
        ["MARKER", "1", "0.05", '#1 "go" >', "0"],
        ["MARKER", "2", "0.1", "Solo", "1"],
        ["MARKER", "2", "0.3", "", "1"],
    ]


@given(st.text("ab \"'`#;|<>\\\n\u2028é夜", max_size=8))
def test_any_text_is_one_value_and_is_exact_if_the_format_allows(text):
    (line,) = rpp.loads(f"<P\n  NAME {_value(text)} 1\n>\n")
    assert len(line) == 3
    assert _value(text)[0] not in "#;"
    assert (line[1] == text) == can_hold(text)


def test_a_path_that_no_project_can_hold_is_named_and_the_stems_are_still_there(tmp_path, out):
    result = separate(wav(tmp_path / "a \"b\" 'c' `d`" / "take.wav", event(2)), "-o", out)
    assert "take.wav is not in the Reaper project" in result.stderr
    assert [audio.any() for _, muted, audio in played(out / "take") if not muted] == [True, True]


def test_a_project_that_the_user_saved_outlives_new_stems_and_an_untouched_one_follows_them(take, out):
    separate(take, "-o", out)
    separate(take, "-o", out, "--format", "flac")
    path = out / "take" / "take.rpp"
    assert project(out / "take").find("TRACK").find("ITEM").find("SOURCE").attrib == ["FLAC"]
    edited = saved(path, path.read_bytes().replace(b"MUTESOLO 0", b"MUTESOLO 1")).read_bytes()
    for flags in ([], ["--force"]):
        assert "take.rpp holds your changes" in separate(take, "-o", out, *flags).stderr
        assert path.read_bytes() == edited
    path.unlink()
    separate(take, "-o", out)
    assert len(played(out / "take")) == 4


def test_original_names_stand_in_for_every_file_with_its_channels_and_its_start(session, tmp_path):
    before = snapshot(session)
    separate(session, "-o", tmp_path / "plain", "--takes", "folder")
    separate(session, "-o", tmp_path / "out", "--takes", "folder", "--names", "original")
    folder, plain = tmp_path / "out" / "song", tmp_path / "plain" / "song"
    stems = {stem["name"]: read(plain / stem["file"]) for stem in record_in(plain)["stems"]}
    expected = {
        "Vox #1.WAV": stems["Vox #1"],
        "poly.wav": np.vstack([stems["Gtr"], 0 * stems["Gtr"], stems["Bass"]]),
        "Keys.L.wav": stems["Keys"][:1],
        "Keys.R.wav": stems["Keys"][1:],
        "late.wav": stems["late"][:, 4000:],
    }
    assert {path.name for path in folder.glob("*.[wW][aA][vV]")} == set(before)
    for name, audio in expected.items():
        assert np.array_equal(read(folder / name), audio), name
        assert not np.array_equal(audio, read(session / name))
        assert probe(folder / name).metadata.time_reference == probe(session / name).metadata.time_reference
    assert all(audio.any() for _, muted, audio in played(folder) if not muted)
    assert snapshot(session) == before


def test_a_recording_that_was_cut_is_cut_again_at_the_same_sample(tmp_path, out):
    for name, part in {"gig_1.wav": slice(0, 50_001), "gig_2.wav": slice(50_001, None)}.items():
        wav(tmp_path / "gig" / name, close_mics()[:, part], at=NOON + part.start)
    separate(tmp_path / "gig", "-o", out, "--names", "original")
    (folder,) = out.iterdir()
    parts = [read(folder / f"gig_{n}.wav") for n in (1, 2)]
    assert parts[0].shape == (3, 50_001)
    assert np.array_equal(np.hstack(parts), stems_in(folder / "tracks"))
    assert np.array_equal([audio[0] for _, muted, audio in played(folder) if muted], close_mics())


def test_original_names_never_land_on_the_recordings(tmp_path):
    for name, audio in zip("ab", event(2), strict=True):
        wav(tmp_path / "song" / f"{name}.wav", audio)
    before = snapshot(tmp_path / "song")
    separate(tmp_path / "song", "-o", tmp_path, "--names", "original", "--force")
    assert snapshot(tmp_path / "song") == before
    assert sorted(path.name for path in (tmp_path / "song (2)").glob("*.wav")) == ["a.wav", "b.wav"]


def test_files_with_one_name_stay_apart(tmp_path, out):
    files = [wav(tmp_path / name, x) for name, x in zip(["1/mic.wav", "2/MIC.wav"], event(2), strict=True)]
    separate(*files, "-o", out, "--names", "original")
    assert sorted(path.name for path in out.glob("*/*.wav")) == ["MIC (2).wav", "mic.wav"]


def test_sources_that_share_their_mics_keep_their_numbers_and_say_so(tmp_path, out):
    sources = np.linalg.solve([[1, 0.3], [0.3, 1]], mixture())
    take = wav(tmp_path / "take.wav", np.array([[1, 0.95], [1, -0.9]]) @ sources)
    result = run("separate", take, "-o", out, "--no-refine", "--no-report", "--names", "original")
    assert "none can take the name" in result.stderr
    assert sorted(path.name for path in (out / "take").glob("*.wav")) == ["01-Source.wav", "02-Source.wav"]


def test_only_does_the_named_takes_of_a_tree_in_their_usual_folders(tmp_path, out):
    for seed, name in enumerate(["day 1/a", "day 1/b"]):
        wav(tmp_path / "card" / f"{name}.wav", event(3, seed=seed))
    assert (
        "there are day 1/a, day 1/b" in separate(tmp_path / "card", "-o", out, "--only", "b", code=2).stderr
    )
    separate(tmp_path / "card", "-o", out, "--only", "day 1/b")
    assert [path.name for path in (out / "day 1").iterdir()] == ["b"]


def test_a_role_overrules_a_name_and_the_findings_keep_the_true_names(tmp_path, out):
    take = wav(
        tmp_path / "take.wav", close_mics(), names=[f"DI Club {name}" for name in ("Room", "Ann", "Bob")]
    )
    assert "--role takes" in separate(take, "-o", out, "--role", "Room=loud", code=2).stderr
    found = []
    for roles in ([], ["--role", "Room=close", "--role", "Bob=direct"]):
        separate(take, "-o", out, *roles)
        tracks = record_in(out / "take")["diagnostics"]["tracks"]
        found.append(
            [(track["name"][8:], track["role"], track["removed_db"] is not None) for track in tracks]
        )
    assert found == [
        [("Room", "ambient", False), ("Ann", "close", True), ("Bob", "close", True)],
        [("Room", "close", True), ("Ann", "close", True), ("Bob", "direct", False)],
    ]
    assert sorted(tracks[1]["removed_from"]) == ["DI Club Bob", "DI Club Room"]


def test_a_separate_recorders_raw_file_lies_under_its_stem_and_the_app_can_leave_it_unaligned(
    tmp_path, out, app
):
    late = Device(rate=RATE, start=1.5, drift_ppm=200, drops=((8.0, 0.05),))
    first, second = close_mics(2, 16)
    wav(tmp_path / "talk" / "A.wav", first, bits=32)
    raw = read(wav(tmp_path / "talk" / "B.wav", -late.record(second, RATE), bits=32))[0]
    key = app.open(tmp_path / "talk")["talk"]
    app.choose(key, track=1, treatment="leave")
    assert "dropped 50.0 ms" in " ".join(app.write(key)["remarks"])
    assert app.get(f"takes/{key}")["sound"]["state"] == "written"
    stem, items = stems_in(out / "talk")[1], project(out / "talk").findall("TRACK")[3].findall("ITEM")
    assert len(items) == 2
    for item in items:
        start, length, offset, speed = (
            float(item.find(k)[1]) for k in ("POSITION", "LENGTH", "SOFFS", "PLAYRATE")
        )
        steps = np.arange(round(length * RATE))
        heard = np.interp(offset * RATE + speed * steps, range(len(raw)), raw) * int(item.find("VOLPAN")[3])
        assert np.corrcoef(heard, stem[round(start * RATE) :][: len(steps)])[0, 1] > 0.95
    app.post(f"sources/{app.get('takes')['sources'][0]['id']}", grouping="folder", sync="off")
    state = app.get(f"takes/{key}")
    assert (state["status"], "--takes folder --sync off" in state["command"]) == ("changed", True)
