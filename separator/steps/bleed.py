"""The bleed method from end to end: who owns which mic, the paths between them, and what is left."""

from dataclasses import replace

import numpy as np

from separator.analysis.channels import live_groups
from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import SineFraming
from separator.dsp.stft import power, window_near
from separator.errors import UsageError
from separator.methods.bleed.bands import Paths, fit_paths
from separator.methods.bleed.filters import bleed_response, cancel_stage
from separator.methods.bleed.layout import Layout
from separator.methods.bleed.levels import Survey
from separator.methods.bleed.residue import coherent_residue
from separator.model.bleed import Cancel, Duck
from separator.model.stages import Matrix, Stage
from separator.model.stream import run_stages
from separator.options import Options
from separator.steps.step import Context, Solution

_DUCK_SECONDS, _SHORTEST_DUCK_SECONDS = 0.093, 0.01
_GUESS_WEIGHT = 0.5  # a path that moves too much to be fitted still leaks about as its levels say
_HARDEST = 30.0  # times the measured residue is ducked at a strength of 2
_CLEAN = 1e-8  # the error that is reported of a track with no bleed


def _windows(paths: Paths, rate: int, limit: float, options: Options) -> tuple[int, int]:
    """The windows of the two stages, whose latencies add up to no more than the limit. 0 means no ducking."""
    duck = window_near(_DUCK_SECONDS * rate, limit=limit / 2 / 1.5 - 1)
    if not options.denoise or duck < _SHORTEST_DUCK_SECONDS * rate or 3 * duck > limit:
        duck = 0
    whole = 2 * paths.blocks.hop
    limit -= 1.5 * duck
    cancel = whole if whole <= limit + 1 else window_near(whole / 4, limit=limit)
    if cancel > limit + 1:
        raise UsageError(f"the bleed method needs a max latency of at least {1000 * cancel / rate:.2f} ms")
    return cancel, duck


def _leaked(
    tracks: Excerpt, stems: Excerpt, expected: np.ndarray, spectrum: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """Each source's bleed in each mic, over the mic's own sound. Paths ``found`` share what was removed."""
    tiny = np.finfo(np.float32).tiny
    removed = [
        (x - y).var() / (float(y.var()) + tiny) for x, y in zip(tracks.audio, stems.audio, strict=True)
    ]
    scale = np.array(removed) / ((expected * found).sum(axis=1) + tiny)
    return expected * np.where(found, scale[:, None], 1 / spectrum.sum(axis=1, keepdims=True))


def _warnings(layout: Layout) -> tuple[str, ...]:
    count = layout.unowned.sum()
    if not layout.rivals.any():
        return ("No two tracks have players of their own, so nothing was removed.",)
    if count:
        return (
            f"Left untouched: {count} of the tracks, in which no sound of their own was heard, "
            "as in a room mic or the mic of someone who does not play.",
        )
    return ()


def fit(context: Context) -> Solution:
    """One cleaned stem for each close mic, in the mics' order."""
    excerpt, options = context.excerpt, context.options
    mics, rate = excerpt.channels, excerpt.rate
    audio = excerpt.audio - excerpt.audio.mean(axis=1, keepdims=True)
    scale = np.array([track.std(dtype=float) or 1 for track in audio], np.float32)
    audio /= scale[:, None]
    excerpt = excerpt.with_audio(audio)

    survey = Survey(excerpt)
    layout = Layout(survey.narrow, live_groups(context.recording, options, context.channels))
    fitted_rivals = layout.rivals
    leakage = survey.narrow.leakage() * fitted_rivals
    paths = fit_paths(excerpt, leakage, survey.earliest(fitted_rivals))

    def cancelling(window: int) -> Cancel:
        response = bleed_response(paths, layout.rivals)
        return cancel_stage(response, paths.blocks, window // 2, rate, linear=not options.denoise)

    cancel = cancelling(2 * paths.blocks.hop)
    stems = run_stages([cancel], excerpt)
    layout.revise(survey, stems, paths.gains(survey.window)[0])
    cancel_window, duck_window = _windows(paths, rate, context.latency, options)
    if cancel_window != cancel.window or (layout.rivals != fitted_rivals).any():
        cancel = cancelling(cancel_window)
        stems = run_stages([cancel], excerpt)

    window = duck_window or survey.window
    framing = SineFraming(window, window // 2)
    spectra = framing.analyse(np.pad(stems.audio, ((0, 0), (framing.window, framing.window))))
    removed = (layout.rivals & paths.found).astype(np.float32)[..., None]
    gains, doubt = paths.gains(window)
    guess = (_GUESS_WEIGHT * leakage[..., None]).astype(np.float32)
    residue = coherent_residue(spectra, (gains + guess) * removed, np.fft.rfftfreq(window, 1 / rate))

    spectrum = power(spectra).sum(axis=0, dtype=float) + np.finfo(np.float32).tiny
    leaked = _leaked(excerpt, stems, (gains * spectrum).sum(axis=2) * layout.rivals, spectrum, paths.found)
    subtracted = min(options.strength, 1)
    left = ((residue + doubt * removed) * spectrum).sum(axis=(1, 2)) / spectrum.sum(axis=1)
    error = subtracted**2 * left + (leaked * (1 - subtracted * paths.found) ** 2).sum(axis=1)
    heard = leaked + np.eye(mics)

    ratio = (scale[:, None] / scale)[..., None]
    stages: tuple[Stage, ...] = (replace(cancel, response=cancel.response * (subtracted * ratio)),)
    if duck_window:
        hardness = subtracted**2 * _HARDEST ** (options.strength - subtracted)
        stages += (Duck(window, window // 2, residue * (hardness * ratio**2)),)
    if not (options.strength and removed.any()):
        stages = (Matrix(np.eye(mics, dtype=np.float32)),)
    unowned = np.flatnonzero(layout.unowned).tolist()
    return Solution(
        stages=stages,
        mics=tuple(range(mics)),
        shares=(heard / heard.sum(axis=1, keepdims=True)).T,
        sdr_db=-10 * np.log10(error + _CLEAN),
        warnings=_warnings(layout),
        sharing=(*map(tuple, layout.groups), *((a, b) for a in unowned for b in range(mics) if a != b)),
        details={
            "rounds": paths.rounds,
            "groups": [[context.channels[mic] for mic in group] for group in layout.groups],
            "unowned": [context.channels[mic] for mic in unowned],
        },
    )
