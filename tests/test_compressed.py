"""Lossy audio and video containers are read whole, in time and in order, and from their own bytes alone."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorders import RATE, bext, converted, encoded, files_of, load, saved, sound, tool, wav

from separator.audio.formats.files import probe
from separator.errors import InputError

CD = 44100
AUDIO = sound(2, CD + 17)
PICTURE = "-f lavfi -i color=s=32x32:d=2 -c:v mpeg4"


def error_db(heard, audio):
    length = min(heard.shape[1], audio.shape[1])
    return 10 * np.log10(np.sum((heard[:, :length] - audio[:, :length]) ** 2) / np.sum(audio**2) + 1e-30)


@pytest.fixture
def source(tmp_path):
    return wav(tmp_path / "source.wav", AUDIO, rate=CD)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.m4a", ""),
        ("a.aac", ""),
        ("a.mp3", ""),
        ("a.wma", ""),
        ("a.ac3", ""),
        ("a.mp2", ""),
        ("a.mka", "-c:a aac"),
        ("fragments.mp4", "-movflags frag_keyframe+empty_moov"),
        ("video.mp4", PICTURE),
        ("video.mkv", PICTURE),
        ("video.mts", f"{PICTURE} -c:a ac3"),
    ],
)
def test_lossy_audio_lines_up_with_its_source(tmp_path, source, name, options):
    heard, warnings = load(converted(source, tmp_path / name, options))
    assert abs(heard.shape[1] - AUDIO.shape[1]) < 2048  # a codec's last frame
    # One sample of delay would leave more error than either bound.
    assert error_db(heard[:, 2048:], AUDIO[:, 2048:]) < min(
        error_db(heard[:, 2048 + lag :], AUDIO[:, 2048:]) for lag in (-1, 1)
    )
    assert error_db(heard[:, 2048:], AUDIO[:, 2048:]) < -12
    assert not warnings


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.wv", ""), ("a.m4a", "-c:a alac"), ("a.oga", "-c:a flac"), ("a.mov", f"{PICTURE} -c:a pcm_s24le")],
)
def test_lossless_audio_is_exact_in_any_container(tmp_path, source, name, options):
    heard, warnings = load(converted(source, tmp_path / name, options))
    np.testing.assert_array_equal(heard, AUDIO)
    assert not warnings


def crc(data, polynomial, bits):
    value = 0
    for byte in data:
        value ^= byte << bits - 8
        for _ in range(8):
            value = value << 1 ^ (polynomial if value >> bits - 1 else 0)
    return value.to_bytes(bits // 8)


@pytest.mark.parametrize("bits", [12, 20])
def test_flac_of_12_and_20_bits_is_exact(tmp_path, bits):
    steps = np.round(sound(2, 256) * 2 ** (bits - 1)).astype(int)
    about = (RATE << 44 | 1 << 41 | bits - 1 << 36 | 256).to_bytes(8)
    header = b"\xff\xf8\x80\x10\0"  # one frame of 256 samples in two channels, each stored verbatim
    body = "".join("00000010" + "".join(f"{step % 2**bits:0{bits}b}" for step in row) for row in steps)
    frame = header + crc(header, 0x107, 8) + int(body, 2).to_bytes(len(body) // 8)
    data = b"fLaC\x80\0\0\x22\1\0\1\0" + bytes(6) + about + bytes(16) + frame + crc(frame, 0x18005, 16)
    np.testing.assert_array_equal(load(saved(tmp_path / "a.flac", data))[0], steps / 2 ** (bits - 1))


def test_every_sound_track_of_a_video_is_read(tmp_path, source):
    split = "-filter_complex channelsplit[l][r] -map [l] -map [r] -c:a pcm_s16le"
    np.testing.assert_array_equal(load(converted(source, tmp_path / "a.mov", split))[0], AUDIO)


@pytest.mark.parametrize(("container", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_files_put_end_to_end_are_each_read_without_their_delay(tmp_path, container, subtype):
    files = [encoded(sound(2, frames, frames), container, subtype, 48000) for frames in (30001, 1000, 20000)]
    apart = np.hstack([load(saved(tmp_path / "part.ogg", data))[0] for data in files])
    heard, warnings = load(saved(tmp_path / "joined.ogg", b"".join(files)))
    assert (heard.shape[1], probe(tmp_path / "joined.ogg").frames, warnings) == (51001, 51001, "")
    np.testing.assert_array_equal(heard, apart)


@pytest.mark.parametrize("second", ["", "-write_xing 0", "-write_xing 0 -id3v2_version 0"])
def test_the_tags_between_joined_mp3s_are_not_audio(tmp_path, source, second):
    files = [
        converted(source, tmp_path / "a.mp3", "-write_id3v1 1 -metadata title=One"),
        converted(source, tmp_path / "b.mp3", second),
    ]
    heard, warnings = load(saved(tmp_path / "joined.mp3", b"".join(path.read_bytes() for path in files)))
    np.testing.assert_array_equal(heard, np.hstack([load(path)[0] for path in files]))
    assert not warnings


@pytest.mark.parametrize("container", ["MP3", "OGG"])
def test_joined_files_of_different_formats_are_read_in_the_richest(tmp_path, container):
    data = encoded(sound(1, 22050), container, rate=22050) + encoded(AUDIO, container, rate=CD)
    heard, _ = load(saved(tmp_path / "joined.ogg", data))
    assert heard.shape == (2, CD + AUDIO.shape[1])
    assert heard[0, :CD].std() > 0.01 and error_db(heard[:, CD:], AUDIO) < -12


def tones(channels):
    """Low enough to pass a codec's filter on the channel that it takes for a subwoofer's."""
    return 0.2 * np.sin(2 * np.pi * np.outer(40 + 8 * np.arange(channels), np.arange(24000) / 48000))


@pytest.mark.parametrize(
    ("writer", "suffix", "channels"),
    [
        *(("libsndfile", suffix, n) for suffix in ("ogg", "opus", "caf") for n in (3, 4, 5, 6, 7, 8)),
        ("libsndfile", "ogg", 9),
        *((writer, "ogg", n) for writer in ("ffmpeg", "sox") for n in (3, 6, 8)),
        *(("ffmpeg", suffix, n) for suffix in ("opus", "m4a") for n in (6, 8)),
        ("ffmpeg", "opus", 5),
        ("ffmpeg", "opus", 7),
        ("ffmpeg", "caf", 6),
    ],
)
def test_channels_come_back_in_the_order_that_the_encoder_was_given(tmp_path, writer, suffix, channels):
    source, path = wav(tmp_path / "source.wav", tones(channels), rate=48000), tmp_path / f"a.{suffix}"
    if writer == "libsndfile":
        kind = {"ogg": ("OGG", "VORBIS"), "opus": ("OGG", "OPUS"), "caf": ("CAF", "ALAC_16")}[suffix]
        saved(path, encoded(tones(channels), *kind, 48000))
    else:
        tool(writer, *["-i"] * (writer == "ffmpeg"), source, *["-c:a", "alac"] * (suffix == "caf"), path)
    heard, warnings = load(path)
    assert (heard[:, :23000] @ tones(channels)[:, :23000].T).argmax(axis=1).tolist() == list(range(channels))
    assert bool(warnings) == (writer == "ffmpeg" and channels in (5, 7))


@pytest.mark.parametrize("suffix", ["opus", "mp3", "flac"])
@pytest.mark.parametrize(
    ("rate", "history"), [(16000, b""), (CD, b"A=PCM,F=44100,W=16\r\n"), (96000, b"F=96000")]
)
def test_a_time_stamp_keeps_its_time_at_another_rate(tmp_path, suffix, rate, history):
    source = wav(
        tmp_path / "source.wav", sound(2, 9000), rate=rate, before=bext(3600 * rate, history=history)
    )
    file = probe(converted(source, tmp_path / f"a.{suffix}"))
    assert (file.metadata.time_reference, file.warnings) == (3600 * file.rate, ())


def test_an_opus_stamp_counts_at_the_rate_that_its_encoder_was_given(tmp_path):
    source = wav(tmp_path / "source.wav", sound(2, 9000), rate=CD, before=bext(3600 * CD))
    path = converted(source, tmp_path / "a.opus")
    assert "48 kHz was assumed" in load(path)[1]  # ffmpeg resamples first, and keeps no trace of the rate
    data = bytearray(path.read_bytes())
    data[40:44], data[22:26] = CD.to_bytes(4, "little"), bytes(4)  # as opusenc writes it
    data[22:26] = crc(data[:47], 0x104C11DB7, 32)[::-1]
    assert probe(saved(path, data)).metadata.time_reference == 3600 * 48000


def test_audio_after_lost_pages_keeps_its_place(tmp_path):
    audio = sound(2, 8 * CD)
    data = bytearray(encoded(audio, "OGG", rate=CD))
    data[len(data) // 2 : len(data) // 2 + 50] = bytes(50)
    heard, warnings = load(saved(tmp_path / "a.ogg", data))
    assert heard.shape == audio.shape and error_db(heard[:, -CD:], audio[:, -CD:]) < -12
    assert "a.ogg has gaps" in warnings


@pytest.mark.parametrize(("name", "options"), [("a.mp3", ""), ("a.m4a", "-movflags faststart"), ("a.wv", "")])
def test_a_file_that_is_cut_short_is_read_with_a_warning(tmp_path, source, name, options):
    data = converted(source, tmp_path / name, options).read_bytes()
    heard, warnings = load(saved(tmp_path / name, data[: 2 * len(data) // 3]))
    assert 0.4 * CD < heard.shape[1] < 0.8 * CD and "cut short" in warnings


def test_a_tag_that_is_not_utf_8_does_not_stop_the_audio(tmp_path, source):
    data = converted(source, tmp_path / "a.m4a", "-metadata title=cafe").read_bytes()
    assert error_db(load(saved(tmp_path / "a.m4a", data.replace(b"cafe", b"caf\xe9")))[0], AUDIO) < -12


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile source.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{file}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp3", "list.m3u8"])
def test_nothing_that_a_playlist_names_is_opened(tmp_path, source, monkeypatch, playlist, name):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = playlist.format(file=source, url=f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3")
        with pytest.raises(InputError, match="not audio"):
            load(saved(tmp_path / name, text.encode()))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_wav_and_flac_are_read_without_loading_pyav(tmp_path):
    wav(tmp_path / "a.wav", AUDIO[0], rate=CD)
    saved(tmp_path / "b.flac", encoded(AUDIO[1:], "FLAC", rate=CD))
    saved(tmp_path / "notes.docx", b"PK\3\4")
    assert list(files_of(tmp_path).values()) == [["a.wav", "b.flac"]]
    program = """
import sys, pathlib
from separator.audio.takes import finding, reader
with reader.open_take(*finding.find_takes([pathlib.Path(sys.argv[1])])):
    sys.exit("av" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


@settings(max_examples=150)
@given(
    st.sampled_from([("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("FLAC", None), ("WAV", "ULAW")]),
    st.data(),
)
def test_damage_gives_finite_audio_or_a_clear_refusal(tmp_path_factory, kind, data):
    damaged = bytearray(encoded(sound(2, 6000), *kind))
    for _ in range(data.draw(st.integers(1, 3))):
        at, patch = data.draw(st.integers(0, 200) | st.integers(0, 2000)), data.draw(st.binary(max_size=8))
        damaged[at : at + len(patch)] = patch
    path = saved(
        tmp_path_factory.getbasetemp() / "damaged.ogg", damaged[: data.draw(st.none() | st.integers(1, 3000))]
    )
    try:
        assert np.isfinite(load(path)[0]).all()
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
