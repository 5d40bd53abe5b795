"""A simulated phone or camera: its own start, rate and clock, dropped blocks, automatic gain and AAC."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import soxr
from scipy.signal import lfilter

_OVERSAMPLING = 16  # after which straight lines between samples err 45 dB down at the top, and 80 at 1 kHz
_WANDER_SECONDS = 240.0  # the period of a drift that wanders
_GAIN_SECONDS, _MOST_GAIN = (
    0.5,
    4.0,
)  # how fast automatic gain follows the level, and how far it lifts a pause


@dataclass(frozen=True, kw_only=True)
class Device:
    """How one recorder differs from an ideal one. Times are seconds of the scene."""

    rate: int
    start: float = 0.0
    stop: float = np.inf
    drift_ppm: float = 0.0
    wander_ppm: float = 0.0
    drops: tuple[tuple[float, float], ...] = ()  # when it loses samples, and for how long
    automatic_gain: bool = False

    def own_time(self, time: np.ndarray) -> np.ndarray:
        """What its clock shows at these times of the scene."""
        running = time - self.start - sum(np.clip(time - at, 0, length) for at, length in self.drops)
        turns = 2 * np.pi / _WANDER_SECONDS
        return running + 1e-6 * (
            self.drift_ppm * running + self.wander_ppm * (1 - np.cos(turns * running)) / turns
        )

    def record(self, sound: np.ndarray, rate: int) -> np.ndarray:
        """Float32 (samples,): what it makes of the ``sound`` (samples,) at its microphone."""
        fine = soxr.resample(np.asarray(sound, np.float32), rate, self.rate * _OVERSAMPLING)
        times = np.arange(len(fine)) / (self.rate * _OVERSAMPLING)
        own = self.own_time(times)
        count = int(self.rate * self.own_time(np.minimum(self.stop, times[-1])))
        audio = np.interp(np.arange(count) / self.rate, own, fine, left=0)
        if self.automatic_gain:
            memory = np.exp(-1 / (_GAIN_SECONDS * self.rate))
            level = lfilter([1 - memory], [1, -memory], audio**2 / audio.var() - 1) + 1
            audio /= np.sqrt(level + _MOST_GAIN**-2)
        return audio.astype(np.float32)


def write_aac(path: Path, audio: np.ndarray, rate: int, bit_rate: int = 96_000) -> None:
    """Save (samples,) or (2, samples) in the container that the extension names, such as M4A or MOV."""
    samples = np.ascontiguousarray(np.atleast_2d(audio), np.float32)
    layout = "mono" if len(samples) == 1 else "stereo"
    with av.open(path, "w", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("aac", rate, layout=layout, bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
