"""The arguments that every scan starts with: lengths, mask, reset and the seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._graph import Shape, Value
from .._library import BATCH_MAJOR, PACKED
from ._routine import Draft

Lengths: TypeAlias = Tensor | Sequence[int] | None


@dataclass(frozen=True)
class Scan:
    handle: int
    batch: int
    rows: Shape  # the axes of a sequence before its width
    seed: Value


def open_scan(draft: Draft, layout: int) -> Scan:
    """The dimensions are steps, batch and, if packed, tokens."""
    graph = draft.graph
    steps, batch = graph.dimension("steps"), graph.dimension("batch")
    tokens = graph.dimension("tokens") if layout == PACKED else 0
    padded = (batch, steps) if layout == BATCH_MAJOR else (steps, batch)
    handle = graph.scan(
        steps=steps,
        batch=batch,
        layout=layout,
        tokens=tokens,
        lengths=draft.input("lengths", (batch,), torch.int64),
        mask=draft.input("mask", padded, torch.bool),
        reset=draft.input("reset", padded, torch.bool),
    )
    seed = draft.input("seed", (), torch.int64)
    return Scan(handle, batch, (tokens,) if tokens else padded, seed)


def scan_arguments(lengths: Lengths, mask: Any, reset: Any, is_random: bool) -> list[Tensor | None]:
    """The tensors for what `open_scan` declared. The seed comes from PyTorch's generator."""
    counts = None
    if lengths is not None:
        counts = torch.as_tensor(lengths)
        if counts.is_floating_point() and counts.numel() > 0:
            raise TypeError(f"lengths is {counts.dtype}, expected integers")
        counts = counts.long()
    return [
        counts,
        None if mask is None else torch.as_tensor(mask).bool(),
        None if reset is None else torch.as_tensor(reset).bool(),
        torch.randint(2**62, (), device="cpu") if is_random else None,
    ]


@torch.compiler.assume_constant_result
def is_exporting() -> bool:
    """Asked outside the compiled code, inside which some releases always answer yes."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """What autocast would turn this tensor into, if it is on."""
    if torch.is_autocast_enabled("cpu") and tensor.dtype != torch.float64:
        return torch.get_autocast_dtype("cpu")
    return None
