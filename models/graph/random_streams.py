"""Counter-based random numbers: a pure function of a key, so each member has its own stream on any device."""

from math import prod

import numpy as np
import torch
from torch import Tensor

# SplitMix64 (Steele, Lea and Flood, 2014), with its constants as signed integers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_MIXING_ROUNDS = (30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64)


def create_key(*seeds: int) -> int:
    """Return the first key of the stream that `seeds` name. Each later update adds 1 to it."""
    return int(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0]) >> 2


def draw_uniform(keys: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return numbers uniform on [0, 1), of `shape` for each of `keys`."""
    bits = _mix_bits(_mix_bits(keys)[..., None] + torch.arange(prod(shape), device=keys.device) * _INCREMENT)
    return (((bits >> 40) & (2**24 - 1)) / 2**24).unflatten(-1, shape)


def _mix_bits(bits: Tensor) -> Tensor:
    for shift, multiplier in _MIXING_ROUNDS:
        bits = (bits ^ ((bits >> shift) & (2 ** (64 - shift) - 1))) * multiplier
    return bits
