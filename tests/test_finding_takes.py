"""The layouts that recorders and DAWs leave are grouped, joined and lined up rightly."""

from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given, settings
from hypothesis import strategies as st
from recorders import NOON, RATE, files_of, layout, load, long_wav, noise, run, sound, wav

from separator.audio.takes.finding import find_takes
from separator.audio.takes.reader import open_take
from separator.errors import InputError


def tracks(folder, names, frames=2000, channels=1, **settings):
    return [wav(folder / name, noise(channels, frames, seed), **settings) for seed, name in enumerate(names)]


def test_zoom_f8_take_folders(tmp_path):
    for number in (1, 2):
        name = f"Scene-T00{number}"
        parts = {"Tr1": ["Boom"], "Tr1_D": ["Boom_D"], "Tr3_4": ["Keys L", "Keys R"], "Tr5_6": ["Ann", "Bob"]}
        for part, names in (parts | {"Tr10": ["Lav"], "TrL_R": ["Mix-L", "Mix-R"]}).items():
            path = tmp_path / "Day" / f"{name}.TAKE" / f"{name}_{part}.WAV"
            wav(path, noise(len(names)), names=names, family=name, at=number * NOON)
    names = ["Boom", "Boom_D", "Keys", "Ann", "Bob", "Lav", "Mix"]
    assert layout(tmp_path) == {"Day/Scene-T001": names, "Day/Scene-T002": names}
    assert find_takes([tmp_path])[0].tracks[2].channels == (2, 3)


@pytest.mark.parametrize(
    "parts",
    [
        ("210101_00{}", ["_Tr1", "_Tr2"]),
        ("TASCAM_000{}", ["_1", "_2", "_10", "_MIX"]),
        ("A101_{}", ["_1", "_2"]),
        ("ZOOM000{}", ["_BU", "_LR", "_Tr1"]),
        ("take{}", ["_guitar", "_vocal"]),
    ],
    ids=["Zoom F3", "Tascam", "Sound Devices", "Zoom H8", "by hand"],
)
def test_takes_that_share_a_folder_are_told_apart_by_name_alone(tmp_path, parts):
    title, endings = parts
    expected = {title.format(n): [f"{title.format(n)}{ending}.WAV" for ending in endings] for n in (1, 2)}
    for names in expected.values():
        tracks(tmp_path, names)
    assert files_of(tmp_path) == expected


def test_families_and_time_references_tell_takes_apart_whatever_their_names(tmp_path):
    tracks(tmp_path / "timed", ["a.wav", "c.wav"], at=NOON)
    tracks(tmp_path / "timed", ["b.wav", "d.wav"], at=NOON + 2000)
    tracks(tmp_path / "kin", ["a.wav", "c.wav"], family="1")
    tracks(tmp_path / "kin", ["b.wav", "d.wav"], family="2")
    for folder in ("timed", "kin"):
        found = [[track.name for track in take.tracks] for take in find_takes([tmp_path / folder])]
        assert found == [["a", "c"], ["b", "d"]]


@pytest.mark.parametrize("times", [(None, None, None), (NOON,) * 3, (NOON, NOON + 1000, NOON + 2000)])
def test_zoom_h6_continuations_are_joined(tmp_path, times):
    audio = noise(4, 2500)
    for name, rows in {"LR": [0, 1], "Tr1": [2], "Tr2": [3]}.items():
        for i, part in enumerate(["", "-0001", "-0002"]):
            path = tmp_path / "ZOOM0001" / f"ZOOM0001_{name}{part}.WAV"
            wav(path, audio[rows, 1000 * i : 1000 * i + 1000], at=times[i])
    (tmp_path / "ZOOM0001" / "210101-120000.hprj").write_bytes(b"project")
    assert layout(tmp_path) == {"ZOOM0001": ["ZOOM0001_LR", "ZOOM0001_Tr1", "ZOOM0001_Tr2"]}
    np.testing.assert_array_equal(load(tmp_path)[0], audio)


@pytest.mark.parametrize("family", ["", "take {}"])
def test_sound_devices_poly_takes_and_their_mono_copies(tmp_path, family):
    for number in (1, 2):
        at = NOON + 2004 * number  # record-run timecode leaves a few samples between takes
        wav(tmp_path / f"A101_{number}.WAV", noise(2, seed=number), at=at, family=family.format(number))
    for i, channel in enumerate(noise(2, seed=1), 1):
        wav(tmp_path / f"A101_1_{i}.WAV", channel, at=NOON + 2004, family=family.format(1))
    assert files_of(tmp_path) == {"A101_1": ["A101_1.WAV"], "A101_2": ["A101_2.WAV"]}
    assert "A101_1_1.WAV and A101_1_2.WAV are copies" in find_takes([tmp_path])[0].warnings[0]


def test_mono_files_that_only_look_like_copies_are_kept(tmp_path):
    wav(tmp_path / "A101_1.WAV", noise(2, seed=9))
    tracks(tmp_path, ["A101_1_1.WAV", "A101_1_2.WAV"])
    assert load(tmp_path)[0].shape == (4, 2000)


def test_takes_that_touch_under_record_run_timecode_stay_apart(tmp_path):
    for number in (1, 2):
        wav(tmp_path / f"A101_{number}.WAV", noise(2), at=NOON + 2000 * number, family=f"take {number}")
    assert list(layout(tmp_path)) == ["A101_1", "A101_2"]


def test_x_live_files_are_one_timeline_in_hex_order(tmp_path):
    audio = noise(32, 18 * 50)
    for i in range(18):
        wav(tmp_path / "4B5C62B0" / f"{i + 1:08X}.WAV", audio[:, 50 * i : 50 * i + 50])
    (tmp_path / "4B5C62B0" / "SE_LOG.BIN").write_bytes(bytes(2048))
    assert list(layout(tmp_path)) == ["4B5C62B0"]
    np.testing.assert_array_equal(load(tmp_path)[0], audio)


def test_rodecaster_files_cut_at_4_gb_are_joined_and_the_next_show_is_not(tmp_path):
    audio = noise(14, 400)
    frames = long_wav(tmp_path / "POD00001.WAV", audio[:, :200], 4 * 10**9 - 1000)
    wav(tmp_path / "POD00002.WAV", audio[:, 200:])
    wav(tmp_path / "POD00003.WAV", audio)
    assert files_of(tmp_path) == {"POD00001": ["POD00001.WAV", "POD00002.WAV"], "POD00003": ["POD00003.WAV"]}
    with open_take(find_takes([tmp_path])[0]) as recording:
        np.testing.assert_array_equal(recording.read(frames - 200, frames + 200), audio)


def test_when_one_file_reaches_2_gb_all_of_its_take_continue(tmp_path):
    long_wav(tmp_path / "TASCAM_0001_1-2.wav", noise(2), 2**31 - 4096)
    long_wav(tmp_path / "TASCAM_0001_3.wav", noise(1), 2**30 - 2048)
    long_wav(tmp_path / "TASCAM_0001_4.wav", noise(1), 2**30 - 2048)
    tracks(tmp_path, ["TASCAM_0002_1-2.wav"], channels=2)
    tracks(tmp_path, ["TASCAM_0002_3.wav", "TASCAM_0002_4.wav"])
    (take,) = find_takes([tmp_path])
    assert [len(lane.files) for lane in take.lanes] == [2, 2, 2]


def test_parts_that_follow_on_the_very_sample_are_joined(tmp_path):
    audio, last = sound(4), 24 * 3600 * RATE - 1000
    wav(tmp_path / "gig_1.wav", audio[:, :1200], at=last)
    wav(tmp_path / "gig_2.wav", audio[:, 1200:], at=200)
    np.testing.assert_array_equal(load(tmp_path)[0], audio)


@pytest.mark.parametrize("suffix", ["wav", "aif", "caf"])
def test_pro_tools_and_logic_pairs_and_retakes(tmp_path, suffix):
    for number, frames in ((1, 2000), (2, 2100)):
        for name in (f"Gtr_0{number}.L", f"Gtr_0{number}.R", f"Vox_0{number}"):
            sf.write(
                tmp_path / f"{name}.{suffix}", noise(1, frames)[0], RATE, format=suffix.replace("aif", "aiff")
            )
    assert layout(tmp_path) == {"01": ["Gtr_01", "Vox_01"], "02": ["Gtr_02", "Vox_02"]}
    assert find_takes([tmp_path])[0].tracks[0].channels == (0, 1)


def test_a_stereo_file_or_pair_alone_is_two_microphones(tmp_path):
    pair = tracks(tmp_path, ["Room.L.wav", "Room.R.wav"])
    assert list(layout(*pair).values()) == [["Room.L", "Room.R"]]
    assert layout(wav(tmp_path / "duo.wav", noise(2))) == {"duo": ["Track 1", "Track 2"]}


def test_reaper_passes_with_sidecars_and_unequal_lengths(tmp_path):
    for stamp in ("250101_0000", "250101_0007"):
        wav(tmp_path / f"01-Kick-{stamp}.wav", noise(1, 2000))
        wav(tmp_path / f"02-Bass-{stamp}.wav", noise(1, 1900))
        (tmp_path / f"01-Kick-{stamp}.wav.reapeaks").write_bytes(b"RPKN")
    (tmp_path / "song.RPP").write_bytes(b"<REAPER_PROJECT")
    expected = {"250101_0000": ["01-Kick", "02-Bass"], "250101_0007": ["01-Kick", "02-Bass"]}
    assert layout(tmp_path) == layout(*sorted(tmp_path.iterdir())) == expected


def test_macos_litter_is_passed_over(tmp_path):
    tracks(tmp_path / "Song", ["a.wav", "b.wav"])
    for name in ("Song/._a.wav", "Song/.DS_Store", "__MACOSX/Song/a.wav", ".Trashes/old.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"\x00\x05\x16\x07")
    assert layout(tmp_path) == {"Song": ["a", "b"]}


def test_tracks_come_in_natural_order_in_any_case_and_script(tmp_path):
    names = ["Mic 1", "mic 2", "MIC 10", "Гитара", "歌"]
    tracks(tmp_path / "Étude", [f"{name}.{'WAV' if i % 2 else 'wav'}" for i, name in enumerate(names)])
    assert layout(tmp_path / "Étude") == {"Étude": names}


def test_tracks_named_one_by_one_are_a_take_wherever_they_lie(tmp_path):
    paths = [wav(tmp_path / name / f"{name}.wav", noise(1)) for name in ("bass", "kick")]
    assert list(layout(*paths, paths[0]).values()) == [["bass", "kick"]]


def test_tracks_keep_the_order_typed_but_not_a_shells(tmp_path):
    one, two, ten = tracks(tmp_path, ["mic1.wav", "mic2.wav", "mic10.wav"])
    assert list(layout(two, ten, one).values()) == [["mic2", "mic10", "mic1"]]
    assert list(layout(one, ten, two).values()) == [["mic1", "mic2", "mic10"]]


def test_an_f8_take_goes_on_in_the_next_folder(tmp_path):
    audio = noise(2, 3000)
    for i, name in enumerate(["Gig-T001", "Gig-T001_0002", "Gig-T001_0003"]):
        for track in (0, 1):
            path = tmp_path / f"{name}.TAKE" / f"{name}_Tr{track + 1}.WAV"
            wav(path, audio[track, 1000 * i : 1000 * i + 1000], at=NOON + 1000 * i, family=name)
    (tmp_path / "Sound Report.csv").touch()
    assert list(layout(tmp_path)) == list(layout(*tmp_path.iterdir())) == ["Gig-T001"]
    np.testing.assert_array_equal(load(tmp_path)[0], audio)


def test_songs_exported_from_one_project_stay_apart(tmp_path):
    for name, frames in (("blue.wav", 2000), ("red.wav", 3000)):
        wav(tmp_path / name, noise(4, frames), at=NOON, family="project")
    assert list(layout(tmp_path)) == ["blue", "red"]


def test_tracks_with_clocks_that_disagree_can_be_made_one_take(tmp_path):
    wav(tmp_path / "in" / "a.wav", noise(2)[0], at=NOON)
    wav(tmp_path / "in" / "b.wav", noise(2)[1], at=2 * NOON)
    assert "--takes folder" in run("separate", tmp_path / "in", "--dry-run").stderr
    with open_take(*find_takes([tmp_path / "in"], "folder")) as recording:
        np.testing.assert_array_equal(recording.read(0, recording.samples), noise(2))
        assert "b.wav has no time reference that fits" in recording.warnings[0]


def test_poly_files_and_numbered_stereo_files_are_takes(tmp_path):
    tracks(tmp_path / "poly", ["blue.wav", "red.wav"], channels=4)
    tracks(tmp_path / "stereo", ["STE-000.wav", "STE-001.wav"], channels=2)
    assert list(layout(tmp_path)) == ["poly/blue", "poly/red", "stereo/STE-000", "stereo/STE-001"]


def test_a_doubtful_grouping_is_said_with_the_way_to_settle_it(tmp_path):
    tracks(tmp_path / "in", ["Blue.wav", "Red.wav"], channels=2)
    result = run("separate", tmp_path / "in", "-o", tmp_path / "out", "--dry-run")
    assert result.exit_code == 0
    assert "Blue: 2 channels" in result.stdout
    assert "--takes folder" in result.stderr
    assert not (tmp_path / "out").exists()
    assert layout(tmp_path / "in", grouping="folder") == {"in": ["Blue", "Red"]}
    wav(tmp_path / "in" / "Vocal.wav", noise(1))
    assert layout(tmp_path / "in") == {"in": ["Blue", "Red", "Vocal"]}
    assert list(layout(tmp_path / "in", grouping="file")) == ["Blue", "Red", "Vocal"]


def test_a_take_with_an_unreadable_track_fails_and_its_neighbours_do_not(tmp_path):
    tracks(tmp_path, ["001_Tr1.wav", "001_Tr2.wav", "002_Tr1.wav", "002_Tr2.wav"])
    (tmp_path / "002_Tr3.wav").touch()
    good, bad = find_takes([tmp_path])
    assert good.error is None
    with pytest.raises(InputError, match=r"002_Tr3\.wav: is empty"), open_take(bad):
        pass


def test_a_link_back_up_the_tree_finds_nothing_twice(tmp_path):
    wav(tmp_path / "day" / "take.wav", noise(2))
    (tmp_path / "day" / "up").symlink_to(Path(".."), target_is_directory=True)
    assert list(layout(tmp_path, tmp_path / "day", tmp_path / "day" / "take.wav")) == ["day/take"]


@pytest.mark.parametrize("origin", [0, NOON])
def test_tracks_are_aligned_by_time_and_padded_never_cut(tmp_path, origin):
    audio = noise(3, 3000)
    audio[1, :700] = audio[0, 2000:] = audio[2, 2900:] = 0
    wav(tmp_path / "a.wav", audio[0, :2000], at=origin)
    wav(tmp_path / "b.wav", audio[1, 700:], at=origin + 700)
    wav(tmp_path / "c.wav", audio[2, :2900])
    heard, warnings = load(tmp_path)
    np.testing.assert_array_equal(heard, audio)
    assert "b.wav was aligned" in warnings
    assert "Each of a.wav and c.wav ends 0.006 to 0.062 s early" in warnings
    assert find_takes([tmp_path])[0].metadata.time_reference == origin


def test_lower_rates_are_resampled_to_the_highest_with_no_delay(tmp_path):
    def tones(rate):
        return sum(0.2 * np.sin(2 * np.pi * hz * np.arange(rate) / rate) for hz in (440, 9000))

    wav(tmp_path / "a.wav", tones(48000), rate=48000, bits=32, at=48000 * 60)
    wav(tmp_path / "b.wav", tones(44100), rate=44100, bits=32, at=44100 * 60)
    with open_take(*find_takes([tmp_path])) as recording:
        assert (recording.rate, recording.samples) == (48000, 48000)
        assert "b.wav was resampled from 44100 to 48000 Hz." in recording.warnings
        for start in (1000, 12345, 40001):
            np.testing.assert_allclose(*recording.read(start, start + 3000), atol=2e-6)


NAMES = st.tuples(
    st.sampled_from(["A101", "A101_1", "take 2", "Gtr", "0000000", "歌"]),
    st.sampled_from(["", "1", "2", "_1", "_2", "_01", "_Tr1", "_Tr2", "_MIX", "-250101_0000"]),
    st.sampled_from(["", "", ".L", ".R", "-0001"]),
).map("".join)
FILES = st.tuples(
    st.sampled_from([1, 1, 2, 3]),
    st.sampled_from([0, 100, 100, 300]),
    st.sampled_from([None, 0, NOON, NOON + 50, NOON + 100]),
    st.sampled_from(["", "", "x", "y"]),
)


@settings(max_examples=150)
@given(st.dictionaries(NAMES, FILES, min_size=1, max_size=8))
def test_every_file_is_in_exactly_one_take(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("any")
    for seed, (name, (channels, frames, at, family)) in enumerate(files.items()):
        wav(folder / f"{name}.wav", noise(channels, frames, seed), at=at, family=family)
    takes = find_takes([folder])
    assert sorted(file.path.stem for take in takes for file in take.files) == sorted(files)
    for take in takes:
        assert [channel for track in take.tracks for channel in track.channels] == list(range(take.channels))
        assert min(take.offsets) == 0
