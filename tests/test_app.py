"""The app's server, as its page uses it."""

import base64
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
import psutil
import pytest
from apps import NAMES, eventually, serving, session
from players import close_mics
from recorders import RATE, mixture, record_in, run, saved, snapshot, stems_in, wav

from separator import pipeline
from separator.evaluation.material import built_in
from separator.evaluation.metrics import evaluate
from separator.evaluation.scenes import close_mic_scene
from separator.evaluation.synthesis import talkers
from separator.pipeline import fit_recording
from separator.service.publishing import locked
from separator.service.workspace.library import Library

STORED = Path(__file__).parent / "stored" / "v1"
SAMPLES = 6 * RATE


@pytest.fixture
def song(tmp_path):
    return session(tmp_path / "card" / "song")


def test_a_take_is_seen_and_heard_before_anything_is_written_and_then_written_as_it_was_heard(app, song, out):
    before = snapshot(song.parents[1])
    take = app.open(song)["song"]
    app.post("survey")
    (listed,) = app.wait("takes", lambda state: app.post("survey") or state["takes"][0]["examined"])["takes"]
    roles = [(track["name"], track["role"]) for track in listed["tracks"]]
    assert roles == [("Ann", "close"), ("Bob", "close"), ("Room", "ambient")]
    whole, late = app.hear(take, SAMPLES), app.hear(take, SAMPLES, start=3 * RATE + 17)
    assert np.array_equal(app.hear(take, SAMPLES, "mics"), close_mics())
    assert snapshot(song.parents[1]) == before

    assert app.write(take)["sound"]["state"] == "written"
    stems = stems_in(out / "song")
    assert np.abs(stems - close_mics()).max() > 1e-3
    np.testing.assert_allclose(whole, stems, atol=1e-6)
    np.testing.assert_allclose(late, stems[:, 3 * RATE + 17 :], atol=1e-6)
    assert np.array_equal(app.hear(take, SAMPLES), stems)
    drawing = app.wait(f"sounds/{take}/waves?start=0&stop={SAMPLES}&columns=6", lambda d: d["complete"])
    peaks = np.abs([close_mics()[0], stems[0]]).reshape(2, 6, -1).max(axis=2)
    heights = [list(base64.b64decode(side)) for side in drawing["waves"][0]]
    np.testing.assert_allclose(heights, 255 * (peaks / peaks.max()) ** 0.7, atol=0.6)


def test_choices_are_heard_at_once_and_written_as_the_command_that_is_shown_writes_them(app, tmp_path, out):
    card = tmp_path / "Jo's $HOME; card"
    session(card / "-song 1")
    wav(card / "other.wav", mixture())
    take = app.open(card)["-song 1"]
    app.settled(take)
    assert app.choose(take, track=0, treatment="leave")["sound"]["state"] == "near"
    assert np.array_equal(app.hear(take, RATE)[0], close_mics()[0, :RATE])
    for edit in ({"track": 1, "strength": 1.5}, {"track": 2, "role": "close"}, {"names": "original"}):
        app.choose(take, **edit)
    app.settled(take)
    heard, state = app.hear(take, SAMPLES), app.write(take)
    assert (state["edited"], [track["role"] for track in state["tracks"]]) == (False, ["close"] * 3)
    np.testing.assert_allclose(heard, stems_in(out / "-song 1"), atol=1e-6)

    written, (_, *command) = snapshot(out / "-song 1"), shlex.split(state["command"])
    assert "skipped" in run(*command).stdout
    shutil.rmtree(out)
    assert run(*command).exit_code == 0
    assert snapshot(out / "-song 1") == written
    assert not (out / "other").exists()


@pytest.mark.parametrize("altered", [False, True])
def test_writing_uses_the_fit_that_was_heard_unless_a_file_has_changed(song, out, monkeypatch, altered):
    library, fits = Library(out, lambda _: None), []
    library.open([song])
    (take,) = library.entries
    eventually(lambda: library.audition(take).found)
    if altered:  # by a program that keeps the file's size and its time of modification
        path = next(song.glob("*Ann*"))
        before, data = path.stat(), path.read_bytes()
        path.write_bytes(data[:-4] + bytes(4))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    monkeypatch.setattr(pipeline, "fit_recording", lambda *given: fits.append(1) or fit_recording(*given))
    library.run([take])
    eventually(lambda: not library.queue.tasks)
    library.close()
    assert (library.entry(take).error, len(fits)) == (None, altered)
    written = snapshot(out / "song")
    shutil.rmtree(out)
    run("separate", song, "-o", out)
    assert snapshot(out / "song") == written


def test_a_new_server_has_what_was_open_and_chosen_and_a_later_command_supersedes_that(app, song, out):
    take = app.open(song)["song"]
    app.choose(take, track=1, strength=0.5)
    with serving("--no-browser", "-o", out) as again:
        assert again.get(f"takes/{take}")["tracks"][1]["strength"] == 0.5
    run("separate", song, "-o", out, "--leave", "Ann", "--format", "flac", "--no-report")
    app.post("refresh")
    state = app.settled(take)
    assert [track["treatment"] for track in state["tracks"]] == ["leave", "auto", "auto"]
    assert (state["output"]["format"], state["sound"]["state"]) == ("flac", "written")


def test_a_folder_that_a_command_fills_with_another_recording_is_not_taken_for_this_ones(
    app, take, out, tmp_path
):
    app.open(take)
    run("separate", wav(tmp_path / "other" / "take.wav", mixture(seed=1)), "-o", out, "--no-report")
    app.post("refresh")
    takes = [(take["name"], take["status"], take["runnable"]) for take in app.get("takes")["takes"]]
    assert takes == [("take", "done", False), ("take (2)", "new", True)]


def test_results_of_the_first_release_play_alone_and_then_against_their_recording(app, out, tmp_path):
    shutil.copytree(STORED / "output", out)
    app.post("refresh")
    take = app.ids()["input"]
    sound = app.settled(take)["sound"]
    assert not sound["comparable"]
    assert np.array_equal(app.hear(take, sound["samples"]), stems_in(out / "input", "*.flac"))
    assert app.open(shutil.copy(STORED / "input.flac", tmp_path)) == {"input": take}
    sound = app.settled(take)["sound"]
    assert (sound["comparable"], sound["state"]) == (True, "written")


def test_files_can_be_grouped_by_hand_and_by_rule(app, song):
    def takes():
        return sorted(take["files"] for take in app.get("takes")["takes"])

    wav(song / "Zoe.wav", close_mics(4)[3])
    take = app.open(song)["song"]
    app.post("regroup", files=[[take, 0], [take, 2]])
    assert takes() == [["Ann.wav", "Room.wav"], ["Bob.wav", "Zoe.wav"]]
    assert len(app.ids()) == 2
    app.post(f"sources/{app.get('takes')['sources'][0]['id']}", grouping="file")
    assert takes() == [[f"{name}.wav"] for name in (*NAMES, "Zoe")]


def test_a_cancelled_run_leaves_nothing_and_a_failed_one_says_why(app, tmp_path, out):
    for name, audio in {"a": mixture(), "b": mixture(seed=1), "quiet": 0 * mixture()}.items():
        wav(tmp_path / "card" / f"{name}.wav", audio)
    ids = app.open(tmp_path / "card")
    out.mkdir()
    with locked(out, "a"):  # as another run would, which holds this one up
        app.post("run", takes=[ids["a"], ids["b"]])
        takes = app.wait("takes", lambda state: "waiting for another run" in state["takes"][0]["notice"])[
            "takes"
        ]
        assert [take["status"] for take in takes[:2]] == ["running", "waiting"]
        app.post("cancel")
        app.wait("takes", lambda state: [take["status"] for take in state["takes"][:2]] == ["new", "new"])
    assert [path.name for path in out.iterdir()] == [".app.json"]
    assert "quiet.wav: it is silent" in app.write(ids["quiet"])["error"]


def test_a_stem_that_the_user_changed_is_replaced_only_on_their_word(app, take, out):
    key = app.open(take)["take"]
    stem = out / "take" / app.write(key)["results"][0]
    edited = wav(stem, mixture()[0]).read_bytes()
    app.choose(key, format="wav24")
    assert "was changed after it was written" in app.write(key)["error"]
    assert stem.read_bytes() == edited
    assert app.write(key, force=True)["error"] is None
    assert record_in(out / "take")["output_format"] == "wav24"


def test_a_recording_that_changed_after_it_was_opened_is_read_afresh(app, take, out):
    key = app.open(take)["take"]
    wav(take, mixture(3, 3 * RATE))
    app.write(key)
    assert stems_in(out / "take").shape == (3, 3 * RATE)


def test_what_is_heard_of_a_study_is_what_it_scored(app):
    app.post("study", choices={"noises": ["clicks"], "levels": [10], "trials": 2, "sources": 2})
    result = app.wait("study", lambda state: state["progress"] is None)["result"]
    assert result["settings"] == ["clean", "clicks 10 dB"]
    dry, rows = built_in(sources=2).draw(0), app.request("GET", "api/study/compare.csv").body.decode()
    for line in result["lines"]:
        sound = app.post("study/hear", setting=1, line=line)
        row = next(row.split(",") for row in rows.splitlines() if row.startswith(f"clicks,10,{line},0,"))
        scores = evaluate(app.hear("study", sound["samples"]), dry - dry.mean(axis=1, keepdims=True), taps=1)
        assert scores.sdr_db.mean() == pytest.approx(float(row[4]), abs=0.1), line


def test_a_study_takes_an_open_file_as_noise_and_serves_its_own_files(app, take):
    (noise,) = app.open(take).values()
    choices = {"own_noise": noise, "levels": [10], "trials": 2, "lines": ["logcosh", "kurtosis"]}
    app.post("study", choices=choices)
    result = app.wait("study", lambda state: state["progress"] is None)["result"]
    assert [answer["condition"] for answer in result["answers"]] == [take.stem, "clean"]
    written = app.get("study/compare.json")
    assert [answer["verdict"] for answer in written["answers"]] == [a["verdict"] for a in result["answers"]]
    assert app.request("GET", f"api/study/{written['files'][0]}").body.startswith(b"RIFF")
    assert app.request("GET", "api/study/compare-audio/..%2Fcompare.csv").status == 404


def test_a_study_can_be_stopped_and_one_of_an_open_take_can_be_heard(app, song, out):
    app.post("study", choices={"trials": 10_000})
    app.request("DELETE", "api/study")
    assert [app.get("study")[key] for key in ("progress", "result", "error")] == [None] * 3
    take = app.open(song)["song"]
    for dry, settings in {True: ["clean"], False: ["as recorded"]}.items():
        app.post("study", choices={"take": take, "dry": dry, "trials": 2})
        assert app.wait("study", lambda state: state["progress"] is None)["result"]["settings"] == settings
        assert (
            app.hear("study", app.post("study/hear", setting=0, line="gauss")["samples"]).any(axis=1).sum()
            == 3
        )


def test_it_listens_on_loopback_alone(app):
    listening = [
        c for c in psutil.Process(app.process.pid).net_connections() if c.status == psutil.CONN_LISTEN
    ]
    assert [tuple(connection.laddr) for connection in listening] == [("127.0.0.1", app.parts.port)]


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/", {}),
        ("/main.js", {}),
        ("/api/open", {}),
        (f"/{'0' * 32}/api/open", {}),
        ("api/open", {"Host": "example.com"}),
        ("api/open", {"Host": "localhost:{port}"}),
        ("api/open", {"Origin": "http://example.com"}),
        ("api/open", {"Origin": "http://127.0.0.1:1"}),
        ("api/open", {"Origin": "null"}),
        ("api/open", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "empty"}),
    ],
)
def test_a_request_without_the_key_or_from_elsewhere_is_refused(app, take, path, headers):
    headers = {name: value.format(port=app.parts.port) for name, value in headers.items()}
    for method in ("GET", "POST"):
        response = app.request(method, path, json.dumps({"paths": [str(take)]}), headers)
        assert response.status == 403
        assert app.parts.path.strip("/") not in response.body.decode()
    assert not app.ids()


def test_only_a_takes_own_results_are_served(app, take, out, tmp_path):
    key = app.open(take)["take"]
    first, second, *_ = app.write(key)["results"]
    folder, private = out / "take", wav(tmp_path / "private.wav", mixture())
    response = app.request("GET", f"api/takes/{key}/files/{quote(first)}")
    assert response.body == (folder / first).read_bytes()
    assert response.headers["Content-Disposition"].startswith("attachment")

    wav(folder / "mine.wav", mixture())
    (folder / second).unlink()
    (folder / second).symlink_to(private)
    record = record_in(folder)
    record["files"] |= {"../../private.wav": "", str(private): ""}
    (folder / "report.json").write_text(json.dumps(record))
    app.post("refresh")
    for name in ("mine.wav", second, "../../private.wav", str(private), ".source.json"):
        assert app.request("GET", f"api/takes/{key}/files/{quote(name, safe='')}").status == 404, name
    for path in (
        "../routes.py",
        "shared/../take.html",
        "api/takes/0/files/x.wav",
        "api/study/..%2Fprivate.wav",
    ):
        assert app.request("GET", path).status == 404, path
    for source in app.get("takes")["sources"]:
        app.request("DELETE", f"api/sources/{source['id']}")
    assert app.request("GET", f"api/sounds/{key}/audio?start=0&stop=100").status == 400


@pytest.mark.parametrize(
    ("files", "status", "cause"),
    [
        ([("a.wav", 21 * 10**9)], 413, "a drop can hold 20 GB"),
        ([(f"{n}.wav", 1) for n in range(2001)], 413, "in 2000 files"),
        ([("../a.wav", 1)], 400, "must lie inside"),
        ([("/tmp/a.wav", 1)], 400, "must lie inside"),
        ([("notes.txt", 1), ("._a.wav", 1)], 400, "nothing that was dropped is audio"),
        ([("a.wav", 1), ("A.wav", 1)], 400, "the same name"),
    ],
)
def test_a_bad_drop_is_refused_before_anything_is_sent(app, out, files, status, cause):
    assert cause in app.post("drops", status, files=[{"path": p, "size": n} for p, n in files])["error"]
    assert not out.exists()


@pytest.mark.parametrize(("sent", "status"), [(11, 413), (9, 200)])
def test_a_drop_that_is_not_as_it_was_offered_leaves_nothing(app, out, sent, status):
    drop = app.post("drops", files=[{"path": "a.wav", "size": 10}])["id"]
    assert app.request("PUT", f"api/drops/{drop}/0", bytes(sent)).status == status
    assert app.request("POST", f"api/drops/{drop}").status in (400, 404)
    assert not snapshot(out)


def test_bad_requests_are_told_what_is_wrong(app, take, tmp_path):
    (tmp_path / "empty").mkdir()
    for path, cause in [("missing", "no such file"), ("empty", "holds no recordings")]:
        assert f"{path}: {cause}" in app.post("open", 400, paths=[tmp_path / path])["error"]
    assert "no such file" in app.post("folder", 400, path=tmp_path / "missing")["error"]
    assert "is a file" in app.post("out", 400, path=take)["error"]
    key = app.open(take)["take"]
    for edit, cause in [({"strength": 3}, "between 0 and 2"), ({"role": "loud"}, "not understood")]:
        assert cause in app.choose(key, 400, track=0, **edit)["error"]
    assert "no track 9" in app.choose(key, 400, track=8, treatment="leave")["error"]
    assert not app.settled(key)["edited"]
    for query in ("start=-1&stop=5", f"start=0&stop={10**9}", "start=a&stop=5", "start=0"):
        assert app.request("GET", f"api/sounds/{key}/audio?{query}").status == 400


def test_a_missing_path_or_a_busy_port_is_an_error(app, tmp_path):
    for arguments, cause in [
        ([tmp_path / "gone"], "no such file"),
        (["--port", app.parts.port], "cannot use port"),
    ]:
        result = run("app", "--no-browser", "-o", tmp_path / "out", *arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        assert cause in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="uses a POSIX signal")
def test_the_browser_gets_an_address_that_works_once_a_folder_is_shown_and_ctrl_c_stops_quietly(tmp_path):
    shutil.copytree(STORED / "output", tmp_path / "results")
    note = tmp_path / "address"
    browser = f"{sys.executable} -c \"import sys; open('{note}', 'w').write(sys.argv[1])\" %s"
    for opener in ("xdg-open", "open"):
        saved(tmp_path / opener, f"#!/bin/sh\nprintf %s \"$*\" >'{tmp_path}/shown'".encode()).chmod(0o755)
    environment = os.environ | {"BROWSER": browser, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with serving(tmp_path / "results" / "input", env=environment, stderr=subprocess.PIPE) as app:
        assert list(app.ids()) == ["input"]
        ticket = urlsplit(eventually(lambda: note.exists() and note.read_text())).path
        assert app.request("GET", ticket).headers["Location"] == app.parts.path != f"{ticket}/"
        assert app.request("GET", ticket).status == 403
        app.post(f"takes/{app.ids()['input']}/launch", 404, what="project")  # that release wrote none
        app.post(f"takes/{app.ids()['input']}/launch", what="folder")
        shown = eventually(lambda: (tmp_path / "shown").exists() and (tmp_path / "shown").read_text())
        assert str(tmp_path / "results" / "input") in shown
        app.process.send_signal(signal.SIGINT)
        assert "Traceback" not in app.process.communicate()[1]
        assert app.process.returncode == 130


def test_a_take_with_a_change_is_heard_on_both_sides_of_it_as_it_will_be_written(app, tmp_path, out):
    tracks = close_mic_scene(talkers(3, 20, RATE), RATE).with_noise("white", 55).mixture
    tracks[1, 10 * RATE :] *= 3
    take = app.open(wav(tmp_path / "knob.wav", tracks, bits=32))["knob"]
    app.settled(take)
    heard = app.hear(take, 20 * RATE)
    app.write(take)
    assert [change["kind"] for change in record_in(out / "knob")["diagnostics"]["changes"]] == ["gain"]
    np.testing.assert_allclose(heard, stems_in(out / "knob"), atol=1e-4)
