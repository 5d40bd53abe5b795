"""Putting separate recorders on one clock, from their sound. See docs/methods/sync.md."""
