"""The library's device for a PyTorch device, under PyTorch's current settings."""

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from .._library import Handle, open_device

CPU = torch.device("cpu")


class Target(NamedTuple):
    """Where a routine runs, and how precisely."""

    device: torch.device
    dtype: torch.dtype
    tf32_setting: Literal["rnn", "matmul"]  # that of the PyTorch operation which it replaces

    def library_device(self) -> Handle:
        if self.device == CPU:
            return _default_device(torch.get_num_threads())
        tf32 = self.dtype == torch.float32 and allows_tf32(self.tf32_setting)
        return _gpu(self.device.index, tf32)


def check_device(name: str, device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        raise RuntimeError(f"{name} is on {device}, expected cpu or cuda")


def allows_tf32(setting: str) -> bool:
    """The allow_tf32 flags also set fp32_precision, but reading them raises once that is used."""
    if hasattr(torch._C, "_get_fp32_precision_getter"):
        return torch._C._get_fp32_precision_getter("cuda", setting) == "tf32"
    return (torch.backends.cudnn if setting == "rnn" else torch.backends.cuda.matmul).allow_tf32


@cache
def _gpu(index: int, tf32: bool) -> Handle:
    return open_device(name=f"cuda:{index}".encode(), tf32=tf32)


@cache
def _openmp() -> dict[str, int | None]:
    """PyTorch's OpenMP, whose idle threads would otherwise spin on processors that ours need."""
    library = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    symbols = {
        "openmp_parallel": "GOMP_parallel",
        "openmp_thread_count": "omp_get_num_threads",
        "openmp_thread_number": "omp_get_thread_num",
    }
    try:
        loaded = ctypes.CDLL(str(library))
        return {
            option: ctypes.cast(getattr(loaded, symbol), ctypes.c_void_p).value
            for option, symbol in symbols.items()
        }
    except (OSError, AttributeError):  # a build without it: use our own threads
        return {}


@cache
def _default_device(threads: int) -> Handle:
    """As many threads as PyTorch has, unless the library's own variable is there to say."""
    return open_device(threads=0 if os.environ.get("ANYRNN_THREADS") else threads, **_openmp())
