"""Close mics: each track keeps its own player and loses the others. See docs/methods/bleed.md."""
