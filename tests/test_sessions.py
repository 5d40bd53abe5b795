"""Band sessions on default settings: roles, drums, productions, the user's word, and the last check."""

import json
from functools import cache

import numpy as np
import pytest
import soundfile as sf
from recorders import run
from scipy.signal import butter, sosfilt
from sessions import DRUMS, kit, live_band, parts, production

import separator
from separator.analysis.links import Links
from separator.analysis.own_sound import harm
from separator.analysis.track_names import read_names
from separator.audio.excerpt import Excerpt
from separator.errors import UsageError
from separator.evaluation.metrics import snr
from separator.evaluation.scenes import close_mic_scene, matrix_scene, room_scene
from separator.evaluation.synthesis import talkers
from separator.model.bleed import Cancel
from separator.steps.step import Solution


@cache
def separated(make, named):
    take = make()
    return separator.separate(take.tracks, take.rate, names=take.names if named else ())


def with_options(take, **options):
    return separator.separate(take.tracks, take.rate, names=take.names, **options)


def gain_db(take, stems):
    return snr(stems, take.truth) - snr(take.tracks, take.truth)


def level_db(x):
    return 10 * np.log10(np.mean(np.square(x, dtype=float), axis=-1))


def after(take, seconds, start, stop):
    return slice(int((seconds + start) * take.rate), int((seconds + stop) * take.rate))


def roles(result):
    return [track.role for track in result.diagnostics.tracks for _ in track.channels]


def as_folder(folder, take, numbered="{number:02}_{name}"):
    folder.mkdir()
    for number, name in enumerate(dict.fromkeys(take.names), 1):
        path = folder / f"{numbered.format(number=number, name=name)}.wav"
        sf.write(path, take.select(name).tracks.T, take.rate, "FLOAT")
    return folder


@pytest.mark.parametrize("named", [True, False])
def test_drums_lose_the_kit_and_the_overheads_and_room_keep_it(named):
    take, result = kit(), separated(kit, named)
    assert roles(result) == ["drum"] * 4 + ["ambient"] * 4
    assert gain_db(take, result.stems)[:4].min() > 9
    np.testing.assert_array_equal(result.stems[4:], take.tracks[4:])
    assert {(q.verdict, q.estimated_sdr_db) for q in result.diagnostics.quality[4:]} == {("unchanged", None)}
    assert all(q.cause for q in result.diagnostics.quality[4:])


@pytest.mark.parametrize("rate", [48_000, 96_000])
def test_cymbals_leave_the_toms_at_any_rate(rate):
    take = kit(8, rate, 1, (1,))
    stems, treble = with_options(take).stems, butter(4, 6000, "high", fs=rate, output="sos")
    left, bleed = (level_db(sosfilt(treble, x - take.truth)) for x in (stems, take.tracks))
    assert (left - bleed)[2:4].max() < -12
    assert gain_db(take, stems)[:4].min() > 9


def test_attacks_ghost_notes_and_decays_are_kept():
    take, stems = kit(), separated(kit, True).stems
    for row, drum in enumerate(DRUMS):
        for seconds, velocity in take.hits[drum]:
            attack = after(take, seconds, 0, 0.03)
            kept = level_db(stems[row, attack]) - level_db(take.truth[row, attack])
            assert abs(kept) < (0.3 if velocity > 0.5 else 1.5), (drum, seconds)
    for seconds, _ in take.hits["Floor"][1::2]:
        decay = after(take, seconds, 0.3, 0.55)
        assert level_db(stems[3, decay]) == pytest.approx(level_db(take.truth[3, decay]), abs=1.5)


def test_a_tom_that_is_struck_in_one_bar_of_a_long_take_is_found():
    take = kit(80, 32_000, 2, (31,)).select("Kick", "Snare", "Tom", "Overheads")
    result = with_options(take)
    assert roles(result)[:3] == ["drum"] * 3
    assert gain_db(take, result.stems)[2] > 15


def test_a_tom_that_is_never_struck_is_left_and_the_reason_given():
    take = kit(8, 44_100, 3, ())
    result = with_options(take)
    np.testing.assert_array_equal(result.stems[3], take.tracks[3])
    assert roles(result)[:4] == ["drum"] * 4
    assert "no hit of its own" in result.diagnostics.quality[3].cause
    assert level_db(with_options(take, clean=["Floor"]).stems[3] - take.tracks[3]) > -60


def test_two_mics_on_one_drum_both_keep_it():
    take = kit()
    under = 0.5 * np.roll(take.truth[1], 20) + 0.1 * take.tracks[0]
    tracks, truth = np.vstack([take.tracks, under]), 0.5 * np.roll(take.truth[1], 20)
    stems = separator.separate(tracks, take.rate, names=[*take.names, "Snare Bottom"]).stems
    assert snr(stems[1], take.truth[1]) > snr(take.tracks[1], take.truth[1]) + 9
    assert snr(stems[-1], truth) > snr(under, truth) + 6


def test_a_group_of_kit_mics_keeps_each_other():
    take = kit()
    stems = with_options(take, groups=[["Kick", "Snare", "Overheads"]]).stems
    np.testing.assert_array_equal(stems[:2], take.tracks[:2])
    assert gain_db(take, stems)[2:4].min() > 9


def test_a_stereo_drum_track_keeps_its_image():
    take = kit()
    tracks = np.vstack(
        [take.tracks[:2], [[1], [0.4]] * take.tracks[2] + [[0], [0.1]] * take.tracks[3], take.tracks[4:]]
    )
    stems = separator.separate(
        tracks, take.rate, names=["Kick", "Snare", "Toms", "Toms", *take.names[4:]]
    ).stems
    assert snr(stems[2], take.truth[2]) > snr(tracks[2], take.truth[2]) + 5
    assert np.ptp(level_db(stems[2:4]) - level_db(tracks[2:4])) < 0.8


def test_rounding_in_the_tracks_does_not_change_the_stems():
    """The bass and the guitar share notes, and their filters must settle all the same."""
    take = live_band()
    rounded = take.tracks * np.random.default_rng(0).normal(1, 1e-7, take.tracks.shape)
    again = separator.separate(rounded.astype(np.float32), take.rate, names=take.names)
    assert snr(again.stems, separated(live_band, True).stems).min() > 40


def test_an_amplifier_is_not_rated_down_for_a_leak_that_its_di_seems_to_have_too():
    take, result = live_band(), separated(live_band, True)
    amplifier = take.row("Bass Amp")
    true_db = snr(result.stems, take.truth)[amplifier]
    assert true_db > 18
    assert true_db - 10 < result.diagnostics.quality[amplifier].estimated_sdr_db < true_db + 4


@pytest.mark.parametrize("named", [True, False])
def test_a_live_band_is_cleaned_and_its_direct_tracks_are_untouched(named):
    take, result = live_band(), separated(live_band, named)
    assert roles(result) == ["drum"] * 4 + ["ambient"] * 2 + ["close"] * 3 + ["direct"] * 3
    gains = gain_db(take, result.stems)
    assert gains[[0, 1, 2, 3, 6, 7, 8]].min() > 8
    assert gains[4:6].min() > (10 if named else -0.01)
    np.testing.assert_array_equal(result.stems[9:], take.tracks[9:])
    assert [take.row("Bass Amp"), take.row("Bass DI")] in result.diagnostics.details["groups"]
    rated = np.array([q.estimated_sdr_db for q in result.diagnostics.quality], float)
    miss = np.minimum(rated, 25) - np.minimum(snr(result.stems, take.truth), 25)
    assert np.sum((miss > 4) | (miss < -10)) <= 1


def test_a_playback_track_is_taken_from_the_mic_that_hears_it():
    rate, (_, guitar, vocal, piano, _) = 44_100, parts()
    scene = close_mic_scene([vocal, guitar, piano], rate, owners=(0, 1)).with_noise("white", 60)
    tracks = np.vstack([scene.mixture, piano])
    result = separator.separate(tracks, rate, names=["Vox", "Gtr", "Playback"])
    np.testing.assert_array_equal(result.stems[2], piano.astype(np.float32))
    assert (snr(result.stems[:2], scene.truth) - snr(scene.mixture, scene.truth) > [20, 7]).all()
    assert "Playback" in result.diagnostics.tracks[0].removed_from


@pytest.mark.parametrize("named", [True, False])
def test_a_production_comes_back_as_it_went_in(named):
    result = separated(production, named)
    np.testing.assert_array_equal(result.stems, production().tracks)
    assert set(roles(result)) == {"direct"}
    assert {q.verdict for q in result.diagnostics.quality} == {"unchanged"}


def test_mono_tracks_that_are_one_matrix_mix_are_still_unmixed():
    scene = matrix_scene(parts()[:3], 44_100)
    result = separator.separate(scene.mixture, scene.rate, names=["Bass DI", "Kick", "Room"])
    assert result.diagnostics.method == "fastica"
    assert not result.diagnostics.tracks


def test_talkers_named_like_drums_and_direct_boxes_are_cleaned_as_talkers():
    scene = close_mic_scene(talkers(3, 10, 16_000), 16_000).with_noise("white", 60)
    result = separator.separate(scene.mixture, scene.rate, names=["Tom", "Di", "Floor"])
    assert roles(result) == ["close"] * 3
    assert (snr(result.stems, scene.truth) - snr(scene.mixture, scene.truth)).min() > 12


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("08_BassDI", "direct"),
        ("Kick Sample", "direct"),
        ("Bass Drum", "drum"),
        ("HiHat", "drum"),
        ("07_Tom3", "tom"),
        ("Tom Vox", "close"),
        ("OHL", "overhead"),
        ("DrumsRoom2", "room"),
        ("Diana", None),
        ("Bottom", None),
        ("Ballroom", None),
    ],
)
def test_names_hint_at_roles(name, hint):
    assert read_names([name, "Other"])[0].hint == hint


def test_a_word_in_every_name_hints_at_nothing():
    assert [name.hint for name in read_names(["Living Room_Tr1", "Living Room_Kick"])] == [None, "drum"]


def test_a_track_that_is_left_still_helps_the_others():
    take = live_band()
    result = with_options(take, leave=["Gtr", "Snare"])
    np.testing.assert_array_equal(result.stems[[1, 7]], take.tracks[[1, 7]])
    assert result.diagnostics.quality[7].cause == "you asked to leave it"
    usual = gain_db(take, separated(live_band, True).stems)
    assert (gain_db(take, result.stems) > usual - 3)[[0, 2, 3, 6, 8]].all()


def test_a_room_mic_is_cleaned_if_the_user_says_so():
    scene = close_mic_scene(talkers(3, 10, 16_000), 16_000).with_noise("white", 60)
    names = ["Anna", "Ben", "Audience"]
    usual, forced = (separator.separate(scene.mixture, scene.rate, names=names, clean=c) for c in ([], [2]))
    np.testing.assert_array_equal(usual.stems[2], scene.mixture[2])
    assert snr(forced.stems[2], scene.truth[2]) > snr(scene.mixture[2], scene.truth[2]) + 10


def test_a_mixdown_that_is_left_comes_back_and_cancels_nothing():
    scene = close_mic_scene(talkers(2, 10, 16_000), 16_000).with_noise("white", 60)
    tracks = np.vstack([scene.mixture, scene.mixture.sum(axis=0)])
    stems = separator.separate(tracks, scene.rate, leave=[2]).stems
    np.testing.assert_array_equal(stems[2], tracks[2])
    assert (snr(stems[:2], scene.truth) - snr(scene.mixture, scene.truth)).min() > 12


def test_single_tracks_take_a_strength_of_their_own_and_the_estimate_follows():
    take, usual = kit(), separated(kit, True)
    result = with_options(take, strengths={"Tom": 0.5, "Floor": 0})
    np.testing.assert_allclose(result.stems[:2], usual.stems[:2], atol=1e-6)
    np.testing.assert_allclose(result.stems[2], (usual.stems[2] + take.tracks[2]) / 2, atol=1e-5)
    np.testing.assert_array_equal(result.stems[3], take.tracks[3])
    half, true = result.diagnostics.quality[2].estimated_sdr_db, snr(result.stems[2], take.truth[2])
    assert true - 5 < half < true + 2
    assert half < usual.diagnostics.quality[2].estimated_sdr_db - 2


@pytest.mark.parametrize("options", [{"leave": [0]}, {"strength": 0.5}, {"strengths": {1: 2}}])
def test_options_for_tracks_are_refused_where_the_stems_are_sources(options):
    voices = talkers(2, 6, 16_000)
    for scene in (matrix_scene(voices, 16_000), room_scene(voices, 16_000)):
        with pytest.raises(UsageError, match="session of tracks"):
            separator.fit(scene.mixture, scene.rate, **options)


@pytest.mark.parametrize(("lost", "kept"), [(0.3, 0.85), (0.9, 1)])
def test_a_stem_that_lost_its_own_sound_is_redone_more_gently_or_handed_back(monkeypatch, lost, kept):
    def gutting(context):
        """As if the fit had found that part of the first track, and nothing else, to be bleed."""
        response = np.zeros((1, 3, 3, 257), np.complex64)
        response[0, 0, 0] = lost
        return Solution(stages=(Cancel(512, 256, response, 0),), mics=(0, 1, 2))

    monkeypatch.setattr("separator.steps.bleed.fit", gutting)
    scene = close_mic_scene(talkers(3, 4, 16_000), 16_000).with_noise("white", 60)
    result = separator.separate(scene.mixture, scene.rate, method="bleed")
    np.testing.assert_allclose(result.stems[0], kept * scene.mixture[0], atol=1e-6 * (kept < 1))
    if kept < 1:
        assert result.diagnostics.warnings[0].endswith("harm to the track's own sound: Track 1.")
    else:
        assert result.diagnostics.quality[0].cause == "cleaning took away its own sound"


def test_a_stereo_image_that_moves_counts_as_harm():
    track = kit().tracks[4:6]
    assert harm(track, track * [[1], [0.85]], 44_100) == "moved its stereo image"
    assert harm(track, track * 0.95, 44_100) is None


def test_the_estimate_sees_a_talker_who_has_no_mic():
    voices = talkers(3, 18, 16_000)
    voices *= np.arange(voices.shape[1]) // 32_000 % 3 == np.arange(3)[:, None]
    scene = close_mic_scene(voices, 16_000).with_noise("white", 60)
    whole, lacking = (separator.separate(scene.mixture[:mics], scene.rate) for mics in (3, 2))
    assert {q.verdict for q in whole.diagnostics.quality} == {"good"}
    for quality, true in zip(lacking.diagnostics.quality, snr(lacking.stems, scene.truth[:2]), strict=True):
        assert quality.estimated_sdr_db == pytest.approx(true, abs=4)
        assert "no microphone of its own" in quality.cause


def test_a_model_cleans_another_take_in_blocks_of_any_size_and_from_any_place():
    model, take = separated(kit, True).model, kit(8, 44_100, 5, (1,))
    whole = model.transform(take.tracks)
    assert gain_db(take, whole)[:4].min() > 8
    blocks = np.array_split(take.tracks, 400, axis=1)
    np.testing.assert_allclose(np.hstack(list(model.transform_blocks(blocks))), whole, atol=1e-6)
    start, settled = 50_001, 3 * take.rate
    passage = model.transform(take.tracks[:, start:], start)
    np.testing.assert_allclose(passage[:, settled:], whole[:, start + settled :], atol=2e-4)


@pytest.mark.parametrize(("milliseconds", "least_db"), [(150, 6), (45, 3)])
def test_a_band_keeps_to_a_latency_limit(milliseconds, least_db):
    take = live_band()
    result = with_options(take, max_latency=milliseconds)
    assert result.model.stream().latency <= milliseconds * take.rate / 1000
    assert gain_db(take, result.stems)[:4].min() > least_db


def test_the_command_says_what_it_did_to_each_track(tmp_path):
    take = kit()
    folder = as_folder(tmp_path / "gig", take, "{number}0_{name}")
    done = run("separate", folder, "-o", tmp_path / "out", "--leave", "kick", "--strength", "Tom,Floor=1.5")
    assert done.exit_code == 0
    out = tmp_path / "out" / "gig"
    stems = sorted(out.glob("*.wav"))
    assert [(path.stem, sf.info(path).channels) for path in stems] == [
        *((f"0{number}-{name}", 1) for number, name in enumerate(DRUMS, 1)),
        ("05-Overheads", 2),
        ("06-Room", 2),
    ]
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "01-Kick.wav drum unchanged you asked to leave it" in lines
    assert "06-Room.wav ambient unchanged a room mic is meant to hear everything" in lines
    assert any(line.startswith("03-Tom.wav drum good removed bleed at -1") for line in lines)
    report = json.loads((out / "report.json").read_text())
    assert (report["options"]["leave"], report["options"]["strengths"]) == ([0], {"2": 1.5, "3": 1.5})
    tom = report["diagnostics"]["tracks"][2]
    assert {"10_Kick", "20_Snare"} & set(tom["removed_from"])
    removed = level_db(take.tracks[2] - sf.read(stems[2])[0]) - level_db(take.tracks[2])
    assert tom["removed_db"] == pytest.approx(removed, abs=0.2)
    assert "(ambient): unchanged, as a room mic" in " ".join((out / "report.html").read_text().split())

    assert run("apply", out, folder, "-o", tmp_path / "again", "--no-report").exit_code == 0
    again = json.loads((tmp_path / "again" / "gig" / "report.json").read_text())["diagnostics"]
    assert again["tracks"] == report["diagnostics"]["tracks"]
    assert [q["verdict"] for q in again["quality"]] == [
        q["verdict"] for q in report["diagnostics"]["quality"]
    ]
    assert all(path.read_bytes() == (tmp_path / "again" / "gig" / path.name).read_bytes() for path in stems)


def test_one_name_may_choose_several_tracks():
    take = kit()
    names = ["Kick", "Snare Bottom", "Tom1", "FloorTom", *take.names[4:]]
    stems = separator.separate(take.tracks, take.rate, names=names, leave="tom").stems
    assert [np.array_equal(x, y) for x, y in zip(stems[:4], take.tracks, strict=False)] == [
        False,
        False,
        True,
        True,
    ]


def test_a_rooms_stems_are_not_named_after_the_mics(tmp_path):
    scene = room_scene(talkers(2, 8, 16_000), 16_000, rt60=0.2)
    for name, mic in zip(("Anna", "Ben"), scene.mixture, strict=True):
        sf.write(tmp_path / f"{name}.wav", mic, scene.rate, "FLOAT")
    assert run("separate", *tmp_path.glob("*.wav"), "-o", tmp_path / "out", "--no-report").exit_code == 0
    assert sorted(path.name for path in tmp_path.glob("out/*/*.wav")) == ["01-Source.wav", "02-Source.wav"]


@pytest.mark.parametrize("names", [["Snare", "Lead Vox", "Backing Vox"], []])
def test_a_singer_is_cleaned_though_the_loudest_moments_of_their_mic_are_a_drums(names):
    rate, dry = 44_100, talkers(3, 12, 44_100)
    beat = np.exp(-(np.arange(dry.shape[1]) % (rate // 2)) / (0.04 * rate))
    dry[0] = 30 * dry[1].std() * beat * np.random.default_rng(0).normal(size=len(beat))
    scene = close_mic_scene(dry, rate).with_noise("white", 80)
    result = separator.separate(scene.mixture, rate, names=names)
    before, after = (snr(x[1:], scene.truth[1:]) for x in (scene.mixture, result.stems))
    assert before.max() < 0
    assert (after - before).min() > 12


def test_an_unnamed_amplifier_keeps_its_sound_though_its_mic_also_holds_what_its_di_does_not():
    rate, (bass, guitar, vocal, piano, _) = 44_100, parts()
    noises = piano * (np.arange(len(piano)) % (4 * rate) < rate // 2)  # as a player's knocks and feedback
    amplified = np.roll(bass / bass.std() + 0.8 * noises / noises.std(), 30)
    scene = close_mic_scene([0.1 * amplified, guitar, vocal], rate, gain_spread_db=0)
    amp = 0.1 * amplified + scene.images[1:, 0].sum(axis=0) * 0.1 / scene.truth[0].std()
    result = separator.separate(np.vstack([bass, amp, scene.mixture[1:]]), rate)
    assert snr(result.stems[1], 0.1 * amplified) > snr(amp, 0.1 * amplified) - 1


@pytest.mark.parametrize("shift", [-3, 2, 4])
def test_a_layer_that_an_equaliser_moved_by_a_few_samples_is_no_bleed(shift):
    take = production()
    tracks = take.tracks.copy()
    tracks[1] = np.roll(tracks[1], shift)
    assert Links.of(Excerpt(tracks, take.rate)).layered[0, 1]
    assert np.array_equal(separator.separate(tracks, take.rate).stems, tracks)
