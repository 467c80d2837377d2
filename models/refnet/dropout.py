"""Dropout that draws one random number per mask instead of one per activation.

On a CPU, torch's masks take longer than the matrix products between them. Here a mask is a slice of a fixed pool of
Bernoulli samples, at a random offset, so torch's seed still determines every mask.
"""

from functools import lru_cache

import torch
from torch import Tensor

POOL_SIZE = 2**22


@lru_cache(maxsize=8)
def _build_pool(rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    scale = torch.tensor(1 / (1 - rate), dtype=dtype)
    # The keep probability comes from the scale as rounded to `dtype`, so that the mask's mean is 1.
    mask = torch.rand(POOL_SIZE, generator=torch.Generator().manual_seed(0)) < 1 / scale.item()
    return (mask * scale).to(device)


def dropout(values: Tensor, rate: float) -> Tensor:
    if not rate:
        return values
    pool, count, max_length = _build_pool(rate, values.dtype, values.device), values.numel(), POOL_SIZE // 2
    starts = torch.randint(POOL_SIZE - max_length, (count // max_length + 1,), device="cpu").tolist()
    slices = [pool[start : start + min(max_length, count - index * max_length)] for index, start in enumerate(starts)]
    return values * (slices[0] if len(slices) == 1 else torch.cat(slices)).view(values.shape)
