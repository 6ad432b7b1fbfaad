"""Runs any cell over a sequence."""

import math
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from .._library import BATCH_MAJOR, TIME_MAJOR
from ._autograd import call, call_published, published
from ._cell import Signature, Trace, flatten, routine_of, trace_cell, unflatten
from ._cuda import sent_to
from ._devices import check_device
from ._outside import replay
from ._routine import Routine
from ._scan import Lengths, autocast_dtype, is_exporting, scan_arguments


class _Traces(dict[Any, tuple[Trace, Routine]]):
    """Copies as empty: the deepcopy of a parametrized layer goes round __getstate__."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Traces, ()


_SMALL_INTEGERS = (torch.uint8, torch.int8, torch.int16)
_MOST_TRACES = 16
_PLAIN = frozenset([bool, int, float, str, FunctionType, BuiltinFunctionType])


def _settings(cell: nn.Module) -> tuple[Any, ...]:
    """What a trace depends on in the cell, as far as that can be seen cheaply."""
    found: list[Any] = []
    first_use: dict[int, int] = {}  # tied tensors are one tensor to the trace
    for module in cell.modules():
        found += (module, *module._forward_pre_hooks, *module._forward_hooks)
        for members in (vars(module), module._parameters, module._buffers):
            for name, value in members.items():
                if type(value) in _PLAIN:
                    found += (name, value)
                elif not isinstance(value, dict) and isinstance(value, Tensor):
                    place = first_use.setdefault(id(value), len(found))
                    found += (name, place, value.shape, value.stride(), value.dtype, value.device)
    return tuple(found)


def _shaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """No view unless one is needed, since views can't be detached in place."""
    return tensor if tensor.dim() == len(shape) else tensor.reshape(shape)


def _check_leading_axes(name: str, tensors: Sequence[Tensor], axes: Sequence[int]) -> None:
    for tensor in tensors:
        if tuple(tensor.shape[: len(axes)]) != tuple(axes):
            raise ValueError(
                f"{name} has shape {list(tensor.shape)}, expected it to start with {list(axes)}"
            )


def _common_device(inputs: Sequence[Tensor], states: Sequence[Tensor]) -> torch.device:
    device = inputs[0].device
    check_device("xs", device)
    for name, tensors in (("xs", inputs), ("state", states)):
        for tensor in tensors:
            if tensor.device != device:
                raise RuntimeError(f"{name} is on {tensor.device}, expected {device} like xs")
    return device


class Recurrent(nn.Module):
    """Runs `cell`, a module with forward(x, state) -> (y, state), along a sequence.

    The cell is traced on the first call, and again when a device, a dtype, a width, its training
    mode, a submodule or an attribute that is a plain number changes. Other Python values that it
    reads are fixed by the trace; `retrace` forgets them.
    """

    def __init__(
        self, cell: nn.Module, *, reverse: bool = False, batch_first: bool = False
    ) -> None:
        super().__init__()
        if not isinstance(cell, nn.Module):
            raise TypeError(f"cell is a {type(cell).__name__}, expected an nn.Module")
        self.cell = cell
        self.reverse = reverse
        self.batch_first = batch_first
        self._traces = _Traces()

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the layer traces its own cell afresh."""
        return {k: value for k, value in super().__getstate__().items() if k != "_traces"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._traces = _Traces()

    def extra_repr(self) -> str:
        return f"reverse={self.reverse}, batch_first={self.batch_first}"

    def retrace(self) -> None:
        self._traces.clear()

    def _traced(self, signature: Signature) -> tuple[Trace, Routine]:
        found = self._traces.get((signature, _settings(self.cell)))
        if found is None:
            trace = trace_cell(self.cell, signature)
            found = trace, routine_of(self.cell, signature, trace)
            if len(self._traces) >= _MOST_TRACES:
                self._traces.clear()
            self._traces[signature, _settings(self.cell)] = found  # as the cell's calls left them
        return found

    @torch.compiler.assume_constant_result
    def _publish(self, modes: list[bool], *fields: Any) -> tuple[Trace, str]:
        """The caller reads `modes`, so that torch.compile watches them."""
        trace, routine = self._traced(Signature(*fields))
        name = f"{trace.digest()} {fields}"
        published[name] = routine
        return trace, name

    def _arguments(self, xs: Any, state: Any) -> tuple[Signature, list[Tensor], list[Tensor]]:
        inputs: list[Tensor] = []
        states: list[Tensor] = []
        x_structure, state_structure = flatten("xs", xs, inputs), flatten("state", state, states)
        if not inputs or not states or inputs[0].dim() < 2:
            raise ValueError(
                "xs or state is empty, expected xs [steps, batch, ...] and state [batch, ...]"
            )
        _check_leading_axes("xs", inputs, inputs[0].shape[:2])
        _check_leading_axes("state", states, [inputs[0].shape[0 if self.batch_first else 1]])
        inputs = [each.int() if each.dtype in _SMALL_INTEGERS else each for each in inputs]
        if autocast_dtype(states[0]) is not None:  # earlier layers' results come in a narrow type
            inputs = [each.float() if each.is_floating_point() else each for each in inputs]
            states = [each.float() for each in states]
        for each in states:
            if each.dtype != states[0].dtype or not each.is_floating_point():
                raise TypeError(
                    f"state has {each.dtype}, expected one floating-point dtype throughout"
                )
        signature = Signature(
            x_structure,
            tuple([(tuple(map(int, each.shape[2:])), each.dtype) for each in inputs]),
            state_structure,
            tuple([(tuple(map(int, each.shape[1:])), each.dtype) for each in states]),
            BATCH_MAJOR if self.batch_first else TIME_MAJOR,
            self.reverse,
            _common_device(inputs, states),
        )
        return signature, inputs, states

    def _weights(self, trace: Trace, state: Tensor) -> list[Tensor]:
        """What the cell takes from outside. Beside a GPU's tensors, PyTorch allows CPU scalars."""
        device, dtype = state.device, state.dtype
        if not torch.is_autocast_enabled(device.type):  # turning it off takes microseconds
            found = replay(self.cell, trace.entries, trace.slots)
        else:
            with torch.autocast(device.type, enabled=False):
                found = replay(self.cell, trace.entries, trace.slots)
        return [sent_to(device, "a tensor that the cell uses", each.to(dtype)) for each in found]

    def forward(
        self,
        xs: Any,
        state: Any,
        *,
        lengths: Lengths = None,
        mask: Tensor | None = None,
        reset: Tensor | None = None,
    ) -> tuple[Any, Any]:
        """Returns every step's y, stacked like `xs`, and the last state."""
        if is_exporting():
            raise NotImplementedError("Recurrent can't be exported: loop over its cell instead")
        signature, inputs, states = self._arguments(xs, state)
        if torch.compiler.is_compiling():
            trace, name = self._publish([each.training for each in self.cell.modules()], *signature)
        else:
            trace, routine = self._traced(signature)

        rows = inputs[0].shape[:2]
        dimensions = (rows[1], rows[0]) if self.batch_first else (rows[0], rows[1])
        arguments = [
            *scan_arguments(signature.device, lengths, mask, reset, trace.is_random),
            *[_shaped(each, (*rows, math.prod(each.shape[2:]))) for each in inputs],
            *[_shaped(each, (dimensions[1], math.prod(each.shape[1:]))) for each in states],
            *self._weights(trace, states[0]),
        ]
        if torch.compiler.is_compiling():
            outputs = call_published(name, dimensions, arguments)
        else:
            outputs = call(routine, dimensions, arguments)

        ys = [
            _shaped(outputs[i], (*rows, *shape)).to(dtype)
            for i, (shape, dtype) in enumerate(trace.y)
        ]
        last = [_shaped(outputs[len(ys) + i], each.shape) for i, each in enumerate(states)]
        return unflatten(trace.y_structure, iter(ys)), unflatten(trace.state_structure, iter(last))
