"""Every example in the docstrings and in the manual runs.

A page's blocks run in order, in a folder with the fixtures and the files of `stand_ins`. A block that needs
anything else opens with ```sh no-run or ```python no-run.
"""

import doctest
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import soundfile as sf

import separator

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "audio_fixtures" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These install, or serve until they are stopped. `.ci/run` and test_cluster.py run their like.
LEFT_OUT = re.compile(r"^(pip |python run\.py |python benchmarks/|dask |separator app)|--scheduler")
# The command under test. A comparison gets the fewest trials, since the full ones take minutes.
SHELL = """
separator() { if [[ $1 == compare ]]; then set -- "$@" --trials 2; fi; "$PYTHON" -m separator "$@"; }
set -o pipefail
"""


def modules_with_examples():
    names = (module.name for module in pkgutil.walk_packages(separator.__path__, "separator."))
    return [name for name in names if b">>>" in Path(find_spec(name).origin).read_bytes()]


@pytest.mark.parametrize("name", modules_with_examples())
def test_a_modules_docstrings_show_what_their_examples_give(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert attempted
    assert not failed


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """The fixtures, and a recording and its model under the names that the manual gives to a user's."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "audio_fixtures", folder / "audio_fixtures")
    audio, rate = sf.read(ROOT / "audio_fixtures" / "recordings" / "matrix.wav")
    (folder / "show").mkdir()
    for name in ("soundcheck.wav", "take.wav", "show/night.wav"):
        sf.write(folder / name, audio, rate)
    separator.save_model(separator.fit(audio.T, rate), folder / "model.npz")
    return folder


def run_shell(block):
    for line in block.replace("\\\n", "").splitlines():
        if not line.strip() or LEFT_OUT.search(line):
            continue
        for program in {"bash", *re.findall(r"\b(?:sox|ffmpeg)\b", line)}:
            if not shutil.which(program):
                pytest.skip(f"needs {program}")
        Path("stems.wav").unlink(missing_ok=True)  # ffmpeg would ask before it replaced the last line's
        done = subprocess.run(
            ["bash", "-c", SHELL + line],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"PYTHON": sys.executable},
        )
        assert done.returncode == 0, f"{line}\n{done.stderr.decode(errors='replace')}"


@pytest.mark.parametrize(
    "page",
    [page for page in MANUAL if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_a_pages_examples_run(page, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    text, names = page.read_text(encoding="utf-8"), {}
    if "take.m4a" in text and shutil.which("ffmpeg"):
        run_shell("ffmpeg -i take.wav -ac 2 take.m4a && rm take.wav")
    for language, block in BLOCK.findall(text):
        if language == "sh":
            run_shell(block)
        else:
            exec(compile(block, str(page), "exec"), names)
