"""What a user asks of a run. This module is light, so that the command line can name these types."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from separator.options import Options, TrackRole
lazy from separator.audio.recording import Track
lazy from separator.audio.selection import selected_channels
lazy from separator.model import Model

type _Model = Model  # a dataclass evaluates its annotations, and would import NumPy, but not an alias
Format = Literal["float", "wav24", "wav16", "flac", "flac16"]
Names = Literal["numbered", "original"]


@dataclass(frozen=True, kw_only=True)
class Output:
    """What is written for each take."""

    format: Format = "float"
    names: Names = "numbered"
    keep_bleed: bool = False
    report: bool = True
    force: bool = False

    @property
    def suffix(self) -> str:
        return ".flac" if self.format.startswith("flac") else ".wav"

    @property
    def bits(self) -> int:
        return 32 if self.format == "float" else 16 if self.format.endswith("16") else 24


@dataclass(frozen=True)
class SavedModel:
    """A model to apply in place of a fit."""

    model: _Model
    name: str  # of its file
    digest: str


@dataclass(frozen=True)
class FitRequest:
    """Options whose channels are still as they were typed, since names differ from take to take."""

    options: Options = field(default_factory=Options)
    channels: str | None = None
    groups: Sequence[str] = ()
    leave: Sequence[str] = ()
    clean: Sequence[str] = ()
    strengths: Sequence[tuple[str, float]] = ()  # of two that name one track, the later counts
    roles: Sequence[tuple[str, TrackRole]] = ()  # likewise

    def __post_init__(self) -> None:
        """Refuse at once what no take could obey."""
        replace(
            self.options,
            groups=((0,),) if self.groups else (),
            leave=(-1,) if self.leave else (),
            clean=(0,) if self.clean else (),
            roles=dict(enumerate(role for _, role in self.roles)),
            strengths=dict(enumerate(strength for _, strength in self.strengths)),
        )

    def options_for(self, tracks: Sequence[Track]) -> Options:
        """The options for a take with these tracks. Raises `UsageError` if it lacks one that was named."""

        def channels(*lists: str) -> tuple[int, ...]:
            return tuple(sorted({channel for text in lists for channel in selected_channels(text, tracks)}))

        return replace(
            self.options,
            channels=None if self.channels is None else channels(self.channels),
            groups=tuple(map(channels, self.groups)),
            leave=channels(*self.leave),
            clean=channels(*self.clean),
            strengths={channel: strength for text, strength in self.strengths for channel in channels(text)},
            roles=dict(sorted({c: role for text, role in self.roles for c in channels(text)}.items())),
        )
