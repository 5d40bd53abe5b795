"""``--scheduler`` against a real Dask cluster on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from recorders import COMMAND, QUICK, mixture, separate, snapshot, wav

from separator.errors import Cancelled, SeparatorError
from separator.service.events import Progress
from separator.service.run import Request, Run

# What a worker runs first: to open the take "fatal" kills it, and "endless" reports progress for ever.
PRELOAD = """
import os, time
from separator.service import job
def rigged(work, folder, progress, separate=job._separate):
    if work.take.name == "fatal":
        os._exit(9)
    while work.take.name == "endless":
        progress(0.5)
        time.sleep(0.01)
    return separate(work, folder, progress)
job._separate = rigged
"""


@contextmanager
def running_cluster(tmp_path, workers, *flags):
    """The address of a scheduler, its process, and those of its workers."""
    processes = []
    (tmp_path / "rigged.py").write_text(PRELOAD)

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
        processes.append(psutil.Popen(command, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start(
                "worker", *flags, "--preload", tmp_path / "rigged.py", "--local-directory", tmp_path / "dask"
            )
        while not (tmp_path / "scheduler.json").exists() or not (tmp_path / "scheduler.json").stat().st_size:
            assert processes[0].poll() is None
            time.sleep(0.05)
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        with pytest.importorskip("distributed").Client(address) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, processes[0], processes[1:]
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    member.kill()
            process.wait()


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path, 2, "--nthreads", "1", "--no-nanny") as started:
        yield started


def test_a_cluster_that_loses_a_worker_gives_the_bytes_of_a_local_run(tmp_path, cluster):
    address, _, workers = cluster
    for number in range(30):
        wav(tmp_path / "card" / f"take{number}.wav", mixture(seed=number))
    wav(tmp_path / "card" / "take30.wav", mixture() * float("nan"), bits=32)
    command = [*COMMAND, "separate", "card", "-o", "far", "--scheduler", address, *QUICK]
    process = subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    while len(list(tmp_path.glob("far/take*"))) < 3:
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)
    workers[0].kill()
    assert len(list(tmp_path.glob("far/take*"))) < 30
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout.splitlines()[-1]) == (1, "31 takes: 30 done, 1 failed")
    assert "take30.wav: holds NaN" in stderr
    separate(tmp_path / "card", "-o", tmp_path / "near", code=1)
    assert snapshot(tmp_path / "far") == snapshot(tmp_path / "near")


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_take_that_kills_its_workers_fails_alone(tmp_path, threads):
    wav(tmp_path / "card" / "fatal.wav", mixture(frames=60_000))  # the longest, so the others queue behind it
    for number in range(3):
        wav(tmp_path / "card" / f"take{number}.wav", mixture(seed=number))
    with running_cluster(tmp_path, 1, "--nthreads", threads) as (address, _, _):
        result = separate(tmp_path / "card", "-o", tmp_path / "out", "--scheduler", address, "-j", 2, code=1)
    assert result.stdout.splitlines()[-1] == "4 takes: 3 done, 1 failed"
    assert "fatal.wav: every worker that tried it died" in result.stderr
    assert "--jobs has no effect" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["take0", "take1", "take2"]


def test_a_take_on_a_cluster_reports_progress_and_stops_when_cancelled_or_cut_off(tmp_path, cluster):
    address, scheduler, _ = cluster
    take = wav(tmp_path / "endless.wav", mixture())
    request = Request(paths=[take], out=tmp_path / "out", scheduler=address)
    run = Run(request, lambda event: isinstance(event, Progress) and run.cancel())
    with pytest.raises(Cancelled):
        run.execute()
    assert snapshot(tmp_path / "out") == {}
    with pytest.raises(SeparatorError, match=r"scheduler at .* was lost"):
        Run(request, lambda event: isinstance(event, Progress) and scheduler.kill()).execute()


def test_an_address_that_is_none_is_wrong_usage(tmp_path):
    take = wav(tmp_path / "take.wav", mixture())
    assert (
        "not a scheduler's address"
        in separate(take, "-o", tmp_path, "--scheduler", "ftp://127.0.0.1:1", code=2).stderr
    )
