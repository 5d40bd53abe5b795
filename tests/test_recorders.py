"""Separate recorders: which files are of one event, how they are aligned, and what the user is told."""

import json
import os
import runpy
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from recorders import COMMAND, NOON, files_of, load, record_in, run, snapshot, stems_in, wav
from sessions import live_band, production

import separator
from separator.audio.takes.finding import find_takes
from separator.audio.takes.reader import open_take
from separator.errors import Cancelled
from separator.evaluation.devices import Device, write_aac
from separator.evaluation.metrics import snr
from separator.evaluation.scenes import close_mic_scene, room_scene
from separator.evaluation.synthesis import talkers
from separator.report.record import read_record
from separator.service.alignments import Aligning
from separator.service.run import Request, Run
from separator.service.settings import Output

RATE = 16_000
FIXTURES = Path(__file__).parents[1] / "audio_fixtures"
FLIGHT = 0.008  # seconds by which a start may be off, since sound takes time to cross a room
THREE = [
    Device(rate=RATE),
    Device(rate=RATE, start=2.2, drift_ppm=-45),
    Device(rate=RATE, start=1.1, stop=15, drift_ppm=80),
]


@cache
def scene(people=3, seconds=16, seed=0):
    return close_mic_scene(talkers(people, seconds, RATE, seed=seed), RATE, seed=seed).with_noise("white", 55)


def recorded(devices=THREE, heard=None):
    mics = (scene(len(devices)) if heard is None else heard).mixture
    return [device.record(sound, RATE) for device, sound in zip(devices, mics, strict=True)]


def save(folder, devices=THREE, names="ABCDEF", heard=None, **header):
    for name, device, audio in zip(names, devices, recorded(devices, heard), strict=False):
        wav(folder / f"{name}.wav", audio, rate=device.rate, bits=32, **header)
    return folder


def clock_errors(devices, clocks, times):
    """(devices, times): the seconds by which each puts a moment after the first device does."""
    placed = [np.interp(d.own_time(times), c.own, c.take) for d, c in zip(devices, clocks, strict=True)]
    return np.array(placed) - placed[0]


def shifted_snr(stem, truth, span):
    """With the one constant delay that flight time leaves open taken off, to a fraction of a sample."""
    size = 1 << len(stem).bit_length()
    spectrum, wanted = np.fft.rfft(stem, size), truth[span]
    delay = np.fft.irfft(spectrum * np.fft.rfft(wanted, size).conj(), 16 * size)[: 16 * 400].argmax() / 16
    moved = np.fft.irfft(spectrum * np.exp(2j * np.pi * np.fft.rfftfreq(size) * delay))
    return snr(moved[: len(wanted)], wanted)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    start=st.floats(-30, 4),
    drift=st.floats(-300, 300),
    wander=st.sampled_from([0, 30]),
    rate=st.sampled_from([8000, 22_050, 44_100]),
    gain=st.sampled_from([1e-4, 1, 1e4]),
)
def test_any_start_drift_rate_and_level_is_aligned_to_microseconds(start, drift, wander, rate, gain):
    devices = [Device(rate=RATE), Device(rate=rate, start=start, drift_ppm=drift, wander_ppm=wander)]
    first, second = recorded(devices)
    clocks = separator.align([first, gain * second], [RATE, rate]).clocks
    errors = clock_errors(devices, clocks, np.linspace(4.5, 15.5, 50))[1]
    assert np.ptp(errors) < 8e-6
    assert abs(errors.mean()) < FLIGHT
    assert not clocks[1].gaps


@pytest.mark.parametrize("dropping", [0, 1, 2])
@pytest.mark.parametrize("length", [0.016, 0.128, 0.256, 1.3])
def test_a_dropped_block_is_put_back_as_silence_in_the_recorder_that_lost_it(dropping, length):
    devices = [
        Device(rate=RATE, start=0.4 * i, drift_ppm=50 * i, drops=((11.0, length),) * (i == dropping))
        for i in range(3)
    ]
    aligned = separator.align(recorded(devices, scene(3, 24)), RATE)
    assert [len(clock.gaps) for clock in aligned.clocks] == [i == dropping for i in range(3)]
    (gap,) = aligned.clocks[dropping].gaps
    assert (gap.start, gap.length) == (pytest.approx(11, abs=0.2), pytest.approx(length, abs=3e-5))
    assert not aligned.audio[dropping, round(gap.start * RATE) + 1 :][: round(length * RATE) - 2].any()
    errors = clock_errors(devices, aligned.clocks, np.r_[np.linspace(1, 10.5), np.linspace(12.7, 23)])
    assert np.ptp(errors, axis=1).max() < 10e-6


def test_a_recorder_that_ran_for_an_hour_before_the_event_is_placed():
    first, second = (soxr.resample(x, RATE, 8000) for x in recorded(THREE[:2], scene(2)))
    before = np.random.default_rng(0).standard_normal(3600 * 8000, np.float32) * np.float32(1e-4)
    clocks = separator.align([first, np.r_[before, second]], 8000).clocks
    assert clocks[0].start == pytest.approx(3600 / (1 - 45e-6) - 2.2, abs=FLIGHT)


def test_recorders_that_never_ran_together_are_joined_by_one_that_ran_with_both():
    devices = [
        Device(rate=RATE, stop=11),
        Device(rate=RATE, start=13, drift_ppm=70),
        Device(rate=RATE, start=2, stop=22, drift_ppm=-30),
    ]
    clocks = separator.align(recorded(devices, scene(3, 24)), RATE).clocks
    assert [clock.start for clock in clocks] == pytest.approx([0, 13, 2], abs=FLIGHT)
    assert [clock.drift_ppm for clock in clocks] == pytest.approx([0, 70, -30], abs=1)


def test_flipped_polarity_is_flipped_back():
    first, second, third = recorded()
    plain, flipped = (separator.align([first, sign * second, third], RATE) for sign in (1, -1))
    assert [clock.inverted for clock in (*plain.clocks, *flipped.clocks)] == [0, 0, 0, 0, 1, 0]
    np.testing.assert_allclose(flipped.audio, plain.audio, atol=1e-4)


def test_the_first_recording_and_any_that_does_not_drift_keep_their_samples():
    first, second = scene(2).mixture.astype(np.float32)
    aligned = separator.align([first[RATE:], np.array([second, -second])], RATE)
    start = round(aligned.clocks[0].start * RATE)
    np.testing.assert_array_equal(aligned.audio[0, start:][: 15 * RATE], first[RATE:])
    np.testing.assert_array_equal(aligned.audio[1:, : 16 * RATE], [second, -second])


def test_resampling_keeps_the_whole_audible_band_and_does_not_depend_on_how_a_take_is_read(tmp_path):
    devices, rate = [Device(rate=44_100), Device(rate=44_100, start=1, drift_ppm=200)], 44_100
    first, second = recorded(devices)
    whistle = 0.05 * np.sin(2 * np.pi * 19_000 * np.arange(len(second)) / rate)
    for name, audio in {"A": first, "B": second + whistle}.items():
        wav(tmp_path / f"{name}.wav", audio, rate=rate, bits=32)
    with open_take(find_takes([tmp_path])[0]) as take:
        whole, edges = take.read(0, take.samples), [0, 1, 44_101, 200_003, take.samples]
        np.testing.assert_array_equal(np.hstack([*map(take.read, edges, edges[1:], strict=False)]), whole)
    tone = np.exp(-2j * np.pi * 19_000 * (1 + 200e-6) * np.arange(rate) / rate)
    assert 2 * abs(whole[1, 5 * rate : 6 * rate] @ tone) / rate == pytest.approx(0.05, rel=0.002)


@pytest.mark.parametrize(
    ("recordings", "rate", "cause"),
    [
        (lambda: [recorded()[0]], RATE, "two or more"),
        (recorded, None, "give the rate"),
        (recorded, [RATE, RATE], "one rate"),
        (lambda: [recorded()[0], scene(seed=1).mixture[0]], RATE, "recording 1 .* shares no sound"),
        (lambda: [recorded()[0], np.zeros(5 * RATE)], RATE, "shares no sound"),
        (lambda: [recorded()[0], recorded()[1][:100]], RATE, "shares no sound"),
        (lambda: [recorded()[0], "missing.m4a"], RATE, "missing.m4a: no such file"),
    ],
)
def test_what_cannot_be_aligned_is_refused_with_its_cause(recordings, rate, cause):
    with pytest.raises(separator.SeparatorError, match=cause):
        separator.align(recordings(), rate)


def test_the_three_phones_give_clean_stems_in_sync_and_say_what_was_done(tmp_path):
    script, folder = runpy.run_path(str(FIXTURES / "make.py")), FIXTURES / "recordings" / "phones"
    result = run("separate", folder, "-o", tmp_path)
    assert result.exit_code == 0
    heard, stems = script["conversation"](), soxr.resample(stems_in(tmp_path / "phones").T, 48_000, RATE).T
    span = slice(12 * RATE, 19 * RATE)
    for stem, truth, raw in zip(stems, heard.truth, heard.mixture, strict=True):
        around = stem[span.start - 200 : span.stop + 200]
        assert shifted_snr(around, truth, span) > snr(raw[span], truth[span]) + 6
    told = read_record(tmp_path / "phones").recorders
    assert [facts.files for facts in told] == [(name,) for name in script["PHONES"]]
    for facts, device in zip(told, script["PHONES"].values(), strict=True):
        assert facts.start == pytest.approx(device.start, abs=FLIGHT)
        assert facts.drift_ppm == pytest.approx(device.drift_ppm, abs=0.3)
        assert [gap.length for gap in facts.gaps] == pytest.approx([x for _, x in device.drops], abs=1e-4)
    page, inspected = (tmp_path / "phones" / "report.html").read_text("utf-8"), run("inspect", folder).output
    for text in (result.output, page, inspected, run("separate", folder, "--dry-run").output):
        assert told[2].text in text and "dropped 64.0 ms" in text and "ppm slow" in text
    (entry,) = json.loads(run("inspect", folder, "--json").stdout)
    assert [facts["channels"] for facts in entry["recorders"]] == [[1], [2], [3]]


@pytest.mark.parametrize("make", [close_mic_scene, room_scene])
def test_separate_recorders_are_separated_as_well_as_one(tmp_path, make):
    heard, span = make(talkers(3, 20, RATE), RATE).with_noise("white", 55), slice(4 * RATE, 14 * RATE)
    together = separator.separate(heard.mixture[:, round(2.2 * RATE) : 15 * RATE], RATE)
    before = snapshot(save(tmp_path / "take", heard=heard))
    assert run("separate", tmp_path / "take", "-o", tmp_path / "out", "--no-report").exit_code == 0
    assert snapshot(tmp_path / "take") == before
    stems = stems_in(tmp_path / "out" / "take")[:, span.start - 200 : span.stop + 200]
    ours, theirs = (
        np.mean(
            [
                max(shifted_snr(x, images[mic], span) for x, mic in zip(found, mics, strict=True))
                for images in heard.images
            ]
        )
        for found, mics in (
            (stems, separator.load_model(tmp_path / "out" / "take" / "model.npz").mics),
            (together.stems[:, round(1.8 * RATE) - 200 :][:, : 10 * RATE + 400], together.model.mics),
        )
    )
    assert ours > theirs - 1.5 > 10


def test_talkers_under_automatic_gain_are_cleaned_as_talkers_and_not_overrated(tmp_path):
    dry = talkers(3, 24, RATE) * (np.arange(24 * RATE) // (2 * RATE) % 3 == np.arange(3)[:, None])
    heard = close_mic_scene(dry, RATE).with_noise("white", 55)
    levels = np.array(
        [
            np.sqrt(np.convolve(x**2, np.ones(RATE // 2))[: len(x)] * 2 / RATE / x.var() + 0.06)
            for x in heard.mixture
        ]
    )
    result = separator.separate(heard.mixture / levels, RATE, method="bleed")
    before, after = (snr(x, heard.truth / levels) for x in (heard.mixture / levels, result.stems))
    assert result.model.roles == ("close",) * 3
    assert (after > before + 2).all()
    assert (np.array(result.model.sdr_db) < after + 6).all()


def test_a_model_whose_gains_no_longer_hold_from_moment_to_moment_is_not_overrated(tmp_path):
    heard = scene(2)
    separator.save_model(
        separator.fit(heard.mixture, RATE, method="bleed", denoise=False), tmp_path / "model.npz"
    )
    gains = 10 ** (0.3 * np.sin(2 * np.pi * np.arange(16 * RATE) / RATE / np.array([[2.1], [3.3]])))
    take = wav(tmp_path / "take.wav", heard.mixture * gains, bits=32)
    run("apply", tmp_path / "model.npz", take, "-o", tmp_path / "out", "--no-report")
    true = snr(stems_in(tmp_path / "out" / "take"), heard.truth * gains)
    quality = read_record(tmp_path / "out" / "take").diagnostics.quality
    assert all(stem.estimated_sdr_db < sdr + 2 for stem, sdr in zip(quality, true, strict=True))
    assert any("automatic gain" in stem.cause for stem in quality)


def test_phones_with_automatic_gain_and_lossy_coding_are_aligned(tmp_path):
    devices = [
        Device(rate=48_000, automatic_gain=True),
        Device(rate=44_100, start=2, drift_ppm=120, automatic_gain=True),
    ]
    for name, device, audio in zip(["memo.m4a", "video.mp4"], devices, recorded(devices), strict=True):
        write_aac(tmp_path / name, np.array([audio, np.roll(audio, 9)]), device.rate)
    (take,) = find_takes([tmp_path])
    assert [(track.name, track.channels) for track in take.tracks] == [("memo", (0, 1)), ("video", (2, 3))]
    errors = clock_errors(devices, [recorder.clock for recorder in take.recorders], np.linspace(3, 15))
    assert np.ptp(errors[1]) < 10e-6


def test_a_folder_falls_into_its_events_whatever_the_names(tmp_path):
    save(tmp_path, names=["Memo 1", "Memo 4", "clip"])
    save(tmp_path, THREE[:2], ["Memo 2", "Memo 3"], scene(2, 13, seed=1))
    wav(tmp_path / "shopping.wav", scene(2, 9, seed=2).mixture[0])
    wav(tmp_path / "song.wav", scene(2, 11, seed=3).mixture)
    assert sorted(files_of(tmp_path).values()) == [
        ["Memo 2.wav", "Memo 3.wav"],
        ["clip.wav", "Memo 1.wav", "Memo 4.wav"],
        ["song.wav"],
    ]
    notes = [note for take in find_takes([tmp_path]) for note in take.warnings]
    assert "shopping.wav shares no sound with any other file, and was left out." in notes
    result = run("separate", tmp_path, "-o", tmp_path / "out", "--dry-run")
    assert result.exit_code == 0 and result.output.count("sets the clock") == 2


def test_files_that_share_no_sound_are_named_and_neither_moved_nor_rated(tmp_path):
    tracks = [scene(2, 9 + 2 * seed, seed=seed + 1).mixture[0] for seed in range(3)]
    for name, track in zip("ABC", tracks, strict=True):
        wav(tmp_path / "take" / f"{name}.wav", track, bits=32)
    result = run("separate", tmp_path / "take", "-o", tmp_path / "out", "--no-report")
    assert "A.wav, B.wav and C.wav share no sound with any other file" in " ".join(result.output.split())
    record = record_in(tmp_path / "out" / "take")
    assert [stem["verdict"] for stem in record["diagnostics"]["quality"]] == ["unchanged"] * 3
    for stem, track in zip(stems_in(tmp_path / "out" / "take"), tracks, strict=True):
        np.testing.assert_array_equal(stem[: len(track)], track.astype(np.float32))


def test_a_stranger_that_the_user_puts_in_the_take_stays_at_its_start_and_is_named(tmp_path):
    stranger = scene(2, 9, seed=2).mixture[0].astype(np.float32)
    wav(save(tmp_path) / "Z.wav", stranger, bits=32)
    (take,) = find_takes([tmp_path], "folder")
    assert "Z.wav shares no sound with any other file, and could not be aligned." in take.warnings
    with open_take(take) as recording:
        np.testing.assert_array_equal(recording.read(0, len(stranger))[3], stranger)


def test_a_camera_joins_a_session_whose_tracks_stay_together(tmp_path):
    heard = scene(3)
    for name, track in zip(
        ["Guest", "Host", "Overdub"], [*heard.mixture[:2], scene(seed=1).mixture[0]], strict=True
    ):
        wav(tmp_path / f"{name}.wav", track, bits=32, at=NOON)
    write_aac(
        tmp_path / "camera.mov",
        Device(rate=48_000, start=-2, drift_ppm=33).record(heard.mixture[2], RATE),
        48_000,
    )
    (take,) = find_takes([tmp_path])
    assert [[take.lanes[i].stem for i in recorder.files] for recorder in take.recorders] == [
        ["camera"],
        ["Guest", "Host", "Overdub"],
    ]
    assert np.divide(take.offsets, 48_000) == pytest.approx([0, 2, 2, 2], abs=FLIGHT)
    assert take.metadata.time_reference == 3 * NOON - take.offsets[1]


def test_the_sound_overrules_a_time_stamp_that_is_wrong(tmp_path):
    for name, audio, second in zip("ABC", recorded(), (0, 7, 5000), strict=True):
        wav(tmp_path / f"{name}.wav", audio, bits=32, at=NOON + second * RATE)
    (take,) = find_takes([tmp_path])
    assert np.divide(take.offsets, RATE) == pytest.approx([0, 2.2, 1.1], abs=FLIGHT)


def test_files_of_one_length_are_aligned_if_they_drift(tmp_path):
    devices = [Device(rate=RATE), Device(rate=RATE), Device(rate=RATE, drift_ppm=25)]
    for name, audio in zip("ABC", recorded(devices), strict=True):
        wav(tmp_path / f"{name}.wav", audio[: 15 * RATE], bits=32)
    (take,) = find_takes([tmp_path])
    assert [(r.files, round(r.clock.drift_ppm)) for r in take.recorders] == [((0, 1), 0), ((2,), 25)]


def late(x, seconds):
    return np.r_[np.zeros(round(seconds * RATE)), x]


ON_ONE_CLOCK = {
    "uneven ends": lambda: [x[: len(x) - 9000 * i] for i, x in enumerate(scene().mixture)],
    "a start within a quarter of a second": lambda: [late(x, 0.1 * i) for i, x in enumerate(scene().mixture)],
    "a wireless mic": lambda: [late(x, 0.45 * (i == 1))[: len(x)] for i, x in enumerate(scene().mixture)],
    "a band": lambda: [
        x[: len(x) - 500 * i] for i, x in enumerate(soxr.resample(live_band().tracks.T, 44_100, RATE).T)
    ],
    "a production": lambda: [
        x[: len(x) - 5000 * i] for i, x in enumerate(soxr.resample(production().tracks.T, 44_100, RATE).T)
    ],
}


@pytest.mark.parametrize("case", ON_ONE_CLOCK)
def test_files_on_one_clock_are_not_moved_by_a_sample(tmp_path, case):
    tracks = [track.astype(np.float32) for track in ON_ONE_CLOCK[case]()]
    for letter, track in zip("abcdefghijkl", tracks, strict=False):
        wav(tmp_path / f"{letter}.wav", track, bits=32)
    for row, track in zip(load(tmp_path)[0], tracks, strict=True):
        np.testing.assert_array_equal(row[: len(track)], track)


def test_an_edited_copy_and_another_take_of_one_recorder_are_no_second_recorder(tmp_path):
    wav(tmp_path / "edits" / "interview.wav", scene(2).mixture)
    wav(tmp_path / "edits" / "short cut.wav", scene(2).mixture[:, 3 * RATE :])
    for number in (1, 2):  # as when both were sung to one playback
        wav(tmp_path / "card" / f"ZOOM000{number}.WAV", scene().mixture[:, number * RATE :])
    assert [len(files) for files in files_of(tmp_path).values()] == [1] * 4


def test_sync_can_be_turned_off_or_forced_and_a_rerun_follows(tmp_path):
    apart, out = save(tmp_path / "apart"), tmp_path / "out"
    outputs = [
        run("separate", apart, "-o", out, "--no-report", *flags).output
        for flags in ([], [], ["--sync", "off"])
    ]
    assert ["sets the clock" in text for text in outputs] == [True, False, False]
    assert ["skipped" in text for text in outputs] == [False, True, False]
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["apart"]
    record = record_in(out / "apart")
    assert (record["recorders"], record["samples"]) == ([], sf.info(apart / "A.wav").frames)
    near = save(tmp_path / "near", [Device(rate=RATE), Device(rate=RATE, start=0.1)])
    assert "runs from 0.1" in run("separate", near, "--dry-run", "--sync", "on").output
    assert "runs from" not in run("separate", near, "--dry-run").output


def test_the_user_is_told_if_recorders_ran_together_for_little_of_the_take(tmp_path):
    devices = [Device(rate=RATE), Device(rate=RATE, start=8, drift_ppm=40)]
    assert "All recorders ran together only from 8.0 to 16.0 s" in load(save(tmp_path, devices))[1]


def test_a_damaged_file_among_recorders_is_an_error_with_its_cause(tmp_path):
    save(tmp_path / "take")
    (tmp_path / "take" / "D.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(500))
    result = run("separate", tmp_path / "take", "-o", tmp_path / "out")
    assert result.exit_code == 1 and "D.m4a: is an MP4 or MOV file that is damaged" in " ".join(
        result.output.split()
    )


def test_two_recorders_are_found_among_many_unrelated_files(tmp_path):
    save(tmp_path, THREE[:2], names=["Anna", "Ben"])
    for seed in range(1, 11):
        wav(tmp_path / f"Memo {seed}.wav", talkers(2, 4 + seed / 3, RATE, seed=100 + seed))
    assert [files for files in files_of(tmp_path).values() if len(files) > 1] == [["Anna.wav", "Ben.wav"]]


def test_a_rerun_aligns_again_only_if_it_has_to(tmp_path):
    take, out = save(tmp_path / "take"), tmp_path / "out"

    def rerun(**output):
        events = []
        request = Request(paths=[take], out=out, output=Output(report=False, **output))
        (outcome,) = Run(request, events.append).execute().outcomes
        return outcome.status, [event.done for event in events if isinstance(event, Aligning)]

    status, progress = rerun()
    assert status == "done" and progress == sorted(progress) and progress[0] == 0 < progress[-1] < 1
    assert rerun() == ("unchanged", [])
    memory = out / ".alignments.json"
    for damaged in (b"[1", memory.read_bytes().replace(b'"files": [1]', b'"files": [7]')):
        memory.write_bytes(damaged)
        assert rerun() == ("unchanged", progress)
    assert rerun(force=True) == ("done", progress)
    save(take, [THREE[0], Device(rate=RATE, start=2.2, drift_ppm=-20), THREE[2]])
    assert Run(Request(paths=[take], out=out)).plan()[0][0].recorders[1].clock.drift_ppm == pytest.approx(
        -20, abs=1
    )


def test_a_run_can_be_cancelled_while_it_aligns(tmp_path):
    running = Run(Request(paths=[save(tmp_path / "take")], out=tmp_path / "out"), lambda _: running.cancel())
    with pytest.raises(Cancelled):
        running.execute()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", [["inspect"], ["separate", "--dry-run"]])
def test_a_terminal_shows_that_recorders_are_being_aligned(tmp_path, command):
    terminal, stderr = pytest.importorskip("pty").openpty()
    arguments, shown = [*COMMAND, *command, save(tmp_path)], b""
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=stderr, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(stderr)
        with os.fdopen(terminal, "rb", buffering=0) as screen, suppress(OSError):  # as Linux ends a terminal
            while text := screen.read(4096):
                shown += text
        assert b"sets the clock" in process.stdout.read()
    assert b"Looking for separate recorders" in shown
