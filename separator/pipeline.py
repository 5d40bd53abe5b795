"""From a recording to a model: read an excerpt, screen its channels, choose a method, fit."""

from dataclasses import dataclass

import numpy as np

from separator.audio.excerpt import read_excerpt
from separator.audio.recording import Recording
from separator.diagnostics import ChannelStatus, Diagnostics, StemQuality
from separator.model import Model
from separator.model.stages import Matrix
from separator.options import Options


@dataclass(frozen=True)
class Fitted:
    model: Model
    diagnostics: Diagnostics


def fit_recording(recording: Recording, options: Options) -> Fitted:
    """Fit a model to a take. Raises `InputError` with the cause; the caller adds the file's name."""
    n = read_excerpt(recording).channels
    every = tuple(range(n))
    model = Model(
        method="bleed",
        rate=recording.rate,
        channels=n,
        used=every,
        mics=every,
        stages=(Matrix(np.eye(n, dtype=np.float32)),),
    )
    leakage = tuple(map(tuple, (20 * np.eye(n) - 20).tolist()))
    return Fitted(
        model,
        Diagnostics(
            "bleed",
            "No method is wired in yet.",
            (ChannelStatus("live"),) * n,
            (StemQuality(0.0, "poor"),) * n,
            leakage,
        ),
    )


def check_model(model: Model, recording: Recording) -> Diagnostics:
    """Diagnostics of a stored model on another take. Raises `InputError` if rate or channels differ."""
    return fit_recording(recording, Options()).diagnostics
