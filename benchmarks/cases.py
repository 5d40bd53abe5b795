"""The scenes that the benchmarks run on, and how stems are scored on them."""

import argparse
from pathlib import Path

import numpy as np
import soundfile as sf

from separator.audio.takes.reader import open_take
from separator.evaluation.inputs import side_by_side
from separator.evaluation.metrics import evaluate
from separator.evaluation.scenes import Scene, close_mic_scene, matrix_scene, room_scene
from separator.evaluation.synthesis import band, talkers

KINDS = ("matrix", "noisy", "room", "bleed")


def add_dry_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dry", type=Path, metavar="DIR", help="your own dry sources, in place of synthetic ones"
    )


def _own_sources(folder: Path, count: int, seconds: float, seed: int) -> tuple[np.ndarray, int]:
    """Some of the folder's tracks at equal levels, looped if they are too short."""
    with open_take(side_by_side([folder])) as take:
        if len(take.tracks) < count:
            raise SystemExit(f"{folder}: {count} sources are needed, and it holds {len(take.tracks)}")
        samples = round(seconds * take.rate)
        audio = take.read(0, min(samples, take.samples))
    chosen = np.random.default_rng(seed).permutation(len(take.tracks))[:count]
    dry = np.array([np.resize(audio[list(take.tracks[i].channels)].mean(axis=0), samples) for i in chosen])
    if not dry.std(axis=1).all():
        raise SystemExit(f"{folder}: a source is silent for its first {seconds:g} seconds")
    return dry / dry.std(axis=1, keepdims=True), take.rate


def make_scene(
    kind: str, count: int, seconds: float, rate: int, seed: int, folder: Path | None = None
) -> Scene:
    """A scene of ``count`` sources. A folder of dry sources brings its own rate."""
    if folder:
        dry, rate = _own_sources(folder, count, seconds, seed)
    else:
        dry = (talkers if kind == "room" else band)(count, seconds, rate, seed=seed)
    if kind == "noisy":
        return matrix_scene(dry, rate, mics=count + 2, seed=seed).with_noise(
            "pink", 15, spread_db=12, seed=seed
        )
    return {"matrix": matrix_scene, "room": room_scene, "bleed": close_mic_scene}[kind](dry, rate, seed=seed)


def write_looped(path: Path, audio: np.ndarray, rate: int, seconds: float) -> None:
    """Write (channels, samples) as 24 bits, over and over to the given length."""
    frames, total = np.ascontiguousarray(audio.T), round(seconds * rate)
    container = "RF64" if path.suffix == ".wav" and 3 * total * len(audio) > 4e9 else None
    with sf.SoundFile(path, "w", rate, len(audio), "PCM_24", format=container) as file:
        for start in range(0, total, len(frames)):
            file.write(frames[: total - start])


def score(stems: np.ndarray, scene: Scene) -> float:
    """Mean SDR in dB. A source without a stem counts as its best raw mic.

    A close-miked source is judged at its own mic. Any other is judged at the mic that suits its stem best.
    """
    matched = evaluate(stems, scene.truth).stems
    total = 0.0
    for source, stem in enumerate(matched):
        estimate = scene.mixture[scene.best_mics[source]] if stem is None else stems[stem]
        references = (
            scene.truth[[source]] if scene.owners or scene.responses.shape[2] == 1 else scene.image(source)
        )
        total += max(evaluate(estimate, reference).sdr_db[0] for reference in references)
    return total / len(matched)
