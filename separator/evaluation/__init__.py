"""Measuring separation: synthetic sources, simulated scenes, metrics and the study of contrasts."""
