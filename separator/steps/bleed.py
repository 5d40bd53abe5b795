"""The bleed step: which mics hear which players, the paths between them, and what those leave."""

from dataclasses import replace

import numpy as np

from separator.analysis.links import Links
from separator.analysis.own_sound import harm
from separator.analysis.session import Session
from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import SineFraming
from separator.dsp.stft import power, window_near
from separator.errors import UsageError
from separator.methods.bleed.bands import Paths, fit_paths
from separator.methods.bleed.filters import bleed_response, cancel_stage
from separator.methods.bleed.layout import Layout
from separator.methods.bleed.levels import Survey
from separator.methods.bleed.residue import coherent_residue, resting_factors
from separator.model.bleed import Cancel, Duck
from separator.model.stages import Stage
from separator.model.stream import run_stages
from separator.options import Options
from separator.steps.step import Context, Solution

_DUCK_SECONDS, _SHORTEST_DUCK_SECONDS = 0.093, 0.01
_PHRASE_SECONDS = 2.0  # about how long a player may stay in one place
_DIRECT = 0.01  # of a track's power: the most bleed in one that may be an amplifier's DI
_CABINET_SECONDS = 0.0015  # half a metre of air: a mic this near a loudspeaker was put there to hear it
_CABINET_SHARE = 0.5  # of the rest of that mic's power; what leaks from headphones is far less
_GUESS_WEIGHT = 0.5  # a path that moves too much to be fitted still leaks about as its levels say
HARDEST = 30.0  # times the measured residue is ducked at a strength of 2
_NO_PLAYER = "no sound of its own was heard in it, as in a room mic or the mic of someone who does not play"
_NO_RIVALS = "No two tracks have players of their own, so nothing was removed."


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


def _bleeding(session: Session, layout: Layout) -> np.ndarray:
    """(mics, sources): whether the source is bleed that filters can take from the mic.

    A drum is no point source, so filters do little between the mics of a kit. The drum step parts those.
    """
    in_kit, insisted = session.by_signal("in_kit"), session.by_signal("insisted")
    instruments = session.by_signal("instrument")
    rivals = layout.rivals & ~(in_kit[:, None] & in_kit)
    rivals[insisted] |= (layout.unowned[:, None] & ~layout.unowned & (instruments[:, None] != instruments))[
        insisted
    ]
    return rivals & (insisted | (session.by_signal("role") != "direct"))[:, None]


def _amplified(session: Session) -> np.ndarray:
    """(mics, sources): whether the source is the mic's own DI.

    That path is fitted and not removed. Once the DI explains the amplifier, the bleed stands out in the rest.
    """
    feeds = np.zeros((len(session.tracks),) * 2, bool)
    for di, track in enumerate(session.tracks):
        feeds[list(track.feeds), di] = True
    return (feeds & ~feeds.T)[np.ix_(session.track_of, session.track_of)]


def _pair_amplifiers(
    session: Session, layout: Layout, tracks: Excerpt, stems: Excerpt, leaked: np.ndarray
) -> Session:
    """Find the mics that lost mostly one direct track's sound, and are on that track's amplifier.

    Such a mic lost its own sound, or stands at the loudspeaker. A loud drum hears so little else that it
    would pass for a direct track, so struck tracks do not count.
    """

    def at_cabinet(mic: int, source: int) -> bool:
        if leaked[mic, source] < _CABINET_SHARE:
            return False
        links = Links.of(tracks.select([mic, source]))
        return bool(links.heard[0, 1] and 0 < links.delay[0, 1] <= _CABINET_SECONDS)

    direct = (leaked.sum(axis=1) < _DIRECT) & ~session.by_signal("struck")
    for index, track in enumerate(session.tracks):
        rows = list(track.signals)
        source = int(leaked[rows].sum(axis=0).argmax())
        mostly = leaked[rows, source].sum() > leaked[rows].sum() / 2
        if not (mostly and direct[source]):
            continue
        if harm(tracks.audio[rows], stems.audio[rows], tracks.rate) or at_cabinet(rows[0], source):
            layout.unite(*rows, source)
            session = session.with_track(index, is_mic=True)
    return session


def _revised(session: Session, layout: Layout, found: np.ndarray) -> Session:
    """The roles that the fit has shown: a close mic with no bleed is direct, and with no player, ambient."""
    for index, track in enumerate(session.tracks):
        rows = list(track.signals)
        changes: dict[str, object] = {"instrument": int(layout.owners[rows[0]])}
        if track.role == "close" and not track.insisted:
            if layout.unowned[rows].all():
                reason = _NO_PLAYER if track.strength else track.reason
                changes |= {"role": "ambient", "is_source": False, "strength": 0.0, "reason": reason}
            elif not (found[rows].any() or (track.is_mic and found.any())):
                changes |= {"role": "direct"}
        session = session.with_track(index, **changes)
    return session


def fit(context: Context) -> Solution:
    """Cancel and duck the other players in each track of a session."""
    excerpt, options, session = context.excerpt, context.options, context.session
    assert session is not None
    mics, rate = excerpt.channels, excerpt.rate
    audio = excerpt.audio - excerpt.audio.mean(axis=1, keepdims=True)
    scale = np.array([track.std(dtype=float) or 1 for track in audio], np.float32)
    audio /= scale[:, None]
    excerpt = excerpt.with_audio(audio)

    survey = Survey(excerpt)
    settled, ambient = session.by_signal("settled"), ~session.by_signal("is_source")
    layout = Layout(survey.narrow, session.by_signal("instrument"), settled, ambient)
    nothing = Solution(stages=(), mics=tuple(range(mics)))
    if not (fitted := _bleeding(session, layout)).any():
        warnings = () if session.drums or layout.rivals.any() else (_NO_RIVALS,)
        return replace(nothing, warnings=warnings, session=_revised(session, layout, np.ones_like(fitted)))
    leakage = survey.narrow.leakage() * (fitted | _amplified(session))
    paths = fit_paths(
        audio,
        rate,
        leakage,
        earliest=max(survey.earliest(fitted), context.slack),
        sure=session.by_signal("insisted"),
    )
    context.progress(0.6)
    cancel_window, duck_window = _windows(paths, rate, context.latency, options)

    def cancelled(window: int, removed: np.ndarray) -> tuple[Cancel, Excerpt]:
        response = bleed_response(paths, removed)
        cancel = cancel_stage(response, paths.blocks, window // 2, rate, linear=not options.denoise)
        return cancel, run_stages([cancel], excerpt)

    def leaks(stems: Excerpt, level: np.ndarray, removed: np.ndarray) -> np.ndarray:
        spectrum = level.sum(axis=0, dtype=float) + np.finfo(np.float32).tiny
        gains = paths.gains(survey.window)[..., : spectrum.shape[1]]
        return _leaked(excerpt, stems, (gains * spectrum).sum(axis=2) * removed, spectrum, paths.found)

    if not (paths.found & fitted).any():
        return replace(nothing, session=_revised(session, layout, paths.found & fitted))
    cancel, stems = cancelled(2 * paths.blocks.hop, fitted)
    level = power(survey.analyse(stems))
    leaked = leaks(stems, level, fitted)
    session = _pair_amplifiers(session, layout, excerpt, stems, leaked * (paths.found & fitted))
    layout.revise(survey, level, paths.gains(survey.window), context.slack)
    rivals = _bleeding(session, layout) & fitted
    if cancel_window != cancel.window or (rivals != fitted)[paths.found].any():
        cancel, stems = cancelled(cancel_window, rivals)
        leaked = leaks(stems, power(survey.analyse(stems)), rivals)
    removed = rivals & paths.found
    session = _revised(session, layout, removed)
    context.progress(0.8)

    strengths = session.by_signal("strength").astype(np.float32)
    subtracted, ratio = strengths.clip(max=1), (scale[:, None] / scale)[..., None]
    stages: tuple[Stage, ...] = (replace(cancel, response=cancel.response * ratio).softened(subtracted),)
    # A track that keeps its bleed holds the very sound that it would duck, and so is no measure of residue.
    ducked = removed & ((subtracted > 0) | ~removed.any(axis=1))
    ducked &= ~session.by_signal("in_kit")[:, None]  # the drum step masks drums, and overheads stay whole
    if duck_window and (ducked & (subtracted > 0)[:, None]).any():
        framing = SineFraming(duck_window, duck_window // 2)
        spectra = framing.analyse(np.pad(stems.audio, ((0, 0), (duck_window, duck_window))))
        expected = (paths.gains(duck_window) + _GUESS_WEIGHT * leakage[..., None]) * ducked[..., None]
        hertz, phrase = np.fft.rfftfreq(duck_window, 1 / rate), round(_PHRASE_SECONDS * rate / framing.hop)
        residue, worst = coherent_residue(spectra, expected.astype(np.float32), hertz, phrase)
        factors = resting_factors(spectra, residue, worst).round(3)
        for pair in session.stereo:
            factors[:, pair] = factors[:, pair].min(axis=1, keepdims=True)
        residue *= HARDEST ** (strengths - subtracted)[:, None, None] * ratio**2
        duck = Duck(
            duck_window, framing.hop, residue, session.stereo, factors=tuple(map(tuple, factors.tolist()))
        )
        stages += (duck.softened(subtracted),)
    heard = leaked + np.eye(mics)
    taken = (subtracted * scale)[:, None] * (excerpt.audio - stems.audio)
    return Solution(
        stages=stages if (removed & (subtracted > 0)[:, None]).any() else (),
        mics=tuple(range(mics)),
        shares=(heard / heard.sum(axis=1, keepdims=True)).T,
        session=session,
        first_output=excerpt.with_audio(context.excerpt.audio - taken * removed.any(axis=1, keepdims=True)),
        details={"rounds": paths.rounds},
    )
