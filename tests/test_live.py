"""Saved models at work: `model.stream()`, and `separator apply MODEL -` in a pipe."""

import dataclasses
import errno
import io
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from recorders import COMMAND, S24_LAYOUTS, chunk, mixture, run, s24_bytes, stems_in, tool, wav, wav_bytes

import separator
from separator.errors import InputError
from separator.model.stages import Matrix

STORED = Path(__file__).parent / "stored" / "v1"
every_model = pytest.mark.parametrize("path", sorted(STORED.glob("*.npz")), ids=lambda path: path.stem)
MATRIX = STORED / "matrix.npz"
RATE = 8000
AUDIO = mixture(3, 9001)
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def pipe(data, *flags, model=MATRIX):
    return subprocess.run([*COMMAND, "apply", model, "-", *flags], input=data, capture_output=True)


def assert_offline_result(file, model=MATRIX):
    stems, rate = sf.read(file, dtype="float32")
    assert rate == RATE
    np.testing.assert_allclose(stems.T, separator.load_model(model).transform(AUDIO), atol=1e-5)


@every_model
@given(cuts=st.lists(st.integers(0, AUDIO.shape[1]), max_size=30), length=st.integers(0, AUDIO.shape[1]))
def test_a_stream_of_any_blocks_is_the_offline_result_after_its_latency(path, cuts, length):
    model, audio = separator.load_model(path), AUDIO[:, :length]
    stream, blocks = model.stream(), np.split(audio, sorted(cuts), axis=1)
    stems = [stream.process(block) for block in blocks]
    assert [block.shape for block in stems] == [(len(model.mics), block.shape[1]) for block in blocks]
    stems = np.hstack([*stems, stream.flush()])
    assert not stems[:, : stream.latency].any()
    np.testing.assert_allclose(stems[:, stream.latency :], model.transform(audio), atol=1e-5)


@every_model
def test_a_caller_may_reuse_its_buffer_and_send_one_sample_at_a_time(path):
    model = separator.load_model(path)
    stream, buffer, stems = model.stream(), np.empty((3, 1), np.float32), []
    audio = mixture(3, stream.latency + 600)
    for sample in audio.T:
        buffer[:, 0] = sample
        stems.append(stream.process(buffer))
    np.testing.assert_allclose(
        np.hstack(stems)[:, stream.latency :], model.transform(audio)[:, :600], atol=1e-5
    )


def test_a_matrix_has_no_latency_and_a_bad_block_is_refused():
    stream = separator.load_model(MATRIX).stream()
    assert stream.latency == 0
    for block, cause in [(AUDIO.T, "3 channels"), (AUDIO[0], "3 channels"), (AUDIO * np.nan, "NaN")]:
        with pytest.raises(InputError, match=cause):
            stream.process(block)


@pytest.mark.parametrize("method", ["fastica", "room", "bleed"])
def test_max_latency_bounds_the_stream_and_apply_repeats_separate(tmp_path, method):
    noise = np.random.default_rng(0).normal(0, 0.003, (3, 6 * RATE))
    gates = np.random.default_rng(1).random((2, 48)).repeat(RATE // 8, axis=1) ** 4
    audio = np.array([[1, 0.3], [0.2, 1], [0.6, 0.6]]) @ (mixture(2, 6 * RATE) * gates * 3) + noise
    take = wav(tmp_path / "take.wav", audio, rate=RATE)
    fit = run("separate", take, "-o", tmp_path / "a", "--method", method, "--max-latency", 40, "--no-report")
    assert fit.exit_code == 0, fit.output
    model = tmp_path / "a" / "take" / "model.npz"
    assert separator.load_model(model).stream().latency <= 0.040 * RATE
    assert run("apply", model, take, "-o", tmp_path / "b", "--no-report").exit_code == 0
    assert stems_in(tmp_path / "a" / "take").tobytes() == stems_in(tmp_path / "b" / "take").tobytes()


@pytest.mark.parametrize(
    ("program", "model", "send", "receive"),
    [
        ("sox", STORED / "bleed.npz", "-t f32 -r 8000 -c 3 - -b 24 -e signed -t wav -", "-t wav - out.wav"),
        ("ffmpeg", MATRIX, "-f f32le -ar 8000 -ac 3 -i - -f wav -", "-i - -c:a pcm_f32le out.wav"),
    ],
    ids=["sox", "ffmpeg"],
)
def test_it_sits_in_a_pipe_whose_length_nobody_knows(tmp_path, program, model, send, receive):
    done = pipe(tool(program, *send.split(), input=AUDIO.T.tobytes()), model=model)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"RF64")  # either program would cut a plain WAV off, hours into the show
    tool(program, *receive.split(), input=done.stdout, cwd=tmp_path)
    assert_offline_result(tmp_path / "out.wav", model)


def test_metadata_around_the_audio_is_not_taken_for_sound():
    done = pipe(wav_bytes(AUDIO, rate=RATE, bits=24, names=["a", "b", "c"], after=chunk(b"smpl", b"x" * 99)))
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"RIFF")
    assert_offline_result(io.BytesIO(done.stdout))


def test_the_pipes_in_the_manual_keep_float_audio_past_full_scale(tmp_path):
    tool("ffmpeg", "-version")
    manual = (Path(__file__).parents[1] / "docs" / "live.md").read_text(encoding="utf-8")
    commands = re.findall(r"^.*separator apply model\.npz - .*$", manual, re.MULTILINE)
    wav(tmp_path / "take.wav", 50 * AUDIO, rate=RATE, bits=32)
    (tmp_path / "model.npz").write_bytes(MATRIX.read_bytes())
    assert len(commands) == 2
    for command in commands:
        line = command.replace("separator", subprocess.list2cmdline(COMMAND))
        done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, check=True)
        stems = sf.read(tmp_path / "stems.wav")[0].T
        np.testing.assert_allclose(stems, separator.load_model(MATRIX).transform(50 * AUDIO), atol=1e-5)
        assert stems.max() > 2 and done.stderr.count(b"the stems pass full scale") == 1
        (tmp_path / "stems.wav").unlink()


def test_input_that_was_clipped_on_its_way_is_reported():
    done = pipe(wav_bytes(np.clip(50 * AUDIO, -1, 1), rate=RATE, bits=32))
    assert (done.returncode, done.stderr.count(b"stdin: arrives clipped")) == (0, 1)


def test_stems_that_overflow_stop_the_pipe_and_are_never_written(tmp_path):
    model = dataclasses.replace(
        separator.load_model(MATRIX), stages=(Matrix(np.full((3, 3), 9, np.float32)),)
    )
    separator.save_model(model, tmp_path / "loud.npz")
    done = pipe(wav_bytes(np.sign(AUDIO) * 3e38, rate=RATE, bits=32), model=tmp_path / "loud.npz")
    assert done.returncode == 1 and re.fullmatch(rb"error: stdin: .*so loud.*\s+", done.stderr)
    assert np.isfinite(np.frombuffer(done.stdout.partition(b"data")[2][4:], "<f4")).all()


@pytest.mark.parametrize("stored", list(S24_LAYOUTS)[1:3])
def test_arecords_24_bits_in_32_are_read_at_their_level(stored):
    assert_offline_result(io.BytesIO(pipe(s24_bytes(AUDIO, stored, RATE)).stdout))


def test_a_closed_pipe_as_windows_reports_it_ends_the_run_quietly():
    windows = f"""
import io
class Closed(io.FileIO):
    def write(self, data):
        raise OSError({errno.EINVAL}, "Invalid argument")
io.FileIO = Closed
from separator.cli import main
main()
"""
    data = wav_bytes(AUDIO, rate=RATE)
    done = subprocess.run(
        [sys.executable, "-c", windows, "apply", MATRIX, "-"], input=data, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_stems_come_while_the_input_is_open_and_a_closed_pipe_ends_it_quietly():
    data, expected = wav_bytes(AUDIO, rate=RATE, size=0), separator.load_model(MATRIX).transform(AUDIO)
    with subprocess.Popen([*COMMAND, "apply", MATRIX, "-"], **PIPES) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            process.stdin.write(data[: 44 + 6 * 10 + 1])  # ten samples and a bit
            process.stdin.flush()
            header = process.stdout.read(4)
            while not header.endswith(b"data"):
                header += process.stdout.read(1) or pytest.fail("the stream ended")
            stems = np.frombuffer(process.stdout.read(4 + 12 * 10)[4:], "<f4").reshape(10, 3)
            np.testing.assert_allclose(stems.T, expected[:, :10], atol=1e-6)
            process.stdout.close()
            process.stdin.write(data[105:999])
            process.stdin.flush()
            assert (process.wait(), process.stderr.read()) == (0, b"")
        finally:
            watchdog.cancel()


BAD_STREAMS = {
    "is empty": b"",
    "is not WAV": AUDIO.tobytes(),
    "ends inside its header": wav_bytes(AUDIO, rate=RATE)[:30],
    "has a header that is damaged": b"RIFF\0\0\0\0WAVEJUNK\xff\xff\xff\x7f",
    "has 3 channels at 44100 Hz, but the model was fitted to 3 channels at 8000 Hz": wav_bytes(
        AUDIO, rate=44100
    ),
    "has 2 channels at 8000 Hz": wav_bytes(AUDIO[:2], rate=RATE),
    "holds more audio": 2 * wav_bytes(AUDIO, rate=RATE),
    "holds NaN": wav_bytes(AUDIO * np.nan, rate=RATE, bits=32),
    "holds more audio than its header says": wav_bytes(AUDIO, rate=RATE, size=600),
}


@pytest.mark.parametrize("cause", BAD_STREAMS)
def test_a_bad_stream_gets_one_line_with_its_cause(cause):
    done = pipe(BAD_STREAMS[cause])
    assert done.returncode == 1
    (line,) = done.stderr.decode().splitlines()
    assert line.startswith(f"error: stdin: {cause}")


def test_a_stream_that_stops_early_is_separated_with_a_warning():
    done = pipe(wav_bytes(AUDIO, rate=RATE, size=60_000))
    assert "ended after 9001 of the 10000 samples" in done.stderr.decode()
    assert_offline_result(io.BytesIO(done.stdout))
