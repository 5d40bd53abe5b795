"""Stem files: their samples, names, formats and metadata."""

import dataclasses
import struct
from contextlib import ExitStack

import av
import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from recorders import (
    NOON,
    RATE,
    bext,
    chunk,
    load,
    mixture,
    record_in,
    run,
    separate,
    snapshot,
    stems_in,
    wav,
)
from wavinfo import WavInfoReader

from separator.audio.formats.files import probe
from separator.audio.formats.metadata import Marker, Metadata
from separator.audio.formats.writer import Form, WavWriter, wav_header
from separator.model import Model
from separator.model.stages import Matrix
from separator.model.storage import load_model, save_model
from separator.report.record import read_record


def apply_matrix(folder, path, unmixing, *flags, **fields):
    """Stems by a known matrix, so that the expected samples are known too."""
    every = tuple(range(len(unmixing)))
    stages = (Matrix(np.float32(unmixing)),)
    model = Model(method="bleed", rate=RATE, channels=len(every), used=every, mics=every, stages=stages)
    save_model(dataclasses.replace(model, **fields), folder / "known.npz")
    result = run("apply", folder / "known.npz", path, "-o", folder / "out", "--no-report", "--force", *flags)
    assert result.exit_code == 0, result.output
    return folder / "out" / path.stem, result


def test_stems_are_the_models_output_in_float_with_the_takes_time_and_names(tmp_path):
    audio = 40 * mixture(3)
    take = wav(
        tmp_path / "take.wav", audio, bits=32, at=2**32 + NOON, names=["Vocal", "Bäss & 歌", "../Keys"]
    )
    separate(take, "-o", tmp_path / "out")
    folder = tmp_path / "out" / "take"
    files = sorted(folder.glob("*.wav"))
    assert [path.name for path in files] == ["01-Vocal.wav", "02-Bäss & 歌.wav", "03-_Keys.wav"]
    np.testing.assert_array_equal(stems_in(folder), load_model(folder / "model.npz").transform(audio))
    assert stems_in(folder).max() > 1
    for path, name in zip(files, ["Vocal", "Bäss & 歌", "../Keys"], strict=True):
        about = WavInfoReader(path)
        assert (sf.info(path).subtype, sf.info(path).samplerate) == ("FLOAT", RATE)
        assert about.bext.time_reference == 2**32 + NOON
        assert [track.name for track in about.ixml.track_list] == [name]
        assert path.read_bytes().index(b"bext") < path.read_bytes().index(b"data")


SLATE = chunk(
    b"iXML",
    b"<BWFXML><SPEED><NOTE>fast</NOTE><TIMECODE_RATE>24000/1001</TIMECODE_RATE>"
    b"<TIMECODE_FLAG>NDF</TIMECODE_FLAG>"
    b"<TIMESTAMP_SAMPLE_RATE>%d</TIMESTAMP_SAMPLE_RATE></SPEED><PROJECT>Tom &amp; Co</PROJECT>"
    b"<SCENE>12A</SCENE><TAKE>003</TAKE><TAPE>18Y12M31</TAPE><NOTE>plane</NOTE></BWFXML>"
    % (RATE + RATE // 1000),
)


def cues(*markers):
    points = b"".join(struct.pack("<II4sIII", i, 0, b"data", 0, 0, at) for i, (at, _) in enumerate(markers))
    labels = b"".join(
        chunk(b"labl", struct.pack("<I", i) + label.encode() + b"\0") for i, (_, label) in enumerate(markers)
    )
    region = chunk(b"ltxt", struct.pack("<II4s8x", 0, 500, b"rgn "))
    return chunk(b"cue ", struct.pack("<I", len(markers)) + points) + chunk(
        b"LIST", b"adtl" + labels + region
    )


def slated_take(path):
    description = b"sSCENE=12A\r\nsTRK1=Boom\r\nsTRK2=Ann\r\nsNOTE=caf\xc3\xa9\r\n"
    head = bext(NOON, description, b"2024-05-0612:00:00") + SLATE
    return wav(path, mixture(), before=head, after=cues((1600, "Verse"), (8000, "Припев")))


def test_stems_carry_the_slate_the_description_and_the_markers(tmp_path):
    folder, _ = apply_matrix(tmp_path, slated_take(tmp_path / "take.wav"), np.eye(2))
    about = WavInfoReader(folder / "02-Ann.wav", info_encoding="utf-8", bext_encoding="utf-8")
    xml = about.ixml
    assert (xml.project, xml.scene, xml.take, xml.tape) == ("Tom & Co", "12A", "003", "18Y12M31")
    fields = ["NOTE", "SPEED/TIMECODE_RATE", "SPEED/TIMECODE_FLAG", "SPEED/TIMESTAMP_SAMPLE_RATE"]
    assert [xml.parsed.findtext(field) for field in fields] == ["plane", "24000/1001", "NDF", "16016"]
    assert about.bext.description == "sSCENE=12A\r\nsTRK1=Ann\r\nsNOTE=café\r\n"
    assert (about.bext.time_reference, about.bext.originator_date) == (NOON, "2024-05-06")
    assert list(about.cues.each_cue()) == [(1, 1600), (2, 8000)]
    assert (about.cues.label_and_note(2)[0], about.cues.range(1)) == ("Припев", 500)
    np.testing.assert_array_equal(stems_in(folder), mixture())


def test_flac_stems_carry_them_as_comments(tmp_path):
    folder, _ = apply_matrix(tmp_path, slated_take(tmp_path / "take.wav"), np.eye(2), "--format", "flac")
    with av.open(folder / "02-Ann.flac") as file:
        assert {"SCENE": "12A", "TAKE": "003", "TIMECODE_RATE": "24000/1001"}.items() <= file.metadata.items()
        assert [chapter["metadata"]["title"] for chapter in file.chapters()] == ["Verse", "Припев"]
    again = probe(folder / "02-Ann.flac").metadata
    assert (again.time_reference, again.date) == (NOON, b"2024-05-0612:00:00")
    assert again.markers == (Marker(1600, label="Verse"), Marker(8000, label="Припев"))


def test_markers_move_with_their_files_and_are_not_doubled(tmp_path):
    audio = mixture()
    wav(tmp_path / "song" / "a.wav", audio[0], at=NOON, after=cues((1000, "both")))
    wav(
        tmp_path / "song" / "b.wav",
        audio[1, ::2],
        rate=RATE // 2,
        at=NOON // 2 + 200,
        after=cues((300, "both"), (900, "b")),
    )
    folder, _ = apply_matrix(tmp_path, tmp_path / "song", np.eye(2))
    markers = probe(folder / "01-a.wav").metadata.markers
    assert [(marker.position, marker.label) for marker in markers] == [(1000, "both"), (2200, "b")]


def test_a_stamp_that_counts_at_an_earlier_files_rate_keeps_its_time(tmp_path):
    speed = b"<SPEED><TIMESTAMP_SAMPLE_RATE>48000</TIMESTAMP_SAMPLE_RATE></SPEED>"
    take = wav(tmp_path / "take.wav", mixture(), before=bext(3 * NOON) + chunk(b"iXML", speed))
    folder, _ = apply_matrix(tmp_path, take, np.eye(2))
    assert WavInfoReader(min(folder.glob("*.wav"))).bext.time_reference == NOON


def test_a_take_of_many_blocks_is_written_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("separator.audio.recording.BLOCK_VALUES", 999)
    folder, _ = apply_matrix(tmp_path, wav(tmp_path / "take.wav", mixture()), np.eye(2))
    np.testing.assert_array_equal(stems_in(folder), mixture())


@pytest.mark.parametrize("stem_format", ["float", "wav24", "flac16"])
def test_the_same_input_gives_the_same_bytes_by_separate_and_by_apply(tmp_path, stem_format):
    take = wav(tmp_path / "take.wav", mixture())
    for out in "ab":
        separate(take, "-o", tmp_path / out, "--format", stem_format, "--seed", 3)
    first = snapshot(tmp_path / "a")
    assert first == snapshot(tmp_path / "b")
    run("apply", tmp_path / "a" / "take", take, "-o", tmp_path / "c", "--format", stem_format, "--no-report")
    applied = snapshot(tmp_path / "c")
    assert [name for name in first if first[name] != applied[name]] == ["take/report.json"]
    assert record_in(tmp_path / "c" / "take")["applied_model"] == "model.npz"


@pytest.mark.parametrize(
    ("stem_format", "bits"), [("wav24", 24), ("wav16", 16), ("flac", 24), ("flac16", 16)]
)
def test_whole_number_formats_are_dithered_without_bias(tmp_path, stem_format, bits):
    audio = mixture(frames=2 * RATE + 1)
    audio[:, :1000] = 0
    take = wav(tmp_path / "take.wav", audio)
    folder, _ = apply_matrix(tmp_path, take, 0.7 * np.eye(2), "--format", stem_format)
    assert {sf.info(path).subtype for path in folder.glob("0*")} == {f"PCM_{bits}"}
    error = (stems_in(folder, "0*").astype(float) - np.float32(0.7) * audio) * 2 ** (bits - 1)
    assert not error[:, :1000].any()
    assert abs(error.mean()) < 0.01
    assert error[:, 1000:].std() == pytest.approx(0.5, abs=0.01)  # triangular dither and rounding
    assert abs(np.corrcoef(error)[0, 1]) < 0.03
    assert record_in(folder)["gain_db"] == 0


@pytest.mark.parametrize("stem_format", ["wav16", "flac"])
def test_stems_that_would_clip_share_one_reported_gain(tmp_path, stem_format):
    audio = mixture()
    audio[1, -5] = -4
    folder, result = apply_matrix(
        tmp_path, wav(tmp_path / "t.wav", audio, bits=32), np.eye(2), "--format", stem_format
    )
    gain_db = record_in(folder)["gain_db"]
    assert gain_db == pytest.approx(-12.04, abs=0.01)
    assert "lowered by 12.04 dB" in result.stderr
    np.testing.assert_allclose(stems_in(folder, "0*"), audio * 10 ** (gain_db / 20), atol=2 / 32768)


def test_a_stereo_track_stays_stereo_and_stem_plus_bleed_is_the_track(tmp_path):
    audio = mixture(3)
    wav(tmp_path / "song" / "01_Vocal.wav", audio[0])
    wav(tmp_path / "song" / "Piano.wav", audio[1:])
    folder, _ = apply_matrix(tmp_path, tmp_path / "song", np.eye(3) - 0.1, "--keep-bleed")
    assert [path.name for path in sorted(folder.glob("*.wav"))] == ["01-Vocal.wav", "02-Piano.wav"]
    stems, bleed = (
        np.vstack([sf.read(path, always_2d=True)[0].T for path in sorted(place.glob("*.wav"))])
        for place in (folder, folder / "bleed")
    )
    np.testing.assert_allclose(stems, (np.eye(3) - 0.1) @ audio, atol=1e-7)
    np.testing.assert_allclose(stems + bleed, audio, atol=1e-7)


def test_stems_that_share_a_mic_have_distinct_names(tmp_path):
    take = wav(tmp_path / "take.wav", mixture(), names=["Near", "é" * 300])
    folder, _ = apply_matrix(tmp_path, take, np.eye(2), method="room", mics=(1, 1))
    assert [path.name for path in sorted(folder.glob("*.wav"))] == ["01-Source.wav", "02-Source.wav"]
    assert [stem.name for stem in read_record(folder).stems] == ["Source 1", "Source 2"]


def test_tracks_of_one_long_name_have_distinct_names_that_fit(tmp_path):
    take = wav(tmp_path / "take.wav", mixture(), names=["é" * 300] * 2)
    folder, _ = apply_matrix(tmp_path, take, np.eye(2), method="bleed", mics=(0, 1))
    assert [path.name for path in sorted(folder.glob("*.wav"))] == [f"0{n}-{'é' * 60}.wav" for n in (1, 2)]
    assert [stem.name for stem in read_record(folder).stems] == ["é" * 300, "é" * 300 + " (2)"]


def test_past_4_gib_a_stem_is_rf64(tmp_path):
    frames, path = 2**30 + 5, tmp_path / "long.wav"
    header = wav_header(1, frames, RATE, 32, Metadata(time_reference=NOON, names=("Vocal",)))
    with path.open("wb") as file:
        file.write(header)
        file.seek(len(header) + 4 * (frames - 1))
        file.write(struct.pack("<f", 0.25))
    assert (sf.info(path).format, sf.info(path).frames) == ("RF64", frames)
    assert sf.read(path, start=-1)[0] == [0.25]
    assert struct.unpack_from("<Q", header, 20) == (path.stat().st_size - 8,)
    assert WavInfoReader(path).bext.time_reference == NOON


def test_every_container_gives_the_stems_of_the_clean_wav(tmp_path):
    separate(wav(tmp_path / "clean.wav", mixture()), "-o", tmp_path / "out")
    for container in ("RF64", "W64", "AIFF", "CAF", "FLAC"):
        sf.write(tmp_path / f"{container}.{container}", mixture().T, RATE, "PCM_24")
        separate(tmp_path / f"{container}.{container}", "-o", tmp_path / "out")
        np.testing.assert_array_equal(*(stems_in(tmp_path / "out" / name) for name in (container, "clean")))


@given(
    arrays(
        np.float32, st.tuples(st.integers(1, 5), st.integers(1, 50)), elements=st.floats(-1e6, 1e6, width=32)
    )
)
def test_float_wavs_round_trip(tmp_path_factory, audio):
    path = tmp_path_factory.getbasetemp() / "round.wav"
    with ExitStack() as stack:
        WavWriter(path, Form(channels=len(audio), frames=audio.shape[1], rate=44100), stack).write(audio)
    np.testing.assert_array_equal(load(path)[0], audio)
    np.testing.assert_array_equal(sf.read(path, dtype="float32", always_2d=True)[0].T, audio)


@pytest.mark.parametrize("gains", [(1, 1), (1, -0.5), (0, 1)], ids=["dual mono", "panned", "half dead"])
def test_a_stereo_track_with_one_usable_side_stays_stereo(tmp_path, gains):
    audio = mixture()
    wav(tmp_path / "song" / "Bass.wav", audio[0])
    wav(tmp_path / "song" / "Keys.wav", np.outer(gains, audio[1]), bits=32)
    flags = ("--method", "bleed", "--keep-bleed")
    assert run("separate", tmp_path / "song", "-o", tmp_path / "out", *flags).exit_code == 0
    folder = tmp_path / "out" / "song"
    stem, bleed = (sf.read(folder / name)[0].T for name in ("02-Keys.wav", "bleed/02-Keys bleed.wav"))
    assert stem.any()
    np.testing.assert_allclose(stem, np.outer(gains, stem[gains.index(1)]), atol=1e-7)
    np.testing.assert_allclose(stem + bleed, np.outer(gains, audio[1]), atol=1e-7)


@pytest.mark.parametrize("reference", [0, 2**32 + NOON])
def test_flac_stems_carry_the_time_reference(tmp_path, reference):
    take = wav(tmp_path / "take.wav", mixture(), at=reference, names=["comment=......=1", "Bass"])
    folder, _ = apply_matrix(tmp_path, take, np.eye(2), "--format", "flac")
    for path, name in zip(sorted(folder.glob("*.flac")), ["comment=......=1", "Bass"], strict=True):
        comment = f"TIME_REFERENCE={reference}".encode()
        assert struct.pack("<I", len(comment)) + comment in path.read_bytes()
        with sf.SoundFile(path) as file:
            assert (file.title, file.comment) == (name, "")
    np.testing.assert_allclose(stems_in(folder, "0*"), mixture(), atol=1e-6)
