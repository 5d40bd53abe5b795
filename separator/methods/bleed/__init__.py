"""Close mics: each track keeps its own player and loses the others. See docs/methods/bleed.md."""

from separator.methods.bleed.closeness import close_miked
from separator.methods.bleed.method import fit_bleed

__all__ = ["close_miked", "fit_bleed"]
