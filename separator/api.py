"""Separating arrays from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from separator.audio.recording import ArrayRecording, Track
from separator.audio.selection import selected_channels
from separator.diagnostics import Diagnostics
from separator.errors import UsageError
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
        The method and why, the channels used, each stem's estimated quality, each track's role, and warnings.
    """

    stems: np.ndarray
    model: Model
    diagnostics: Diagnostics


def _options(tracks: Sequence[Track], given: dict[str, Any]) -> Options:
    """The options, with each track that was given by name as its channels."""

    def channels(items: Iterable[int | str] | int | str) -> tuple[int, ...]:
        listed = [items] if isinstance(items, str) or not isinstance(items, Iterable) else items
        return tuple(
            c for x in listed for c in (selected_channels(x, tracks) if isinstance(x, str) else [int(x)])
        )

    named: dict[str, Any] = {
        key: channels(given[key]) for key in ("channels", "leave", "clean") if given.get(key) is not None
    }
    named["groups"] = tuple(map(channels, given.get("groups", ())))
    for field in ("strengths", "roles"):
        named[field] = {c: value for key, value in given.get(field, {}).items() for c in channels(key)}
    if isinstance(given.get("strength"), Mapping):
        raise UsageError("strength is one number; give those of single tracks as strengths")
    return Options(**given | named)


def separate(x: ArrayLike, rate: int, *, names: Sequence[str] = (), **options: Any) -> Separation:
    """Separate a multi-microphone recording into stems.

    Parameters
    ----------
    x : array_like (channels, samples)
    rate : int
        Sample rate in Hz.
    names : sequence of str, optional
        The name of each channel's track, which is evidence of its role. Two neighbouring channels of one name
        are a stereo track.
    **options
        The fields of `separator.Options`, such as ``method="room"`` or ``sources=3``. Wherever they take
        channels, a track's name will do too, as in ``leave=["Room"]`` or ``strengths={"Tom": 0.5}``.

    Returns
    -------
    Separation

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
    recording = ArrayRecording.of(x, rate, names)
    fitted = fit_recording(recording, _options(recording.tracks, options))
    return Separation(fitted.model.transform(recording.audio), fitted.model, fitted.diagnostics)


def fit(x: ArrayLike, rate: int, *, names: Sequence[str] = (), **options: Any) -> Model:
    """Fit a model without applying it. Takes the same arguments as `separate`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import numpy as np, separator
    >>> sources = np.random.default_rng(0).laplace(size=(2, 16000))
    >>> separator.fit([[1.0, 0.6], [0.4, 1.0]] @ sources, 16000).method
    'fastica'
    """
    recording = ArrayRecording.of(x, rate, names)
    return fit_recording(recording, _options(recording.tracks, options)).model
