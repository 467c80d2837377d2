"""Choosing the device, the threads and the precision of training's matrix products."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from srcg.core.errors import UserError


def select_device(name: str = "auto", gpu_is_faster: bool = True) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("device: cuda is set, but torch finds no CUDA device")
    if name == "auto":
        name = "cuda" if gpu_is_faster and torch.cuda.is_available() else "cpu"
    return torch.device(name)


def select_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware has instructions for it. Emulated, it is slower than fp32."""
    if name == "auto":
        if device.type == "cuda":
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            is_native = any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
        name = "bf16" if is_native else "fp32"
    return torch.bfloat16 if name == "bf16" else torch.float32


@contextmanager
def use_threads(thread_count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def use_deterministic_kernels(device: torch.device) -> Iterator[None]:
    """On CUDA, replace the kernels that sum in a varying order. The CPU's are deterministic already."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
