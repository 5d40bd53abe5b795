"""Where names mislead, lengths, dates and sound decide the takes. No file with sound goes unmentioned."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorders import (
    NOON,
    RATE,
    bext,
    converted,
    event,
    files_of,
    load,
    long_wav,
    noise,
    saved,
    sound,
    wav,
    wav_bytes,
)

from separator.audio.takes.finding import find_takes

NEARLY_2_GB = 2**31 - 4096


def record(folder, names, audio, **settings):
    """One file for each name, with an equal share of the channels."""
    for name, channels in zip(names, np.split(audio, len(names)), strict=True):
        wav(folder / f"{name}.wav", channels, **settings)


def takes_in(folder):
    return sorted([file.path.stem for file in take.files] for take in find_takes([folder]))


def dated(day, seconds=20 * 3600):
    clock = f"2024-05-{day:02}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return bext(seconds * RATE, date=clock.encode())


@pytest.mark.parametrize("make", [event, sound], ids=["with bleed", "without"])
@pytest.mark.parametrize("longer", [0, 900], ids=["equally long", "not"])
@pytest.mark.parametrize(
    ("first", "second", "width"),
    [
        (["Audio 1_10", "Audio 2_10"], ["Audio 1_11", "Audio 2_11"], 1),
        (["Tom 1_09", "Tom 2_09", "Vox_09"], ["Tom 1_10", "Tom 2_10", "Vox_10"], 1),
        (["Audio 1_10"], ["Audio 1_11"], 1),
        (["A101_1_1", "A101_1_2"], ["A101_2_1", "A101_2_2"], 1),
        (*([f"T00{n}_20150901-11231{n}_00{n}_{i:02}" for i in range(1, 13)] for n in (1, 2)), 1),
        (["4CH000I", "4CH000M"], ["4CH001I", "4CH001M"], 2),
        (["SR000MS", "SR000XY"], ["SR001MS", "SR001XY"], 2),
        (["STE-000"], ["STE-001"], 2),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_two_takes_in_a_folder(tmp_path, first, second, width, longer, make):
    record(tmp_path, first, make(width * len(first), RATE, 1))
    record(tmp_path, second, make(width * len(first), RATE + longer, 2))
    assert takes_in(tmp_path) == [first, second]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["Mic1_1", "Mic2_1"], ["Mic1_2", "Mic2_2"]),
        (["Mic1_01", "Mic1_02"], ["Mic2_01", "Mic2_02"]),
        (["Gtr_01", "Vox_01"], ["Gtr_02", "Vox_02"]),
    ],
    ids=lambda names: names[-1],
)
def test_sound_decides_what_a_number_counts_whatever_the_names_suggest(tmp_path, first, second):
    record(tmp_path, first, event(2, seed=1))
    record(tmp_path, second, event(2, seed=2))
    assert takes_in(tmp_path) == [first, second]


@pytest.mark.parametrize("make", [event, sound], ids=["with bleed", "without"])
@pytest.mark.parametrize(
    ("names", "width"),
    [
        ([f"T001_20150901-112313_001_{i:02}" for i in range(1, 13)], 1),
        ([f"Gig 1_{i}" for i in range(1, 13)], 1),
        ([f"mic_{i:02}" for i in range(1, 13)], 1),
        (["MONO-000", "MONO-001", "MONO-002"], 1),
        (["Gtr1", "Gtr2", "Tom1", "Tom2"], 1),
        (["recorder A", "recorder B"], 1),
        (["Mic12", "Tr12", "Tr34"], 2),
        (["4CH000I", "4CH000M"], 2),
        (["bass", "cymbals", "guitar", "song"], 2),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_one_take_in_a_folder(tmp_path, names, width, make):
    record(tmp_path, names, make(width * len(names), RATE))
    assert takes_in(tmp_path) == [names]


@pytest.mark.parametrize(("names", "width"), [(["Audio 1_10", "Audio 1_11"], 1), (["STE-000", "STE-001"], 2)])
def test_files_that_share_sound_are_one_take_though_named_as_two(tmp_path, names, width):
    record(tmp_path, names, event(2 * width))
    assert takes_in(tmp_path) == [names]


def test_stereo_files_are_one_take_by_a_length_that_no_timer_gives_but_copies_are_not(tmp_path):
    record(tmp_path / "stems", ["blue", "red"], sound(4, 12345))
    record(tmp_path / "copies", ["blue", "red"], np.tile(event(2, 12345), (2, 1)))
    assert takes_in(tmp_path / "stems") == [["blue", "red"]]
    assert takes_in(tmp_path / "copies") == [["blue"], ["red"]]


def test_knocks_that_coincide_by_chance_are_not_shared_sound(tmp_path):
    for seed, delays in enumerate([(0, 0, 0, 0, 0, 0), (0, 0, 900, -1500, 2100, -2700)]):
        audio = noise(2, 6 * RATE, seed) / 1000
        audio[:, RATE // 2 + RATE * np.arange(6) + delays] = 0.9
        wav(tmp_path / f"song {'ab'[seed]}.wav", audio)
    assert len(takes_in(tmp_path)) == 2


def test_pairs_of_tracks_that_end_at_different_times_are_one_session(tmp_path):
    record(tmp_path, ["Gtr L", "Gtr R"], sound(2, 2000))
    record(tmp_path, ["Keys L", "Keys R"], sound(2, 3000, 1))
    assert len(takes_in(tmp_path)) == 1


def test_the_same_hour_of_two_days_is_two_takes(tmp_path):
    record(tmp_path, ["Ann", "Bob"], event(2, seed=1), before=dated(6))
    record(tmp_path, ["Cy", "Di"], event(2, seed=2), before=dated(7))
    assert takes_in(tmp_path) == [["Ann", "Bob"], ["Cy", "Di"]]


def test_the_date_counts_though_the_recorders_clock_is_not_its_timecode(tmp_path):
    for day, names in enumerate([["Ann", "Bob"], ["Cy", "Di"]], 6):
        stamp = bext(20 * 3600 * RATE, date=b"2024-05-0%d09:15:00" % day)
        record(tmp_path, names, event(2, seed=day), before=stamp)
    assert takes_in(tmp_path) == [["Ann", "Bob"], ["Cy", "Di"]]


def test_a_recorder_with_the_wrong_date_is_found_by_its_sound(tmp_path):
    record(tmp_path, ["Ann", "Bob"], event(4)[:2], before=dated(6))
    record(tmp_path, ["Cy", "Di"], event(4)[2:], before=dated(7))
    assert takes_in(tmp_path) == [["Ann", "Bob", "Cy", "Di"]]


def test_overdubs_from_other_days_stay_in_their_session(tmp_path):
    for day, name in enumerate(["Ann", "Bob"], 6):
        wav(
            tmp_path / f"{name}.wav",
            sound(1, seed=day),
            before=bext(3600 * RATE, date=b"2024-05-0%d15:30:00" % day),
        )
    assert takes_in(tmp_path) == [["Ann", "Bob"]]


def test_a_track_that_starts_after_midnight_joins_the_take_in_its_place(tmp_path):
    audio = sound(2, 3 * RATE)
    audio[1, : 2 * RATE] = 0
    wav(tmp_path / "a.wav", audio[0], before=dated(6, 24 * 3600 - 1))
    wav(tmp_path / "b.wav", audio[1, 2 * RATE :], before=dated(7, 1))
    np.testing.assert_array_equal(load(tmp_path)[0], audio)


@pytest.mark.parametrize("make", [sound, noise])
@pytest.mark.parametrize("family", ["", "00000000"])
def test_takes_that_touch_and_have_no_family_stay_apart(tmp_path, family, make):
    for number in (1, 2):
        wav(tmp_path / f"A101_{number}.wav", make(2, seed=number), at=NOON + 2000 * number, family=family)
    assert takes_in(tmp_path) == [["A101_1"], ["A101_2"]]


@pytest.mark.parametrize("make", [sound, noise])
def test_a_numbered_file_is_not_joined_to_a_short_one_that_it_does_not_continue(tmp_path, make):
    for seed, name in enumerate(["Interview", "Interview_0001", "Interview_0002"]):
        wav(tmp_path / f"{name}.wav", make(2, 3000 + seed, seed))
    assert len(takes_in(tmp_path)) == 3


@settings(max_examples=30)
@given(st.integers(2, 4), st.integers(1100, 5000), st.integers(0, 1000))
def test_a_numbered_file_that_continues_the_waveform_is_joined(tmp_path_factory, channels, cut, seed):
    folder, audio = tmp_path_factory.mktemp("cut"), sound(channels, 7000, seed)
    wav(folder / "Interview.wav", audio[:, :cut])
    wav(folder / "Interview_0001.wav", audio[:, cut:])
    np.testing.assert_array_equal(load(folder)[0], audio)


@pytest.mark.parametrize("make", [sound, noise])
def test_parallel_tracks_of_nearly_2_gb_are_not_chained(tmp_path, make):
    for i in range(3):
        long_wav(tmp_path / f"MONO-00{i}.wav", make(1, seed=i), NEARLY_2_GB, make(1, seed=i + 5), rate=48000)
    (take,) = find_takes([tmp_path], sync="off")
    assert [len(lane.files) for lane in take.lanes] == [1, 1, 1]


def test_parallel_tracks_that_were_cut_go_on_in_the_files_that_continue_them(tmp_path):
    for i, track in enumerate(sound(2, 4000)):
        long_wav(tmp_path / f"MONO-00{i}.wav", track[None, :2000], NEARLY_2_GB, sound(1, seed=9), rate=48000)
        wav(tmp_path / f"MONO-00{i + 2}.wav", track[2000:], rate=48000)
    (take,) = find_takes([tmp_path], sync="off")
    assert [[file.path.stem[-1] for file in lane.files] for lane in take.lanes] == [["0", "2"], ["1", "3"]]


def test_full_parts_that_end_in_a_short_one_are_joined_even_in_silence(tmp_path):
    for number in (1, 2):
        long_wav(tmp_path / f"REC00{number}.wav", noise(2), NEARLY_2_GB, rate=48000)
    wav(tmp_path / "REC003.wav", noise(2), rate=48000)
    (take,) = find_takes([tmp_path])
    assert [len(lane.files) for lane in take.lanes] == [3]


def test_another_recording_after_a_full_file_is_not_joined(tmp_path):
    long_wav(tmp_path / "POD00001.wav", sound(4), NEARLY_2_GB)
    wav(tmp_path / "POD00002.wav", sound(4, 9000, seed=1)[:, 2000:])
    assert takes_in(tmp_path) == [["POD00001"], ["POD00002"]]


def test_a_video_is_a_track_if_it_heard_the_take_and_else_a_take_of_its_own(tmp_path):
    audio = event(3, 3 * RATE)
    record(tmp_path / "in", ["Ann", "Cy"], audio[:2])
    converted(wav(tmp_path / "heard.wav", audio[2, : 2 * RATE]), tmp_path / "in" / "Bob.mp4")
    converted(wav(tmp_path / "other.wav", sound(2, RATE, 7)), tmp_path / "in" / "Holiday.MOV")
    converted(tmp_path / "other.wav", tmp_path / "in" / "Mute.mp4", "-f lavfi -i color=s=32x32:d=1 -an")
    assert takes_in(tmp_path / "in") == [["Ann", "Bob", "Cy"], ["Holiday"]]


@pytest.mark.parametrize("name", ["Bob", "Bob.dat", "Bob.bin"])
def test_sound_under_any_name_is_read(tmp_path, name):
    record(tmp_path, ["Ann", "Cy"], sound(2))
    saved(tmp_path / name, wav_bytes(noise(1)))
    saved(tmp_path / "photo.heic", b"\0\0\0\x18ftypheic" + bytes(99))
    assert list(files_of(tmp_path).values()) == [["Ann.wav", name, "Cy.wav"]]


@pytest.mark.parametrize("name", [".Bob.wav", "Bob.wav.bak", "Bob.zip", "Trash/Bob.wav"])
def test_sound_that_is_passed_over_is_named(tmp_path, name):
    record(tmp_path, ["Ann", "Cy"], sound(2))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    saved(tmp_path / name, b"PK\3\4" if name.endswith("zip") else wav_bytes(noise(1)))
    audio, warnings = load(tmp_path)
    assert len(audio) == 2 and warnings.startswith(name.split("/")[0]) and "passed over" in warnings


def test_like_warnings_are_one_that_names_every_file(tmp_path):
    record(tmp_path, ["a", "b", "c", "d"], sound(4, 1900), size=0)
    wav(tmp_path / "e.wav", sound(1, 2000))
    stale, padded = find_takes([tmp_path])[0].warnings
    assert stale.startswith("Each of a.wav, b.wav, c.wav and d.wav is longer than its header says")
    assert padded == "Each of a.wav, b.wav, c.wav and d.wav ends 0.006 s early, and was padded with silence."
