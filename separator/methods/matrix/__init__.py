"""Instantaneous mixtures. See docs/methods/matrix.md."""
