"""Pseudo-random inputs from a formula, so that they are the same with every version of NumPy."""

import zlib

import numpy as np


def bits(count, seed):
    """64 bits for each index: the SplitMix64 mixer over a counter. The seed is anything with a stable repr."""
    x = (np.arange(1, count + 1, dtype=np.uint64) + np.uint64(zlib.crc32(repr(seed).encode()) << 32)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def integers(count, low, high, seed):
    """From low up to, but without, high."""
    return (bits(count, seed) % np.uint64(high - low)).astype(np.int64) + low


def reals(count, low, high, seed):
    return low + (high - low) * ((bits(count, seed) >> np.uint64(11)).astype(np.float64) / 2.0**53)
