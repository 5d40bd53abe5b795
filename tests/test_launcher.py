"""``run.py``, which sets up its own environment."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

THIS = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.mark.parametrize(
    ("settings", "stale"),
    [
        (None, False),
        (f"home = /usr/bin\nversion = {THIS}.0\n", False),
        (f"home = /usr/bin\nversion_info = {THIS}\n", False),
        (f"home = /opt/python{THIS}\nversion = 3.11.2\n", True),
        (f"version = {THIS}1.0\n", True),
    ],
)
def test_only_an_environment_of_another_python_is_replaced(tmp_path, settings, stale):
    launcher = shutil.copy(Path(__file__).parents[1] / "run.py", tmp_path)
    if settings:
        (tmp_path / ".venv").mkdir()
        (tmp_path / ".venv/pyvenv.cfg").write_text(settings)
    assert runpy.run_path(launcher)["is_stale"]() is stale
