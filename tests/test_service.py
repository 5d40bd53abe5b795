"""The service as a front end calls it: from any thread, with progress and cancellation, beside other runs."""

import errno
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest
from recorders import COMMAND, QUICK, mixture, record_in, separate, snapshot, stems_in, wav

from separator import Options
from separator.errors import Cancelled
from separator.service.events import Ended, Notice, Planned, Progress
from separator.service.pool import WorkerDied, process_map
from separator.service.publishing import extended_length
from separator.service.run import Request, Run
from separator.service.settings import FitRequest, Output


def card(folder, takes, first_seed=0):
    for number in range(takes):
        wav(folder / f"take{number}.wav", mixture(seed=first_seed + number))
    return folder


def quick(path, out, **more):
    recipe = FitRequest(Options(refine=False))
    return Request(paths=[path], out=out, recipe=recipe, output=Output(report=False), **more)


@pytest.fixture
def thread():
    with ThreadPoolExecutor(2) as threads:
        yield threads


@pytest.mark.parametrize("takes", [1, 3])
def test_a_run_on_another_thread_reports_progress_and_gives_the_commands_bytes(tmp_path, thread, takes):
    events, path = [], card(tmp_path / "card", takes)
    results = thread.submit(Run(quick(path, tmp_path / "out"), events.append).execute).result()
    assert [outcome.status for outcome in results.outcomes] == ["done"] * takes
    assert isinstance(events[0], Planned)
    assert sum(isinstance(event, Ended) for event in events) == takes
    progress = [event for event in events if isinstance(event, Progress)]
    overall = [event.overall for event in progress]
    assert overall == sorted(overall)
    assert overall[-1] == pytest.approx(1)
    assert {event.take for event in progress if 0 < event.done < 1} == {f"take{n}" for n in range(takes)}
    separate(path, "-o", tmp_path / "command")
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "command")


def test_a_take_that_is_cancelled_midway_leaves_no_trace(tmp_path, thread):
    reached, cancelled = threading.Event(), threading.Event()

    def listen(event):
        if isinstance(event, Progress):
            reached.set()
            cancelled.wait()

    run = Run(quick(card(tmp_path / "card", 1), tmp_path / "out"), listen)
    running = thread.submit(run.execute)
    assert reached.wait(60)
    run.cancel()
    cancelled.set()
    assert isinstance(running.exception(), Cancelled)
    assert snapshot(tmp_path / "out") == {}


def test_a_cancelled_batch_keeps_its_finished_takes_and_nothing_else(tmp_path, thread):
    request = quick(card(tmp_path / "card", 8), tmp_path / "out", workers=1)
    run = Run(request, lambda event: isinstance(event, Ended) and run.cancel())
    assert isinstance(thread.submit(run.execute).exception(), Cancelled)
    kept = [path.name for path in (tmp_path / "out").iterdir()]
    assert 1 <= len(kept) < 8
    outcomes = Run(request).execute().outcomes
    assert sorted(kept) == [outcome.name for outcome in outcomes if outcome.status == "unchanged"]


@pytest.mark.parametrize(("seed", "expected"), [(0, ("take0", "unchanged")), (1, ("take0 (2)", "done"))])
def test_a_second_run_waits_for_a_folder_and_then_looks_whose_it_is(tmp_path, thread, seed, expected):
    out, started, waiting = tmp_path / "out", threading.Event(), threading.Event()

    def hold_up(event):
        if isinstance(event, Progress):
            started.set()
            assert waiting.wait(60)

    first = thread.submit(Run(quick(card(tmp_path / "a", 1), out), hold_up).execute)
    assert started.wait(60)
    path = tmp_path / "a" if seed == 0 else card(tmp_path / "b", 1, seed)
    (second,) = Run(quick(path, out), lambda e: isinstance(e, Notice) and waiting.set()).execute().outcomes
    assert [outcome.status for outcome in first.result().outcomes] == ["done"]
    assert (second.name, second.status) == expected
    assert {path.name for path in out.iterdir()} == {"take0", second.name}
    assert record_in(out / second.name)["name"] == second.name


def test_commands_that_run_at_once_into_one_folder_lose_no_take(tmp_path):
    cards = [card(tmp_path / "a", 6), card(tmp_path / "b", 6, 6), tmp_path / "a"]
    command = [*COMMAND, "separate", "-o", tmp_path / "out", "--jobs", "1", *QUICK]
    processes = [subprocess.Popen([*command, path], stdout=subprocess.DEVNULL) for path in cards]
    assert [process.wait() for process in processes] == [0, 0, 0]
    found = [stems_in(folder).tobytes() for folder in (tmp_path / "out").iterdir()]
    assert len(found) == len(set(found)) == 12


def test_without_locks_a_take_fails_before_it_replaces_anothers_stems(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    def intrude(event):
        if isinstance(event, Progress) and event.done == 1 and not theirs:
            theirs.update(snapshot((tmp_path / "other" / "take0").rename(out / "take0")))

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    out, theirs = tmp_path / "out", {}
    separate(card(tmp_path / "b", 1, 1), "-o", tmp_path / "other")
    (outcome,) = Run(quick(card(tmp_path / "a", 1), out), intrude).execute().outcomes
    assert "taken over by another run" in outcome.error
    assert snapshot(out / "take0") == theirs


def test_work_in_progress_adds_little_to_the_length_of_a_path(tmp_path, monkeypatch):
    out, lengths, rename = tmp_path / "out", [], Path.rename

    def measured(path, target):
        lengths.extend(len(str(end)) for end in (path, target))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", measured)
    take = wav(tmp_path / "Tuesday's late session.wav", mixture(), names=["a" * 100, "b"])
    for _ in range(2):
        separate(take, "-o", out, "--keep-bleed", "--force")
    assert max(lengths) <= max(len(str(path)) for path in out.rglob("*"))


@pytest.mark.parametrize(
    ("path", "extended"),
    [
        ("C:/Music/../stems", r"\\?\C:\stems"),
        (r"\\server\share\stems", r"\\?\UNC\server\share\stems"),
        (r"\\?\C:\stems", r"\\?\C:\stems"),
    ],
)
def test_windows_paths_are_spelled_so_that_they_may_pass_260_characters(path, extended):
    assert extended_length(path) == extended


def test_a_map_over_processes_keeps_its_order_and_passes_on_faults():
    assert list(process_map(abs, range(0, -9, -1))) == list(range(9))
    with pytest.raises(ValueError, match="invalid literal"):
        list(process_map(int, ["x"]))
    with pytest.raises(WorkerDied):
        list(process_map(os._exit, [1]))
