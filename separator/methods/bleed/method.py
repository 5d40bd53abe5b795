"""The bleed method from end to end: who owns which mic, the paths between them, and what is left."""

from dataclasses import replace

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import SineFraming, power
from separator.dsp.stft import window_near
from separator.methods.bleed.bands import Paths, fit_paths
from separator.methods.bleed.filters import bleed_response, cancel_stage
from separator.methods.bleed.layout import find_layout
from separator.methods.bleed.residue import coherent_residue
from separator.methods.solution import Solution
from separator.model.bleed import Duck
from separator.model.stages import Matrix, Stage
from separator.model.stream import Stream
from separator.options import Options

_DUCK_SECONDS = 0.093
_GUESS_WEIGHT = 0.3  # a path that moves too much to be fitted still leaks about as its levels say


def _regrid(values: np.ndarray, window: int, new_window: int) -> np.ndarray:
    """Powers in the bins of one window to those of another. Above their top they keep their last value."""
    nearest = np.arange(new_window // 2 + 1) * window // new_window
    return np.ascontiguousarray(values[..., np.minimum(nearest, values.shape[-1] - 17)], np.float32)


def fit_bleed(excerpt: Excerpt, options: Options) -> Solution:
    """One cleaned stem for each close mic, in the mics' order."""
    mics, rate = excerpt.channels, excerpt.rate
    scale = np.sqrt([np.dot(track, track) / len(track) for track in excerpt.audio])
    scale[scale == 0] = 1
    excerpt = excerpt.with_audio(excerpt.audio / scale[:, None])
    layout = find_layout(excerpt, options.groups)
    paths = fit_paths(excerpt, layout.leakage)
    response = bleed_response(paths)
    cancel = cancel_stage(response, paths.blocks, paths.blocks.hop, rate, linear=False)
    stems = np.hstack(list(Stream([cancel], mics, range(mics)).aligned([excerpt.audio])))

    window = window_near(_DUCK_SECONDS * rate)
    spectra = excerpt.with_audio(stems).spectra(SineFraming(window, window // 2))
    gains = _regrid(paths.gains, paths.window, window)
    residue = coherent_residue(
        spectra, gains + (_GUESS_WEIGHT * layout.leakage[..., None]).astype(np.float32)
    )
    spectrum = power(spectra).mean(axis=0) / spectra.shape[2]
    leaked = (gains * spectrum).sum(axis=2) + np.diag(spectrum.sum(axis=1))
    error = ((residue + _regrid(paths.doubt, paths.window, window)) * spectrum).sum(axis=(1, 2))

    ratio = (scale[:, None] / scale)[..., None]
    stages: tuple[Stage, ...] = (replace(cancel, response=cancel.response * ratio),)
    if options.denoise:
        stages += (Duck(window, window // 2, residue * ratio**2),)
    return Solution(
        stages=stages,
        mics=tuple(range(mics)),
        shares=(leaked / leaked.sum(axis=1, keepdims=True)).T,
        sdr_db=10 * np.log10(spectrum.sum(axis=1) / (error + 1e-8)),
        details={"rounds": paths.rounds, "owners": layout.owners.tolist()},
    )
