"""``--scheduler`` against a real Dask cluster on loopback."""

import json
import subprocess
import sys
import time

import pytest
from recorders import COMMAND, QUICK, mixture, separate, snapshot, wav


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler, and the processes of its two workers."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / "dask")
        while not (tmp_path / "scheduler.json").exists() or not (tmp_path / "scheduler.json").stat().st_size:
            assert processes[0].poll() is None
            time.sleep(0.05)
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        with pytest.importorskip("distributed").Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_bytes_of_a_local_run(tmp_path, cluster):
    address, workers = cluster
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


def test_an_address_that_is_none_is_wrong_usage(tmp_path):
    take = wav(tmp_path / "take.wav", mixture())
    assert (
        "not a scheduler's address"
        in separate(take, "-o", tmp_path, "--scheduler", "ftp://127.0.0.1:1", code=2).stderr
    )
