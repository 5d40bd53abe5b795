"""From measurements on the stems to what the user is told: verdicts, remedies and what was removed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from separator.analysis.channels import live_tracks
from separator.analysis.mixture import is_clean_mix
from separator.analysis.quality import SMALL_LEAK, Errors, measure_errors, measure_matrix_errors
from separator.analysis.screening import screen
from separator.analysis.session import Session
from separator.audio.excerpt import Excerpt
from separator.audio.recording import Recording, Track, channel_names
from separator.diagnostics import ChannelStatus, Diagnostics, StemQuality, TrackFinding, Verdict
from separator.dsp.levels import variances
from separator.dsp.threads import thread_starmap
from separator.model import Model
from separator.model.delay import Delay
from separator.model.stages import Matrix, Stage
from separator.model.stream import run_stages

_GOOD_DB, _FAIR_DB = 15.0, 8.0  # at the first the other sources are background; under the second they compete
_WORSE_DB = 6.0  # a stem that is not good, and this much worse than in its fit, no longer fits its model
_MOST_CULPRITS, _LEAST_CULPRIT = 3, 0.1  # tracks that are named, and the least share of the bleed for that
_NO_BLEED = 1e-7  # of a track's power; a track that lost only clicks or hum has no more from any other

# For each kind of error: its cause, then the remedy in a session of tracks and among shared mics.
_EXPLANATIONS = {
    "leak": (
        "other sources are left in it, as when they move or sound mostly through the room",
        "try --strength 1.5 on this track",
        "keep the sources still, and near the microphones",
    ),
    "unsteady": (
        "at times too much is taken from it and at times too little, as with movement or automatic gain",
        "try --strength 0.5 on this track, and record with any automatic gain off",
        "keep the sources still, and record with any automatic gain off",
    ),
    "unmiked": (
        "it shares a sound with other stems, most likely one that has no microphone of its own",
        "give that sound a track of its own, or mute the stem where its player rests",
        "use a microphone for each source",
    ),
    "masking": (
        "its own sound and the rest overlap, so some of each went the wrong way",
        "try --strength 0.5 on this track if it sounds thin, or move the microphone closer",
        "move the microphones closer to the sources, with one for each",
    ),
    "floor": (
        "noise, or a sound that has no microphone of its own, is left in its rests",
        "record that sound on a track of its own, or gate the stem",
        "record that sound with a microphone of its own, or gate the stem",
    ),
}


def verdict_of(sdr_db: float) -> Verdict:
    return "good" if sdr_db >= _GOOD_DB else "fair" if sdr_db >= _FAIR_DB else "poor"


def _rated(errors: Errors, *, tracks: bool) -> StemQuality:
    sdr_db = round(errors.sdr_db, 1)
    if sdr_db >= _GOOD_DB:
        return StemQuality(sdr_db, "good")
    cause, for_tracks, for_sources = _EXPLANATIONS[max(_EXPLANATIONS, key=lambda kind: getattr(errors, kind))]
    return StemQuality(sdr_db, verdict_of(sdr_db), cause, for_tracks if tracks else for_sources)


@dataclass(frozen=True, eq=False)
class Separated:
    """An excerpt, the stages that it went through, and the stems that came out."""

    inputs: Excerpt
    stages: Sequence[Stage]  # empty if they vary along the take
    stems: Excerpt
    mics: Sequence[int]  # for each stem, the input that it was taken from

    def errors(self, sharing: Sequence[Sequence[int]], roles: Sequence[str]) -> list[Errors]:
        if all(isinstance(stage, Matrix) for stage in self.stages) and is_clean_mix(self.inputs):
            errors = measure_matrix_errors(self.stems)
            if max(stem.leak for stem in errors) < SMALL_LEAK:
                return errors
        judged = [stage for stage in self.stages if isinstance(stage, Matrix) or not stage.hides_errors]
        stems = self.stems if len(judged) == len(self.stages) else run_stages(judged, self.inputs)
        direct = [stem for stem, role in enumerate(roles) if role == "direct"]
        return measure_errors(self.inputs.select(self.mics), stems, sharing, direct)


def _qualities(
    done: Separated, sharing: Sequence[Sequence[int]], reasons: Sequence[str], roles: Sequence[str]
) -> tuple[StemQuality, ...]:
    """``roles`` is empty unless the stems are the tracks of a session."""
    stems = done.stems
    changed = thread_starmap(
        lambda mic, stem: not np.array_equal(done.inputs.audio[mic], stem), done.mics, stems.audio
    )
    errors = done.errors(sharing, roles) if any(changed) else []
    return tuple(
        _rated(errors[n], tracks=bool(roles)) if changed[n] else StemQuality(None, "unchanged", reasons[n])
        for n in range(stems.channels)
    )


def rate_stems(done: Separated, session: Session | None, mismatch: str | None) -> tuple[StemQuality, ...]:
    """Judge each stem of a fit against the mic that it was taken from.

    ``mismatch`` says why the method cannot work on this audio, if it cannot.
    """
    if session:
        reasons, roles = (session.by_signal(name).tolist() for name in ("reason", "role"))
        return _qualities(done, session.sharing, reasons, roles)
    reason = "it cannot be separated" if mismatch else "no other source was found in it"
    return _qualities(done, (), [reason] * len(done.mics), ())


def track_findings(
    model: Model, tracks: Sequence[Track], before: Excerpt, after: Excerpt
) -> tuple[TrackFinding, ...]:
    """What became of each track of a session. The excerpts hold the model's `used` channels and its stems."""
    if not model.roles:
        return ()
    live = live_tracks(tracks, model.used)
    shares = 10 ** (np.array(model.leakage_db)[:, list(model.used)] / 10)
    taken, heard = variances(before.audio, less=after.audio), variances(before.audio)
    findings = []
    for track in live:
        rows = list(track.channels)
        channels, role = tuple(model.used[row] for row in rows), model.roles[rows[0]]
        removed, whole = taken[rows].sum(), heard[rows].sum()
        if not removed:
            findings.append(TrackFinding(track.name, channels, role))
            continue
        bleed = np.array(
            [shares[np.ix_(other.channels, rows)].sum() * (other is not track) for other in live]
        )
        most = np.argsort(-bleed, kind="stable")[:_MOST_CULPRITS]
        culprits = tuple(
            live[i].name for i in most if bleed[i] >= max(_LEAST_CULPRIT * bleed.sum(), _NO_BLEED)
        )
        findings.append(
            TrackFinding(
                track.name, channels, role, round(10 * np.log10(removed / whole).item(), 1), culprits
            )
        )
    return tuple(findings)


def judge_applied(model: Model, recording: Recording, excerpt: Excerpt) -> Diagnostics:
    """How a stored model does on an excerpt of another take with the same channels."""
    outputs, names = len(model.mics), channel_names(recording.tracks)
    used = excerpt.select(model.used)
    stages = model.stages
    if model.timeline and model.timeline.holds(recording.read(0, min(model.opening, recording.samples)), 0):
        passages = zip(excerpt.stretches(), excerpt.starts, strict=True)
        stems = used.with_audio(np.hstack([model.transform(x, start) for x, start in passages]))
        stages = ()  # each part of the take has its own
    else:
        if moves := [index for index, stage in enumerate(stages) if isinstance(stage, Delay)]:
            # Bleed shows only while a late track is in step with the others.
            used = run_stages(stages[moves[0] : moves[0] + 1], used)
            stages = tuple(stage for stage in stages if not isinstance(stage, Delay))
        stems = run_stages(stages, used)
    done = Separated(used, stages, stems, [model.used.index(mic) for mic in model.mics])
    reasons = ["the model takes nothing from it"] * outputs
    quality = _qualities(done, model.sharing, reasons, model.roles)
    found = np.array([stem.estimated_sdr_db for stem in quality], float)
    limits = np.fmin(np.array(model.sdr_db or (np.nan,) * outputs) - _WORSE_DB, _GOOD_DB)
    warnings = []
    if worse := dict.fromkeys(names[model.mics[output]] for output in np.flatnonzero(found < limits)):
        warnings.append(
            "The audio no longer fits the model, as when a microphone was moved or a gain changed: other "
            f"sources remain in the stems from {', '.join(worse)}. Use `separator separate` on this take."
        )
    if len(model.used) < model.channels and not excerpt.is_silent:
        now = screen(excerpt)
        if woken := [c for c in range(model.channels) if c not in model.used and now[c].status == "live"]:
            listing = ", ".join(f"channel {c + 1} ({names[c]})" for c in woken)
            warnings.append(
                f"The model does not use {listing}, where this take has sound of its own. "
                "Use `separator separate` on this take to keep it."
            )
    return Diagnostics(
        method=model.method,
        reason=f"A stored {model.method} model was applied.",
        channels=tuple(
            ChannelStatus("live" if c in model.used else "excluded") for c in range(model.channels)
        ),
        quality=quality,
        leakage_db=model.leakage_db or ((float("nan"),) * model.channels,) * outputs,
        warnings=tuple(warnings),
        tracks=track_findings(model, recording.tracks, used, stems),
    )
