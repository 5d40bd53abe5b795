"""What a user may say about a fit. Every field has a default that needs no tuning."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from separator.errors import UsageError

Method = Literal["auto", "fastica", "room", "bleed"]
TRACK_METHOD = "bleed"  # the one whose stems are the tracks themselves
Sync = Literal["auto", "on", "off"]  # whether separate recorders are aligned
TrackRole = Literal["close", "drum", "overhead", "room", "direct"]
ContrastName = Literal["logcosh", "kurtosis", "gauss"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Settings of a fit. Channels are counted from 0 here, and from 1 on the command line.

    Attributes
    ----------
    method : "auto", "fastica", "room" or "bleed"
    sources : number of stems, which may exceed the channels; estimated if None
    contrast : FastICA's G; log cosh if None. Implies ``method="fastica"``.
    refine : False gives textbook FastICA alone. Implies ``method="fastica"``.
    denoise : False leaves out the Wiener stages, so the output is strictly linear
    groups : channels that share an instrument. Implies ``method="bleed"``.
    strength : how hard bleed is removed, from 0 (untouched) through 1 (least error) to 2
    strengths : the strength of single channels, in place of ``strength``. They count as in ``clean``.
    leave : channels to hand back unchanged; they still help to clean the others
    clean : channels to clean, whatever they look like. Implies ``method="bleed"``.
    roles : what the tracks of some channels are, in place of what is found. Close mics and drums then count
        as in ``clean``. Implies ``method="bleed"``.
    channels : the channels to use, in place of those that screening would keep
    max_latency : longest delay of a live stream, in milliseconds
    seed : start of the random generator
    """

    method: Method = "auto"
    sources: int | None = None
    contrast: ContrastName | None = None
    refine: bool = True
    denoise: bool = True
    groups: tuple[tuple[int, ...], ...] = ()
    strength: float = 1.0
    strengths: Mapping[int, float] = field(default_factory=dict)
    leave: tuple[int, ...] = ()
    clean: tuple[int, ...] = ()
    roles: Mapping[int, TrackRole] = field(default_factory=dict)
    channels: tuple[int, ...] | None = None
    max_latency: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        grouped = [channel for group in self.groups for channel in group]
        rules = [
            (self.method in get_args(Method), f"method must be one of {', '.join(get_args(Method))}"),
            (
                self.contrast in (None, *get_args(ContrastName)),
                f"contrast must be one of {', '.join(get_args(ContrastName))}",
            ),
            (
                set(self.roles.values()) <= set(get_args(TrackRole)),
                f"a role must be one of {', '.join(get_args(TrackRole))}",
            ),
            (self.sources is None or self.sources >= 1, "sources must be 1 or more"),
            (
                all(0 <= x <= 2 for x in (self.strength, *self.strengths.values())),
                "strength must be between 0 and 2",
            ),
            (self.max_latency is None or self.max_latency >= 0, "max latency cannot be negative"),
            (self.seed >= 0, "seed cannot be negative"),
            (len(grouped) == len(set(grouped)), "a channel can be in one group only"),
            (
                len(self._methods_asked()) <= 1,
                "contrast and no-refine belong to the fastica method, and groups, roles and clean to bleed",
            ),
            (
                self.sources is None or self.forced_method != "bleed",
                "the bleed method gives one stem a track, so it takes no source count",
            ),
            (
                not self.for_tracks or self.forced_method in (None, "bleed"),
                f"{self.for_tracks} applies to a session of tracks, not to the {self.forced_method} method",
            ),
            (
                set(self.leave).isdisjoint([*self.clean, *self.strengths]),
                "a track cannot be both left and cleaned",
            ),
            (
                self.channels is None or self.singled_out <= set(self.channels),
                "a track to leave or to clean must be among the channels to use",
            ),
        ]
        for holds, rule in rules:
            if not holds:
                raise UsageError(rule)

    def _methods_asked(self) -> set[str]:
        asked = {
            self.method: self.method != "auto",
            "fastica": self.method == "fastica" or self.contrast is not None or not self.refine,
            "bleed": self.method == "bleed" or bool(self.groups or self.clean or self.roles),
        }
        return {method for method, wanted in asked.items() if wanted}

    @property
    def forced_method(self) -> str | None:
        """The method that these options name or imply, or None if the audio is to decide."""
        return min(self._methods_asked(), default=None)

    @property
    def singled_out(self) -> set[int]:
        """The channels that are to be left or cleaned, or have a role, whatever they look like."""
        return {*self.leave, *self.clean, *self.strengths, *self.roles}

    @property
    def for_tracks(self) -> str | None:
        """The name of an option in use that only a session of tracks can obey."""
        return "leave" if self.leave else "strength" if self.strengths or self.strength != 1 else None

    def latency_limit(self, rate: int) -> float:
        """The most samples by which a stream may lag."""
        return float("inf") if self.max_latency is None else self.max_latency * rate / 1000
