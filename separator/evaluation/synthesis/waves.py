"""Raw material of the synthetic sources: ringing modes, buzzes and bands of noise."""

import numpy as np

_CHUNK = 256


def modes(
    frequencies: np.ndarray, amplitudes: np.ndarray, decays: np.ndarray, seconds: float, rate: int
) -> np.ndarray:
    """A sum of sines, each fading at its own rate per second. Those past the Nyquist limit are left out."""
    heard = frequencies < 0.48 * rate
    poles = (2j * np.pi * frequencies - decays)[heard] / rate
    samples = max(round(seconds * rate), 1)
    # exp(p (a + b)) = exp(p a) exp(p b), which turns all the sines into one matrix product.
    coarse = amplitudes[heard] * np.exp(np.outer(np.arange(0, samples, _CHUNK), poles))
    return (coarse @ np.exp(np.outer(poles, np.arange(_CHUNK)))).imag.ravel()[:samples]


def buzz(pitch: np.ndarray, top: float, rate: int) -> np.ndarray:
    """Equally strong harmonics of a moving pitch in hertz, up to about the frequency ``top``."""
    harmonics = max(int(min(top, 0.48 * rate) / pitch.max()), 1)
    half_phase = np.pi * (np.cumsum(pitch) / rate % 1) + 1e-9
    return np.sin((2 * harmonics + 1) * half_phase) / (2 * np.sin(half_phase)) - 0.5


def resonance(frequencies: np.ndarray, centre: np.ndarray | float, width: np.ndarray | float) -> np.ndarray:
    """The complex gain of a two-pole resonator, 1 at 0 Hz."""
    square = centre**2 + width**2 / 4
    return square / (square - frequencies**2 + 1j * width * frequencies)


def noise_band(low: float, high: float, seconds: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Noise of unit variance that falls away softly below ``low`` and above ``high`` hertz."""
    samples = max(round(seconds * rate), 2)
    size = 1 << (samples - 1).bit_length()
    frequencies = np.fft.rfftfreq(size, 1 / rate)
    gain = frequencies**2 / (frequencies**2 + low**2) / (1 + (frequencies / high) ** 2)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=size)) * gain)[:samples]
    return noise / noise.std()


def faded(sound: np.ndarray, attack: float, release: float, rate: int) -> np.ndarray:
    """The sound with a soft start and end of the given lengths in seconds."""
    time = np.arange(len(sound)) / rate
    return sound * np.minimum(time / attack, 1) * np.minimum(time[::-1] / release, 1) ** 2
