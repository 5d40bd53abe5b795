"""Choosing a method from the audio."""

from dataclasses import dataclass
from pkgutil import resolve_name

from separator.audio.excerpt import Excerpt
from separator.methods.mixture import mixture_kind
from separator.methods.solution import Solution
from separator.options import Options

# Named, not imported: a matrix mix should not wait for the compiler that the other two load.
_FITS = {
    "fastica": "separator.methods.matrix:fit_matrix",
    "room": "separator.methods.room:fit_room",
    "bleed": "separator.methods.bleed:fit_bleed",
}


@dataclass(frozen=True)
class Choice:
    method: str
    reason: str
    warnings: tuple[str, ...] = ()


def choose(excerpt: Excerpt, options: Options) -> Choice:
    """The method for this excerpt, and why in one sentence."""
    if options.forced_method:
        return Choice(options.forced_method, f"The options ask for {options.forced_method}.")
    if mixture_kind(excerpt).kind != "acoustic":
        return Choice("fastica", "Every source reaches all channels at the same instant.")
    from separator.methods.bleed import close_miked

    if not options.sources and close_miked(excerpt):
        return Choice("bleed", "Each microphone is close to a player of its own.")
    return Choice("room", "The microphones share their sources, with delays and echoes.")


def fit_method(method: str, excerpt: Excerpt, options: Options) -> Solution:
    solution: Solution = resolve_name(_FITS[method])(excerpt, options)
    return solution
