"""Calls on CUDA tensors: on PyTorch's stream, with its memory, and without waiting for the GPU."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._library import Handle, Launch, Run, Tape, check

# A CUDA graph refers to a program's kernels and frozen weights, and nothing tells us of its end.
_kept: set[Handle] = set()


class CudaTape(Tape):
    """A tape whose memory is PyTorch's, and goes back to it with the tape."""

    # Kept apart from tapes with memory of their own, since freeing that waits for the GPU.
    _spares: ClassVar[list[int]] = []

    def __init__(self) -> None:
        super().__init__()
        self.memory: list[Tensor] = []


@dataclass(slots=True)
class _Loans:
    """The memory that one call has asked for."""

    device: torch.device
    tape: list[Tensor]
    workspace: list[Tensor]
    failures: list[BaseException]


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int64, ctypes.c_bool)
def _allocate(loans: _Loans, size: int, for_tape: bool) -> int | None:
    try:
        memory = torch.empty(size=(size or 1,), dtype=torch.uint8, device=loans.device)
        (loans.tape if for_tape else loans.workspace).append(memory)
        return memory.data_ptr()
    except BaseException as failure:  # it can't pass through C
        loans.failures.append(failure)
        return None


_LAUNCH = bytes(Launch(allocate=ctypes.cast(_allocate, ctypes.c_void_p).value))


def launch(
    function: object, program: Handle, run: Run, device: torch.device, tape: Tape | None
) -> None:
    """The workspace is freed on return, which is safe: PyTorch reuses it in stream order."""
    loans = _Loans(device, tape.memory if isinstance(tape, CudaTape) else [], [], [])
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    settings = Launch.from_buffer_copy(_LAUNCH)  # several times quicker than its constructor
    settings.stream, settings.context = stream, loans
    run.launch = ctypes.addressof(settings)
    if stream and torch.cuda.is_current_stream_capturing():  # the default stream never is
        _kept.add(program)
    try:
        check(function, program, ctypes.byref(run))
    finally:
        if loans.failures:
            raise loans.failures.pop() from None


def retire(programs: Mapping[Any, Handle]) -> None:
    """Called before they are destroyed. Freeing a GPU's resources would break a capture."""
    if programs and torch.cuda.is_current_stream_capturing():
        _kept.update(programs.values())


def sent_to(device: torch.device, name: str, tensor: Tensor) -> Tensor:
    """A CPU tensor on the GPU `device`. Unlike `to`, this doesn't wait for the stream."""
    if device.type != "cuda" or not tensor.is_cpu:
        return tensor
    if tensor.dim() == 0:  # travels as a kernel's argument
        return torch.ones((), dtype=tensor.dtype, device=device) * tensor
    if torch.compiler.is_compiling():
        return tensor.to(device)
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"{name} is on cpu, expected {device} while a CUDA graph is captured")
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    return pinned.copy_(tensor).to(device, non_blocking=True)
