"""`separate` and `apply` as a user meets them: options, messages and exit codes."""

import os
import subprocess
import sys

import numpy as np
import pytest
from recorders import COMMAND, QUICK, RATE, mixture, record_in, run, separate, stems_in, wav

from separator import __version__


def test_help_and_version_load_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert all(command in done.stdout for command in ("separate", "apply", "inspect", "compare", "evaluate"))
    assert not [library for library in ("numpy", "starlette", "uvicorn") if library in done.stderr]
    assert run("--version").stdout == f"separator {__version__}\n"


def with_nan(at):
    audio = mixture()
    audio[1, at] = np.nan
    return audio


@pytest.mark.parametrize(
    ("audio", "flags", "cause"),
    [
        (None, [], "no such file"),
        (mixture(1), [], "two or more microphones"),
        (0 * mixture(), [], "silent"),
        (mixture(frames=20), [], "too short"),
        (with_nan(-1), [], "NaN or infinite samples, as in channel 2 at 2.000 s"),
        (mixture(), ["--sources", 3], "3 sources"),
    ],
    ids=["missing", "mono", "silent", "short", "nan", "sources"],
)
def test_bad_input_gets_its_file_and_cause_and_leaves_no_stems(tmp_path, audio, flags, cause):
    if audio is not None:
        wav(tmp_path / "bad.wav", audio, bits=32)
    result = separate(tmp_path / "bad.wav", "-o", tmp_path / "out", *flags, code=1)
    assert result.stderr.startswith(f"error: {tmp_path / 'bad.wav'}: ")
    assert cause in result.stderr
    assert not list((tmp_path / "out").glob("*"))


def test_an_output_folder_that_cannot_be_made_is_named(tmp_path):
    take = wav(tmp_path / "take.wav", mixture())
    for out in (take, take / "stems"):
        assert f"{out}: cannot write" in separate(take, "-o", out, code=1).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--method", "magic"],
        ["--sources", 0],
        ["--jobs", 0],
        ["--strength", 3],
        ["--method", "room", "--contrast", "gauss"],
        ["--no-refine", "--group", "1,2"],
        ["--group", "1,2", "--group", "2"],
        ["--channels", "0,1"],
        ["--channels", "1-3"],
        ["--channels", "Tuba"],
        ["--channels", "rack"],
        ["--strength", "much"],
        ["--strength", "1=3"],
        ["--strength", "Tuba=1"],
        ["--leave", "Tuba"],
        ["--leave", "1", "--clean", "1"],
        ["--leave", "1", "--strength", "1=0.5"],
        ["--leave", "1", "--method", "room"],
        ["--clean", "1", "--no-refine"],
        ["--strength", 0.5, "--method", "fastica"],
        ["--channels", ""],
    ],
    ids=str,
)
def test_wrong_usage_exits_with_2_and_writes_nothing(tmp_path, flags):
    result = run("separate", wav(tmp_path / "take.wav", mixture()), "-o", tmp_path / "out", *flags)
    assert result.exit_code == 2
    assert result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["separate", "take.wav", "-o", ""],
        ["separate", "take.wav", "--out="],
        ["separate", ""],
        ["separate", "take.wav", "--scheduler", ""],
        ["apply", "", "take.wav"],
        ["inspect", ""],
        ["compare", "-o", ""],
        ["evaluate", "", "take.wav"],
    ],
    ids=" ".join,
)
def test_an_empty_name_is_refused_and_not_taken_for_the_current_folder(tmp_path, monkeypatch, arguments):
    take = wav(tmp_path / "take.wav", mixture())
    monkeypatch.chdir(tmp_path)
    result = run(*arguments)
    assert result.exit_code == 2
    assert "is empty" in result.stderr
    assert list(tmp_path.iterdir()) == [take]


@pytest.mark.parametrize("flags", [["--jobs", 2], ["--takes", "file"], ["--scheduler", ""]], ids=str)
def test_a_pipe_refuses_options_that_are_for_files(tmp_path, flags):
    separate(wav(tmp_path / "check.wav", mixture()), "-o", tmp_path)
    result = run("apply", tmp_path / "check", "-", *flags)
    assert result.exit_code == 2
    assert "no other path or option" in result.stderr


@pytest.mark.parametrize("channels", ["1,3-4", "vocal, 3, Keys", "Voc,Bass,4"])
def test_channels_are_chosen_by_number_or_name(tmp_path, channels):
    take = wav(tmp_path / "take.wav", mixture(4), names=["Vocal", "Talkback", "Bass", "Keys"])
    result = separate(take, "-o", tmp_path / "out", "--channels", channels)
    assert record_in(tmp_path / "out" / "take")["options"]["channels"] == [0, 2, 3]
    assert len(stems_in(tmp_path / "out" / "take")) == 3
    assert "Left out Talkback" in result.stdout


def test_every_option_reaches_the_fit(tmp_path):
    take = wav(tmp_path / "take.wav", mixture(3), names=["Kick", "Snare", "Bass"])
    flags = ["--group", "Kick,2", "--strength", 0.5, "--max-latency", 30, "--seed", 7, "--no-denoise"]
    assert run("separate", take, "-o", tmp_path / "out", "--no-report", *flags).exit_code == 0
    asked = {"groups": [[0, 1]], "strength": 0.5, "max_latency": 30, "seed": 7, "denoise": False}
    assert asked.items() <= record_in(tmp_path / "out" / "take")["options"].items()


def test_a_recorders_mix_safety_copy_and_dead_input_give_no_stems(tmp_path):
    mics = mixture(3, 4 * RATE)  # on the 16-bit grid, which the quieter copy is not
    parts = {"BU": mics[0] / 4, "Tr1": mics[0], "Tr2": mics[1], "Tr3": mics[2], "Tr4": 0 * mics[0]}
    for part, audio in (parts | {"TrLR": np.array([[0.5, 0.4, 0.1], [0.1, 0.4, 0.5]]) @ mics}).items():
        wav(tmp_path / "ZOOM0001" / f"ZOOM0001_{part}.WAV", audio, bits=24)
    separate(tmp_path / "ZOOM0001", "-o", tmp_path / "out")
    record = record_in(tmp_path / "out" / "ZOOM0001")
    assert [stem["name"] for stem in record["stems"]] == [f"ZOOM0001_Tr{n}" for n in (1, 2, 3)]
    statuses = [channel["status"] for channel in record["diagnostics"]["channels"]]
    assert statuses == ["copy", "live", "live", "live", "dead", "mix", "mix"]


def test_a_model_for_other_channels_or_a_damaged_one_is_refused(tmp_path):
    separate(wav(tmp_path / "check.wav", mixture(2)), "-o", tmp_path / "out")
    model = tmp_path / "out" / "check" / "model.npz"
    result = run(
        "apply", model, wav(tmp_path / "night.wav", mixture(3)), "-o", tmp_path / "out", "--no-report"
    )
    assert result.exit_code == 1
    assert "night.wav: " in result.stderr
    assert "channels" in result.stderr
    model.write_bytes(model.read_bytes()[:100])
    result = run("apply", model, tmp_path / "check.wav", "-o", tmp_path / "other")
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: {model}: ")


def test_names_reach_any_console_as_text(tmp_path):
    take = wav(tmp_path / "歌 [red].wav", mixture(), names=["\x1b[2J", "b"])
    done = subprocess.run(
        [*COMMAND, "separate", take, "--dry-run", *QUICK],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 0
    assert b"\\u6b4c [red]" in done.stdout
    assert b"\x1b" not in done.stdout


def test_compiling_is_announced_on_the_first_run_only(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from separator.cli import app, main\n"
        "from separator.dsp.kernel import kernel\n"
        "def double(x):\n    return 2 * x\n"
        "double.__module__ = 'separator.cli'\n"
        "app.command('double')(lambda: print(kernel(double)(1), kernel(double)(1.5)))\n"
        "main()\n"
    )
    command = [sys.executable, tmp_path / "kernels.py", "double"]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")
