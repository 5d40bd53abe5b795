"""Make the fixtures from their seeds: python audio_fixtures/make.py [FOLDER]"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile as sf

from separator.evaluation.devices import Device, write_aac
from separator.evaluation.scenes import Scene, close_mic_scene, matrix_scene, room_scene
from separator.evaluation.synthesis import band, talkers

SPEECH_RATE = 16_000
MUSIC_RATE = 32_000
PHONES = {
    "Left phone.m4a": Device(rate=48_000),
    "Middle phone.m4a": Device(rate=44_100, start=1.37, drift_ppm=62),
    "Right phone.mov": Device(rate=48_000, start=2.81, stop=19.2, drift_ppm=-118, drops=((11.0, 0.064),)),
}


def write(path: Path, audio: np.ndarray, rate: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, np.round(audio.T * 2**15).astype(np.int16), rate, "PCM_16")


def write_tracks(folder: Path, names: Sequence[str], tracks: np.ndarray, rate: int) -> None:
    for name, track in zip(names, tracks, strict=True):
        write(folder / f"{name}.flac", track, rate)


def save(root: Path, name: str, scene: Scene, sources: Sequence[str]) -> None:
    """A name with an extension becomes one file; any other, a folder of tracks."""
    recording = root / "recordings" / name
    if recording.suffix:
        write(recording, scene.mixture, scene.rate)
    else:
        write_tracks(recording, sources, scene.mixture, scene.rate)
    write_tracks(root / "truth" / recording.stem, sources, scene.truth, scene.rate)


def fixtures() -> Iterator[tuple[str, Scene, Sequence[str]]]:
    """Each fixture's name, its scene, and the names of its sources."""
    players = ["Bass", "Drums", "Guitar", "Vocal"]
    song = band([name.lower() for name in players], 15, MUSIC_RATE, seed=1)
    yield "band", close_mic_scene(song, MUSIC_RATE, distance=0.2, seed=1), players

    voices = talkers(3, 17, SPEECH_RATE, seed=2)
    party = room_scene(voices, SPEECH_RATE, rt60=0.2, distance=1.0, aperture=0.4, seed=2)
    yield "party.flac", party, ["Talker 1", "Talker 2", "Talker 3"]

    trio = np.vstack([talkers(1, 15, SPEECH_RATE, seed=3), band(["piano", "drums"], 15, SPEECH_RATE, seed=3)])
    yield "matrix.wav", matrix_scene(trio, SPEECH_RATE, seed=3), ["Talker", "Piano", "Drums"]

    duo = np.vstack([talkers(1, 15, SPEECH_RATE, seed=4), band(["guitar"], 15, SPEECH_RATE, seed=4)])
    noisy = matrix_scene(duo, SPEECH_RATE, mics=4, seed=4).with_noise("pink", 15, spread_db=12, seed=4)
    yield "noisy.flac", noisy, ["Talker", "Guitar"]


def conversation() -> Scene:
    """What the phones hear, on the clock of the first."""
    return close_mic_scene(talkers(3, 20, SPEECH_RATE, seed=5), SPEECH_RATE, distance=0.25, seed=5)


def save_phones(root: Path) -> None:
    scene = conversation()
    (folder := root / "recordings" / "phones").mkdir(parents=True, exist_ok=True)
    for (name, device), sound in zip(PHONES.items(), scene.mixture, strict=True):
        write_aac(folder / name, device.record(sound, scene.rate), device.rate, 64_000)


if __name__ == "__main__":
    fixture_root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for fixture in fixtures():
        save(fixture_root, *fixture)
    save_phones(fixture_root)
