"""Dry sources that the tests of matrix mixes, screening and excerpts share."""

from functools import cache

import numpy as np

from separator.evaluation.synthesis import band, talkers

RATE = 16_000
SECONDS = 8


@cache
def voices():
    return talkers(4, SECONDS, RATE)


@cache
def players():
    return band(4, SECONDS, RATE)


def to_16_bits(x):
    return np.round(x * 2**15) / 2**15
