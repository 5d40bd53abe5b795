"""What report.html and index.html hold."""

import base64
import io
import json
import re
from dataclasses import replace
from html import unescape
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import librosa
import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from recorders import RATE, mixture, run, snapshot, wav

import separator
from separator.audio.recording import ArrayRecording, blocks
from separator.diagnostics import ChannelStatus, StemQuality
from separator.dsp.stft import window_near
from separator.report.overview import Overview, Sketch
from separator.report.passages import choose_passages, encode_clip
from separator.report.record import read_record, write_record
from separator.report.take import write_take_page

STORED = Path(__file__).parent / "stored" / "v1"


def separate(take, out, *flags):
    return run("separate", take, "-o", out, "--no-refine", *flags)


def words(page):
    markup = re.sub(r"<(script|style)\b.*?</\1>", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]*>", "", markup)).split())


def watched(audio, model):
    overview = Overview(ArrayRecording(audio, model.rate), model)
    list(overview.watch_stems(model.transform_blocks(overview.watch_input(blocks(overview.recording)))))
    return overview


def draw(record, audio, folder):
    """The page of a take that the stored matrix separates."""
    model = separator.load_model(STORED / "matrix.npz")
    for stem, signal in zip(record.stems, model.transform(audio), strict=True):
        wav(folder / stem.file, signal, rate=record.rate, bits=32)
    write_take_page(record, watched(audio, model), folder)


def decoded(clip):
    audio, rate = sf.read(io.BytesIO(base64.b64decode(clip["flac"])), always_2d=True)
    return clip["gain"] * audio.T, rate


def test_pages_are_the_same_every_time_and_need_only_their_own_folder(tmp_path):
    take = wav(tmp_path / "take.wav", mixture(frames=70 * RATE), names=["50% #1", "Bäss"])
    for out in ("a", "b"):
        assert separate(take, tmp_path / out).exit_code == 0
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")
    folder = tmp_path / "a" / "take"
    page = (folder / "report.html").read_text(encoding="utf-8")
    targets = set(re.findall(r'(?:src=|href=|"script": |"link": )"([^"]+)"', page)) - {"data:,"}
    assert len(targets) > 10
    assert all((folder / unquote(target)).is_file() for target in targets)
    assert {path.suffix for path in (folder / "report_files").iterdir()} == {".js", ".jpg"}


def test_a_report_does_not_grow_with_the_take(tmp_path):
    sizes = []
    for minutes in (2, 12):
        out = tmp_path / str(minutes)
        separate(wav(tmp_path / "take.wav", mixture(frames=minutes * 60 * 4000), rate=4000), out)
        sizes.append(sum(len(data or b"") for name, data in snapshot(out).items() if "report" in name))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)


def test_the_page_says_what_was_skipped_and_what_to_check(tmp_path):
    record = read_record(STORED)
    diagnostics = replace(
        record.diagnostics,
        channels=(ChannelStatus("live"), ChannelStatus("dead"), ChannelStatus("copy", (0,))),
        quality=(
            StemQuality(30, "good"),
            StemQuality(None, "poor"),
            StemQuality(12, "fair", "it is faint", "turn it up"),
        ),
        leakage_db=((0, -3, -3), (-17.2, 0, 0), (-np.inf, 0, 0)),
        warnings=("Row 2 did not converge.",),
    )
    write_record(
        replace(record, diagnostics=diagnostics, gain_db=-2.5, warnings=("It was padded.",)), tmp_path
    )
    draw(read_record(tmp_path), mixture(3, record.samples), tmp_path)
    text = words(tmp_path / "report.html")
    for sentence in [
        diagnostics.reason,
        "It was padded. Row 2 did not converge.",
        "Guitar: it holds no signal. Bass: it is a copy of Vocal.",
        "Guitar: other sources may still be heard",
        "Bass: it is faint; turn it up.",
        "turned down by 2.5 dB",
        "Mic Vocal Guitar Bass Vocal 0 \N{MINUS SIGN}17 ·",
    ]:
        assert sentence in text
    assert not re.search(r"\bnan\b", text)


def test_spectrograms_show_the_bleed_gone_at_its_height_on_the_mel_axis(tmp_path):
    record, model = read_record(STORED), separator.load_model(STORED / "matrix.npz")
    tones = np.sin(2 * np.pi * np.outer([300, 1000, 3000], np.arange(record.samples)) / record.rate)
    audio = np.linalg.solve(model.stages[0].unmixing, tones).astype(np.float32)
    draw(record, audio, tmp_path)
    tick = re.search(r'bottom: ([\d.]+)%">1k<', (tmp_path / "report.html").read_text(encoding="utf-8"))
    height = librosa.hz_to_mel(1000) / librosa.hz_to_mel(record.rate / 2)
    assert float(tick[1]) == pytest.approx(100 * height, abs=0.1)

    def brightness(stem, side):
        with Image.open(tmp_path / "report_files" / f"passage-1-stem-{stem}-{side}.jpg") as image:
            return np.asarray(image.convert("L"))[int(image.height * (1 - height))].mean()

    assert brightness(2, "after") > 200
    assert brightness(1, "before") > 100 > 40 > brightness(1, "after")


@given(st.integers(20, 9000), st.lists(st.integers(0, 9000), max_size=12))
def test_a_sketch_is_the_plain_formula_whatever_the_blocks(samples, cuts):
    audio, sketch = mixture(2, samples), Sketch(2, samples, 8000)
    for block in np.split(audio, sorted(cuts), axis=1):
        sketch.add(block)
    window, columns = window_near(320, limit=samples - 1), sketch.peaks.shape[1]
    edges = np.rint(librosa.mel_frequencies(sketch.power.shape[2] + 1, fmax=4000) * window / 8000).astype(int)
    hann = np.hanning(window + 1)[:-1]
    for column in range(columns):
        start, stop = column * samples // columns, (column + 1) * samples // columns
        assert np.array_equal(sketch.peaks[:, column], np.abs(audio[:, start:stop]).max(axis=1))
        frame = audio[:, np.clip((start + stop) // 2 - window // 2, 0, samples - window) :][:, :window]
        power = np.abs(np.fft.rfft(frame * hann)) ** 2 / np.sum(hann**2)
        bands = [power[:, low : max(high, low + 1)].sum(axis=1) for low, high in pairwise(edges[:-1])]
        np.testing.assert_allclose(sketch.power[column, :, :-1].T, bands, atol=1e-5 * power.max())


def test_a_player_who_is_heard_only_briefly_is_in_a_passage():
    model = separator.load_model(STORED / "matrix.npz")
    sources = np.random.default_rng(0).laplace(0, 0.1, (3, 600 * model.rate)).astype(np.float32)
    sources[:2, 400 * model.rate : 430 * model.rate] *= 0.3
    sources[2, : 410 * model.rate] = sources[2, 418 * model.rate :] = 0
    passages = choose_passages(watched(np.linalg.inv(model.stages[0].unmixing) @ sources, model))
    assert max(np.count_nonzero(sources[2, passage]) for passage in passages) > 6 * model.rate
    assert all(a.stop <= b.start for a, b in pairwise(passages))


def test_stems_that_were_turned_down_are_previewed_at_the_level_of_their_mics(tmp_path):
    audio = 9 * mixture()
    separate(wav(tmp_path / "hot.wav", audio, bits=32), tmp_path / "out", "--format", "flac")
    folder = tmp_path / "out" / "hot"
    assert read_record(folder).gain_db < -3
    script = (folder / "report_files" / "passage-1.js").read_text()
    clips = [decoded(clip)[0][0] for clip in json.loads(script[script.index("{") : -3]).values()]
    expected = np.vstack([audio, separator.load_model(folder / "model.npz").transform(audio)])
    np.testing.assert_allclose(clips, expected, atol=0.02)


@pytest.mark.parametrize(
    ("rate", "kept"), [(8000, 8000), (48_000, 48_000), (88_200, 44_100), (192_000, 48_000)]
)
@pytest.mark.parametrize("level", [0, 1e-7, 30])
def test_a_clip_keeps_its_level_and_its_quiet_parts(rate, kept, level):
    def fading(rate):
        time = np.arange(2 * rate) / rate
        return level * np.sin(2 * np.pi * np.outer([220, 330], time)) * np.sin(np.pi * time / 2) ** 4

    audio, heard_rate = decoded(encode_clip(fading(rate).astype(np.float32), rate))
    assert heard_rate == kept
    error = np.abs(audio - fading(kept))
    assert error.max() <= level / 200
    assert error[:, : kept // 20].max() <= level / 2000


def test_the_index_remembers_earlier_runs_and_forgets_a_failure_that_is_mended(tmp_path):
    out, bad = tmp_path / "out", wav(tmp_path / "take 10.wav", 0 * mixture())
    assert separate(bad, out).exit_code == 1
    separate(wav(tmp_path / "take 2.wav", mixture()), out)
    assert re.search("2 takes .* take 2 .* Failed take 10 .*silent", words(out / "index.html"))
    separate(wav(bad, mixture(seed=1)), out)
    assert re.search("2 takes .* take 2 .* take 10", words(out / "index.html"))
    assert "Failed" not in words(out / "index.html")


def test_the_index_names_an_unreadable_record_and_passes_over_other_programs_files(tmp_path):
    out = tmp_path / "out"
    separate(wav(tmp_path / "old.wav", mixture()), out)
    (out / "old" / "report.json").write_text(json.dumps({"format_version": 99}))
    (out / "other").mkdir()
    (out / "other" / "report.json").write_text("[]")
    separate(wav(tmp_path / "new.wav", mixture()), out)
    assert re.search("2 takes .* old .*newer version", words(out / "index.html"))


def test_someone_elses_index_is_replaced_only_by_force(tmp_path):
    take, index = wav(tmp_path / "take.wav", mixture()), tmp_path / "out" / "index.html"
    index.parent.mkdir()
    index.write_text("Our band's site")
    assert "not a page that separator wrote" in separate(take, index.parent).stderr
    assert index.read_text() == "Our band's site"
    separate(take, index.parent, "--force")
    assert "1 take" in words(index)


def test_the_index_asks_for_a_check_of_a_dead_mic_and_not_of_padding(tmp_path):
    a, b = mixture()
    a[-160:] = b[-160:] = 0
    for take, tracks in {"padded": [a[:-160], b], "dead": [a, b, 0 * b]}.items():
        for name, track in zip("abc", tracks, strict=False):
            wav(tmp_path / "card" / take / f"{name}.wav", track)
    run("separate", tmp_path / "card", "-o", tmp_path / "out", "--takes", "folder")
    text = words(tmp_path / "out" / "index.html")
    assert re.search("Check dead .*No signal was recorded on c.* Done padded .*padded with silence", text)
