"""The bleed step: which mics hear which players, the paths between them, and what those leave."""

from dataclasses import dataclass, replace

import numpy as np

from separator.analysis.links import Links
from separator.analysis.own_sound import harm
from separator.analysis.session import Session
from separator.audio.excerpt import Excerpt
from separator.dsp.convolution import SineFraming
from separator.dsp.levels import deviations, standardise, variances
from separator.dsp.stft import power, window_near
from separator.dsp.threads import thread_starmap
from separator.errors import UsageError
from separator.methods.bleed.bands import Paths, fit_paths
from separator.methods.bleed.filters import bleed_response, cancel_stage
from separator.methods.bleed.layout import Layout
from separator.methods.bleed.levels import Survey
from separator.methods.bleed.residue import coherent_residue, resting_factors
from separator.model.bleed import HARDEST, Cancel, Duck
from separator.model.stream import run_stages
from separator.options import Options
from separator.steps.step import Context, Solution
from separator.steps.sway import following_sway

_DUCK_SECONDS, _SHORTEST_DUCK_SECONDS = 0.093, 0.01
_DIRECT = 0.01  # of a track's power: the most bleed in one that may be an amplifier's DI
_CABINET_SECONDS = 0.0015  # half a metre of air: a mic this near a loudspeaker was put there to hear it
_CABINET_SHARE = 0.5  # of the rest of that mic's power; what leaks from headphones is far less
_GUESS_WEIGHT = 0.5  # a path that moves too much to be fitted still leaks about as its levels say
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
    removed = variances(tracks.audio, less=stems.audio) / (variances(stems.audio) + tiny)
    scale = removed / ((expected * found).sum(axis=1) + tiny)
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


@dataclass(frozen=True, eq=False)
class _Cancellation:
    """The fitted filters. Matrices are (mics, sources), and gains are between tracks of unit variance."""

    stage: Cancel
    stems: Excerpt  # what it leaves of the excerpt, centred
    removed: np.ndarray  # whether it takes that source out of that mic
    leaked: np.ndarray  # see `_leaked`
    duck_window: int
    expected: np.ndarray  # the power gain to expect of each path, in that window's bins
    rounds: int
    session: Session


def _cancellation(context: Context, means: np.ndarray, scale: np.ndarray) -> _Cancellation | Solution:
    """Fit the paths between tracks of these means and deviations. With none, the result is the step's own."""
    excerpt, options, session, rate = context.excerpt, context.options, context.session, context.excerpt.rate
    assert session is not None
    survey = Survey(excerpt.with_audio(standardise(excerpt.audio)))
    settled, ambient = session.by_signal("settled"), ~session.by_signal("is_source")
    layout = Layout(survey.narrow, session.by_signal("instrument"), settled, ambient)
    nothing = Solution(stages=(), mics=tuple(range(excerpt.channels)))
    if not (fitted := _bleeding(session, layout)).any():
        warnings = () if session.drums or layout.rivals.any() else (_NO_RIVALS,)
        return replace(nothing, warnings=warnings, session=_revised(session, layout, np.ones_like(fitted)))
    leakage = survey.narrow.leakage() * (fitted | _amplified(session))
    paths = fit_paths(
        excerpt.audio,
        rate,
        leakage,
        earliest=max(survey.earliest(fitted), context.slack),
        sure=session.by_signal("insisted"),
    )
    context.progress(0.6)
    cancel_window, duck_window = _windows(paths, rate, context.latency, options)

    def cancelled(window: int, removed: np.ndarray) -> tuple[Cancel, Excerpt]:
        response = bleed_response(paths, removed)
        response *= (scale[:, None] / scale)[..., None]
        cancel = cancel_stage(response, paths.blocks, window // 2, rate, linear=not options.denoise)
        del response
        stems = run_stages([cancel], excerpt)
        stems.audio[:] -= means[:, None]
        return cancel, stems

    def level_of(stems: Excerpt) -> np.ndarray:
        spectra = survey.analyse(stems)
        spectra *= 1 / scale[:, None]
        return power(spectra)

    def leaks(stems: Excerpt, level: np.ndarray, removed: np.ndarray) -> np.ndarray:
        spectrum = level.sum(axis=0, dtype=float) + np.finfo(np.float32).tiny
        gains = paths.gains(survey.window)[..., : spectrum.shape[1]]
        return _leaked(excerpt, stems, (gains * spectrum).sum(axis=2) * removed, spectrum, paths.found)

    if not (paths.found & fitted).any():
        return replace(nothing, session=_revised(session, layout, paths.found & fitted))
    cancel, stems = cancelled(2 * paths.blocks.hop, fitted)
    level = level_of(stems)
    leaked = leaks(stems, level, fitted)
    session = _pair_amplifiers(session, layout, excerpt, stems, leaked * (paths.found & fitted))
    layout.revise(survey, level, paths.gains(survey.window), context.slack)
    rivals = _bleeding(session, layout) & fitted
    if cancel_window != cancel.window or (rivals != fitted)[paths.found].any():
        del cancel, stems, level
        cancel, stems = cancelled(cancel_window, rivals)
        leaked = leaks(stems, level_of(stems), rivals)
    removed = rivals & paths.found
    expected = paths.gains(duck_window or survey.window) + _GUESS_WEIGHT * leakage[..., None]
    session = _revised(session, layout, removed)
    return _Cancellation(cancel, stems, removed, leaked, duck_window, expected, paths.rounds, session)


def _duck(found: _Cancellation, subtracted: np.ndarray) -> Duck | None:
    """The stage for what the filters leave, if any track is to be ducked. It is for unit variance."""
    session, stems, window = found.session, found.stems, found.duck_window
    # A track that keeps its bleed holds the very sound that it would duck, and so is no measure of residue.
    ducked = found.removed & ((subtracted > 0) | ~found.removed.any(axis=1))
    ducked &= ~session.by_signal("in_kit")[:, None]  # the drum step masks drums, and overheads stay whole
    if not (window and (ducked & (subtracted > 0)[:, None]).any()):
        return None
    framing = SineFraming(window, window // 2)
    residue, worst = coherent_residue(stems, framing, (found.expected * ducked[..., None]).astype(np.float32))
    factors = resting_factors(stems, framing, residue, worst).round(3)
    for pair in session.stereo:
        factors[:, pair] = factors[:, pair].min(axis=1, keepdims=True)
    return Duck(window, framing.hop, residue, session.stereo, factors=tuple(map(tuple, factors.tolist())))


def fit(context: Context) -> Solution:
    """Cancel and duck the other players in each track of a session."""
    tracks = context.excerpt
    means, scale = tracks.audio.mean(axis=1), deviations(tracks.audio)
    if isinstance(found := _cancellation(context, means, scale), Solution):
        return found
    context.progress(0.8)
    strengths = found.session.by_signal("strength").astype(np.float32)
    subtracted, ratio = strengths.clip(max=1), (scale[:, None] / scale)[..., None]
    stages: tuple[Cancel | Duck, ...] = (found.stage,)
    found.stems.audio[:] /= scale[:, None]
    if duck := _duck(found, subtracted):
        hardness = HARDEST ** (strengths - subtracted)[:, None, None]
        stages += (replace(duck, residue=duck.residue * hardness * ratio**2),)

    def restore(stem: np.ndarray, track: np.ndarray, mean: float, size: float, amount: float) -> None:
        """Bring a stem, in place, to its track's level and strength."""
        stem *= size
        stem += mean
        stem -= track
        stem *= amount
        stem += track

    amounts = subtracted * found.removed.any(axis=1)
    thread_starmap(restore, found.stems.audio, tracks.audio, means, scale, amounts)
    heard = found.leaked + np.eye(tracks.channels)
    solution = Solution(
        stages=tuple(stage.softened(subtracted) for stage in stages) if amounts.any() else (),
        mics=tuple(range(tracks.channels)),
        shares=(heard / heard.sum(axis=1, keepdims=True)).T,
        session=found.session,
        first_output=found.stems,
        details={"rounds": found.rounds},
    )
    return following_sway(solution, context)
