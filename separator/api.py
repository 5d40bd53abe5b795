"""Separating arrays from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from separator.audio.recording import ArrayRecording
from separator.diagnostics import Diagnostics
from separator.model import Model
from separator.options import Options
from separator.pipeline import fit_recording


@dataclass(frozen=True, eq=False)
class Separation:
    """The result of `separate`.

    Attributes
    ----------
    stems : float32 (stems, samples)
        Each source as its best microphone heard it, ordered by that microphone (``model.mics``).
    model : Model
        The fitted filter, for other takes, live use or saving.
    diagnostics : Diagnostics
        The method and why, the channels used, each stem's estimated quality, and warnings.
    """

    stems: np.ndarray
    model: Model
    diagnostics: Diagnostics


def separate(x: ArrayLike, rate: int, **options: Any) -> Separation:
    """Separate a multi-microphone recording into stems.

    Parameters
    ----------
    x : (channels, samples)
    rate : sample rate in Hz
    **options : the fields of `separator.Options`, such as ``method="room"`` or ``sources=3``

    Raises
    ------
    SeparatorError
        If the audio or the options cannot be used; the text says why.

    Examples
    --------
    >>> import numpy as np, separator
    >>> sources = np.random.default_rng(0).laplace(size=(2, 16000))
    >>> separator.separate([[1.0, 0.6], [0.4, 1.0]] @ sources, 16000).stems.shape
    (2, 16000)
    """
    recording = ArrayRecording.of(x, rate)
    fitted = fit_recording(recording, Options(**options))
    return Separation(fitted.model.transform(recording.audio), fitted.model, fitted.diagnostics)


def fit(x: ArrayLike, rate: int, **options: Any) -> Model:
    """Fit a model without applying it. Takes the same arguments as `separate`."""
    return fit_recording(ArrayRecording.of(x, rate), Options(**options)).model
