"""Runs of many takes, runs that are repeated or stopped, and the user's files among ours."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from recorders import COMMAND, NOON, QUICK, mixture, record_in, separate, snapshot, stems_in, wav

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Fifty takes with one broken, and what an uninterrupted run makes of them."""
    root = tmp_path_factory.mktemp("session")
    for number in range(50):
        wav(root / "card" / f"take{number}.wav", mixture(seed=number))
    (root / "card" / "take20.wav").write_bytes(b"not audio at all")
    out = tmp_path_factory.mktemp("whole") / "out"  # as far from the card as a test's own, for the projects
    result = separate(root / "card", "-o", out, "--jobs", 2, code=1)
    assert "take20.wav: is not audio" in result.stderr
    assert "50 takes: 49 done, 1 failed" in result.stdout
    return root / "card", snapshot(out)


def midway(card, out):
    """A run that has finished a few takes."""
    command = [*COMMAND, "separate", card, "-o", out, "--jobs", "2", *QUICK]
    process = psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while len(list(out.glob("take*"))) < 3:
        assert process.poll() is None
        time.sleep(0.002)
    return process


def assert_whole(out, expected):
    for folder in out.glob("take*"):
        names = {name for name in expected if name.startswith(f"{folder.name}/")}
        assert {f"{folder.name}/{name}": data for name, data in snapshot(folder).items()} == {
            n: expected[n] for n in names
        }


def test_a_killed_run_is_finished_by_the_next_with_the_same_bytes(session, out):
    card, expected = session
    process = midway(card, out)
    process.kill()
    process.communicate()  # returns once the workers, which share its pipes, are gone too
    assert len(list(out.glob("take*"))) < 49
    assert_whole(out, expected)
    assert "skipped as unchanged" in separate(card, "-o", out, code=1).stdout
    assert snapshot(out) == expected


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_leaves_only_whole_takes(session, out, name):
    card, expected = session
    process = midway(card, out)
    os.killpg(process.pid, signal.Signals[name])
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + signal.Signals[name]
    assert all(path.name.startswith("take") for path in out.iterdir())
    assert_whole(out, expected)


def test_a_dead_worker_fails_one_take_and_no_other(session, out):
    card, expected = session
    process = midway(card, out)
    next(child for child in process.children() if "spawn_main" in " ".join(child.cmdline())).kill()
    stdout, stderr = process.communicate()
    assert process.returncode == 1
    assert "its worker died" in stderr
    assert "48 done, 2 failed" in stdout
    assert all(path.name.startswith("take") for path in out.iterdir())
    assert_whole(out, expected)


@posix_only
@pytest.mark.parametrize("stem_format", ["float", "flac"])
def test_a_write_that_fails_keeps_the_earlier_stems(take, out, stem_format):
    import resource

    separate(take, "-o", out)
    before = snapshot(out)
    done = subprocess.run(
        [*COMMAND, "separate", take, "-o", out, "--seed", "1", "--format", stem_format, *QUICK],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert done.returncode == 1
    assert f"cannot write {out / 'take'}" in done.stderr
    assert "Traceback" not in done.stderr
    assert snapshot(out) == before


def test_a_take_is_redone_only_when_something_has_changed(take, out):
    def redone(*flags):
        return "skipped" not in separate(take, "-o", out, *flags).stdout

    assert redone()
    assert not redone("--jobs", 1)
    assert redone("--force")
    (out / "take" / "01-Track 1.wav").unlink()
    assert redone()
    wav(take, mixture(), at=NOON)
    assert redone()
    assert redone("--seed", 1)
    assert redone("--seed", 1, "--format", "flac")
    assert not redone("--seed", 1, "--format", "flac")
    assert [path.name for path in out.iterdir()] == ["take"]
    assert not list(out.rglob("*.wav"))


def test_a_stem_that_the_user_changed_is_replaced_only_by_force(take, out):
    separate(take, "-o", out)
    stem = out / "take" / "01-Track 1.wav"
    original, times = stem.read_bytes(), stem.stat()
    stem.write_bytes(original[:-4] + bytes(4))
    os.utime(stem, ns=(times.st_atime_ns, times.st_mtime_ns))
    before = snapshot(out)
    separate(take, "-o", out)
    assert f"{stem} was changed" in separate(take, "-o", out, "--seed", 1, code=1).stderr
    assert snapshot(out) == before
    separate(take, "-o", out, "--force")
    assert stem.read_bytes() == original


@pytest.mark.parametrize("flags", [["--seed", 1], ["--force"]])
def test_the_users_own_files_in_a_takes_folder_are_kept(take, out, flags):
    separate(take, "-o", out, "--keep-bleed")
    theirs = ["notes.txt", "mix.wav", "bleed/mine.wav", "edits/01-Track 1.wav"]
    for name in theirs:
        (out / "take" / name).parent.mkdir(exist_ok=True)
        (out / "take" / name).write_text(name)
    separate(take, "-o", out, *flags)
    assert [(out / "take" / name).read_text() for name in theirs] == theirs
    assert [path.name for path in (out / "take" / "bleed").iterdir()] == ["mine.wav"]


def test_a_file_of_the_users_is_not_written_over(take, out):
    separate(take, "-o", out)
    (out / "take" / "01-Track 1.flac").write_text("mine")
    before = snapshot(out)
    assert "is in the way" in separate(take, "-o", out, "--format", "flac", code=1).stderr
    assert snapshot(out) == before


DIES_AT_STEP = """
import os, pathlib, sys
from separator.cli import main
steps = int(sys.argv.pop(1))
def fatal(real):
    def step(path, *arguments):
        global steps
        steps -= path.suffix != ".part"
        return os._exit(9) if steps < 0 else real(path, *arguments)
    return step
pathlib.Path.rename, pathlib.Path.unlink = fatal(pathlib.Path.rename), fatal(pathlib.Path.unlink)
main()
"""


@pytest.mark.parametrize("step", [0, 1, 3, 6])
def test_death_while_replacing_a_take_loses_nothing(take, out, step):
    separate(take, "-o", out)
    (out / "take" / "notes.txt").write_text("mine")
    before = snapshot(out)
    command = [sys.executable, "-c", DIES_AT_STEP, str(step), "separate", take, "-o", out, "--force", *QUICK]
    assert subprocess.run(command).returncode == 9
    assert "skipped" in separate(take, "-o", out).stdout
    assert snapshot(out) == before


def test_recordings_are_never_replaced_even_by_force(tmp_path):
    for number, channel in enumerate(mixture(), 1):
        wav(tmp_path / "Song" / f"0{number}-Mic.wav", channel)
    before = snapshot(tmp_path / "Song")
    separate(tmp_path / "Song", "-o", tmp_path, "--force")
    assert snapshot(tmp_path / "Song") == before
    assert len(stems_in(tmp_path / "Song (2)")) == 2


def test_recordings_are_known_under_any_spelling_of_their_folder(tmp_path, monkeypatch):
    """Where case is ignored, Music and music are one folder, and resolving either does not tell."""
    for number, channel in enumerate(mixture(), 1):
        wav(tmp_path / "Music" / "Gig" / f"0{number}-Mic.wav", channel)
    if not (tmp_path / "music").exists():
        (tmp_path / "music").symlink_to("Music")
        monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.fspath(path))
    before = snapshot(tmp_path / "Music" / "Gig")
    separate(tmp_path / "Music" / "Gig", "-o", tmp_path / "music", "--force")
    assert snapshot(tmp_path / "Music" / "Gig") == before
    assert len(stems_in(tmp_path / "Music" / "Gig (2)")) == 2


def test_force_replaces_no_audio_in_a_folder_that_was_never_a_takes(take, out):
    wav(out / "take" / "01-Track 1.wav", mixture(seed=5))
    before = snapshot(out)
    assert "may be a recording" in separate(take, "-o", out, "--force", code=1).stderr
    assert snapshot(out) == before


def test_a_file_of_the_users_with_the_name_of_a_new_folder_is_not_lost(take, out):
    separate(take, "-o", out)
    (out / "take" / "bleed").write_text("mine")
    assert "bleed is in the way" in separate(take, "-o", out, "--keep-bleed", code=1).stderr
    assert (out / "take" / "bleed").read_text() == "mine"


def test_earlier_output_inside_the_input_is_passed_over(take):
    for _ in range(2):
        result = separate(take.parent, "-o", take.parent / "stems")
    assert result.stdout.startswith("take: unchanged")
    assert separate(*take.parent.iterdir(), "-o", take.parent / "stems").stdout == result.stdout


def test_takes_of_one_name_never_share_a_folder(tmp_path, out):
    names = ["a/take.wav", "a/more.wav", "b/TAKE.wav", "b/take..wav", "b/con.wav", "b/index.html.wav"]
    paths = [wav(tmp_path / name, mixture(3, seed=seed)) for seed, name in enumerate(names)]
    separate(*paths, "-o", out)
    folders = {path.name: record_in(path)["inputs"] for path in out.iterdir()}
    assert folders == {
        "take": ["take.wav"],
        "more": ["more.wav"],
        "TAKE (2)": ["TAKE.wav"],
        "take (3)": ["take..wav"],
        "_con": ["con.wav"],
        "_index.html": ["index.html.wav"],
    }
    assert "6 skipped" in separate(*paths, "-o", out).stdout


def test_the_next_card_does_not_replace_the_last_ones_take(tmp_path, out):
    separate(wav(tmp_path / "card" / "ZOOM0001.WAV", mixture(seed=1), at=NOON), "-o", out)
    first = snapshot(out / "ZOOM0001")
    separate(wav(tmp_path / "card" / "ZOOM0001.WAV", mixture(seed=2), at=NOON + 99), "-o", out, "--force")
    separate(wav(tmp_path / "other" / "ZOOM0001.WAV", mixture(seed=3), at=NOON), "-o", out)
    assert snapshot(out / "ZOOM0001") == first
    assert sorted(path.name for path in out.iterdir()) == ["ZOOM0001", "ZOOM0001 (2)", "ZOOM0001 (3)"]
    (tmp_path / "other").rename(tmp_path / "moved")
    assert "unchanged" in separate(tmp_path / "moved", "-o", out).stdout


def test_a_tree_keeps_its_folders_and_no_take_lies_inside_another(tmp_path, out):
    wav(tmp_path / "in" / "Day 1" / "Song" / "extra" / "jam.wav", mixture())
    for name, channel in zip("ab", mixture(), strict=True):
        wav(tmp_path / "in" / "Day 1" / "Song" / f"{name}.wav", channel)
    separate(tmp_path / "in", "-o", out, "--jobs", 1)
    found = sorted(path.parent.relative_to(out).as_posix() for path in out.rglob("report.json"))
    assert found == ["Day 1/Song/Song", "Day 1/Song/extra/jam"]
