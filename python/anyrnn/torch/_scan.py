"""The arguments that every scan starts with: lengths, mask, reset and the seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._graph import Shape, Value
from .._library import BATCH_MAJOR, PACKED
from ._cuda import sent_to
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
        lengths=draft.input("lengths", (batch,), torch.int64, may_be_on_host=True),
        mask=draft.input("mask", padded, torch.bool),
        reset=draft.input("reset", padded, torch.bool),
    )
    seed = draft.input("seed", (), torch.int64)
    return Scan(handle, batch, (tokens,) if tokens else padded, seed)


def as_tensor(given: Any) -> Tensor:
    """A list stays on the CPU, whatever the default device."""
    return given if isinstance(given, Tensor) else torch.as_tensor(given, device="cpu")


def scan_arguments(
    device: torch.device, lengths: Lengths, mask: Any, reset: Any, is_random: bool
) -> list[Tensor | None]:
    """The tensors for what `open_scan` declared.

    The seed is drawn on the device, so that each replay of a CUDA graph has a new one.
    """
    counts = None
    if lengths is not None:
        counts = as_tensor(lengths)
        if counts.is_floating_point() and counts.numel() > 0:
            raise TypeError(f"lengths is {counts.dtype}, expected integers")
        counts = counts.long()
    return [
        counts,
        None if mask is None else sent_to(device, "mask", as_tensor(mask).bool()),
        None if reset is None else sent_to(device, "reset", as_tensor(reset).bool()),
        torch.randint(2**62, (), device=device) if is_random else None,
    ]


@torch.compiler.assume_constant_result
def is_exporting() -> bool:
    """Asked outside the compiled code, inside which some releases always answer yes."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """What autocast would turn this tensor into, if it is on."""
    kind = "cuda" if tensor.is_cuda else "cpu"
    if torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64:
        return torch.get_autocast_dtype(kind)
    return None
