"""Routines as differentiable PyTorch functions: directly, or as custom operators when compiling."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._library import Handle, Tape
from ._routine import Routine, Tensors, resolve


@dataclass(frozen=True)
class _Recording:
    program: Handle
    tape: Tape


_recordings: dict[int, _Recording] = {}
_serial_numbers = count(1)


def _record(routine: Routine, dimensions: Sequence[int], tensors: Tensors) -> list[Tensor]:
    """The outputs, then a ticket: a tensor that keeps the tape for as long as its memory lives.

    Autograd saves the ticket like any other tensor, so it frees the tape when it frees those.
    The ticket is always on the CPU, where reading it waits for nothing.
    """
    recording = _Recording(routine.program(True), routine.new_tape())
    outputs = routine.run(recording.program, dimensions, tensors, recording.tape)
    number = next(_serial_numbers)
    ticket = np.array([number])
    _recordings[number] = recording
    weakref.finalize(ticket, _recordings.pop, number)
    return [*outputs, torch.from_numpy(ticket)]


def _resume(
    routine: Routine,
    dimensions: Sequence[int],
    tensors: Tensors,
    ticket: Tensor,
    gradients: Tensors,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    recording = _recordings.get(int(ticket))
    if recording is None:  # a saved-tensor hook kept only a copy of the ticket
        ticket = _record(routine, dimensions, tensors)[-1]
        recording = _recordings[int(ticket)]
    return routine.resume(recording.program, dimensions, tensors, recording.tape, gradients, wanted)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, routine: Routine, dimensions: Sequence[int], *tensors: Tensor | None
    ) -> tuple[Tensor, ...]:
        *outputs, ticket = _record(routine, dimensions, tensors)
        ctx.routine, ctx.dimensions = routine, dimensions
        ctx.save_for_backward(ticket, *tensors)
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        routine, dimensions = ctx.routine, ctx.dimensions
        ticket, *tensors = ctx.saved_tensors
        wanted = ctx.needs_input_grad[2:]
        if not torch.is_grad_enabled():
            return None, None, *_resume(routine, dimensions, tensors, ticket, gradients, wanted)
        # What is on the tape depends on the arguments in ways that autograd can't see.
        results = call(routine.derivative, dimensions, [*tensors, *gradients])
        found = dict(zip(routine.sources, results, strict=True))
        return None, None, *(found[i] if is_wanted else None for i, is_wanted in enumerate(wanted))


def _needs_gradients(tensors: Tensors) -> bool:
    return torch.is_grad_enabled() and any([t is not None and t.requires_grad for t in tensors])


def call(routine: Routine, dimensions: Sequence[int], tensors: Tensors) -> Sequence[Tensor]:
    # With dual tensors, the function raises where a direct run would drop their tangents.
    if _needs_gradients(tensors) or torch.autograd.forward_ad._current_level >= 0:
        outputs: tuple[Tensor, ...] = _Function.apply(routine, dimensions, *tensors)
        return outputs
    return routine.run(routine.program(False), dimensions, tensors, None)


# ---- A compiled graph can hold no objects, so it names its routines. PyTorch caches graphs on
# disk: a name stands for the same shapes in every process.

published: dict[str, Routine] = {}

# The compiler's own CUDA graphs must account for all memory, and can't see a tape's.
_TAGS = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}


@torch.library.custom_op("anyrnn::run", mutates_args=(), **_TAGS)
def _run_operator(
    name: str, dimensions: list[int], tensors: list[Tensor], given: list[bool], records: bool
) -> list[Tensor]:
    routine, arguments = published[name], _with_gaps(tensors, given)
    if records:
        return _record(routine, dimensions, arguments)
    return routine.run(routine.program(False), dimensions, arguments, None)


@_run_operator.register_fake
def _(
    name: str, dimensions: list[int], tensors: list[Tensor], given: list[bool], records: bool
) -> list[Tensor]:
    routine = published[name]
    outputs = [
        tensors[0].new_empty(resolve(shape, dimensions), dtype=routine.dtype, device=routine.device)
        for shape in routine.output_shapes
    ]
    ticket = tensors[0].new_empty(1, dtype=torch.int64, device="cpu")
    return [*outputs, ticket] if records else outputs


@torch.library.custom_op("anyrnn::resume", mutates_args=(), **_TAGS)
def _resume_operator(
    name: str,
    dimensions: list[int],
    tensors: list[Tensor],
    given: list[bool],
    ticket: Tensor,
    gradients: list[Tensor],
    wanted: list[bool],
) -> list[Tensor]:
    wanted_arguments = [bool(each) for each in _with_gaps(wanted, given)]
    arguments = _with_gaps(tensors, given)
    results = _resume(published[name], dimensions, arguments, ticket, gradients, wanted_arguments)
    return [result for result in results if result is not None]


@_resume_operator.register_fake
def _(
    name: str,
    dimensions: list[int],
    tensors: list[Tensor],
    given: list[bool],
    ticket: Tensor,
    gradients: list[Tensor],
    wanted: list[bool],
) -> list[Tensor]:
    return [t.new_empty(t.shape) for t, is_wanted in zip(tensors, wanted, strict=True) if is_wanted]


def _with_gaps(members: Sequence[Any], present: Sequence[bool]) -> list[Any]:
    rest = iter(members)
    return [next(rest) if is_present else None for is_present in present]


def _set_up_operator(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.name, ctx.dimensions, tensors, ctx.given, _ = inputs
    ctx.wanted = [tensor.requires_grad for tensor in tensors]
    ctx.save_for_backward(output[-1], *tensors)


def _differentiate_operator(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    ticket, *tensors = ctx.saved_tensors
    results = _resume_operator(
        ctx.name, ctx.dimensions, tensors, ctx.given, ticket, gradients[:-1], ctx.wanted
    )
    return None, None, _with_gaps(results, ctx.wanted), None, None


_run_operator.register_autograd(_differentiate_operator, setup_context=_set_up_operator)


def call_published(name: str, dimensions: Sequence[int], tensors: Tensors) -> Sequence[Tensor]:
    """As `call`, in a form that torch.compile can trace."""
    records = _needs_gradients(tensors)
    present = [tensor for tensor in tensors if tensor is not None]
    given = [tensor is not None for tensor in tensors]
    outputs: list[Tensor] = _run_operator(name, list(dimensions), present, given, records)
    return outputs[:-1] if records else outputs
