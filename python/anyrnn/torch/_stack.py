"""The routine of a layer: a built-in cell or one written in Tile, applied inside a graph."""

from collections.abc import Sequence
from ctypes import addressof, byref, c_void_p
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._function import Function
from .._library import LayerValues, c, check, open_device, pointers
from .._options import create_layer, describe_layer, list_parameters
from ._autograd import published
from ._devices import Target, check_device
from ._routine import Draft, Parts, Routine, dtype_name
from ._scan import open_scan


class Stack(NamedTuple):
    """All that a layer's graph depends on."""

    mode: str  # as in torch.nn: LSTM, GRU, RNN_TANH or RNN_RELU; or TILE
    device: torch.device
    dtype: torch.dtype
    input_size: int
    hidden_size: int
    num_layers: int
    bias: bool
    bidirectional: bool
    proj_size: int
    dropout: float
    recurrent_dropout: float
    layout: int
    returns_cells: bool
    source: str = ""
    entry: str = ""


def _build(stack: Stack, draft: Draft) -> list[Parts]:
    """Takes a scan's arguments, x, h, c (LSTM) and the parameters. Gives y, h, c and the cells."""
    graph = draft.graph
    layer = create_layer(
        open_device(name=b"cpu", threads=1),  # unused: the program's device applies
        Function(stack.source, entry=stack.entry or None) if stack.source else stack.mode.lower(),
        dtype_name(stack.dtype),
        stack.input_size,
        stack.hidden_size,
        num_layers=stack.num_layers,
        bias=bool(stack.bias),
        bidirectional=stack.bidirectional,
        proj_size=stack.proj_size,
        dropout=stack.dropout,
        recurrent_dropout=stack.recurrent_dropout,
    )
    cells = stack.num_layers * (1 + stack.bidirectional)
    widths = dict(zip(("hx", "cx"), describe_layer(layer)[1].values(), strict=False))

    scan = open_scan(draft, stack.layout)
    x = draft.input("input", (*scan.rows, stack.input_size))
    states = [draft.stacked_input(name, (cells, scan.batch, w)) for name, w in widths.items()]
    parameters = pointers(
        [draft.variable(name, shape) for name, shape, _ in list_parameters(layer)]
    )
    initial = pointers([state[cell] for cell in range(cells) for state in states])
    final = pointers([None] * len(initial))
    y, cell_output = c_void_p(), c_void_p()
    values = LayerValues(
        scan=scan.handle,
        input=graph.call("scan_read", scan.handle, x),
        parameters=addressof(parameters),
        initial=addressof(initial),
        seed=scan.seed,
        final=addressof(final),
        cell_output=addressof(cell_output) if stack.returns_cells else None,
    )
    check(c.anyrnn_layer_apply, layer, graph, byref(values), byref(y))

    outputs: list[Parts] = [graph.call("scan_write", y)]
    outputs += [final[index :: len(states)] for index in range(len(states))]
    return [*outputs, graph.call("scan_write", cell_output)] if stack.returns_cells else outputs


def _new_routine(stack: Stack, frozen: Sequence[Tensor] | None) -> Routine:
    check_device("the layer", stack.device)
    name = (
        f"{stack.mode.lower()} input={stack.input_size} hidden={stack.hidden_size} "
        f"layers={stack.num_layers} directions={1 + stack.bidirectional}"
    )
    target = Target(stack.device, stack.dtype, "rnn")
    return Routine(name, target, partial(_build, stack), frozen)


@lru_cache(maxsize=256)
def routine_of(stack: Stack) -> Routine:
    return _new_routine(stack, None)


@torch.compiler.assume_constant_result
def publish(*fields: Any) -> str:
    stack = Stack(*fields)
    published[repr(stack)] = routine_of(stack)
    return repr(stack)


class Frozen:
    """A copy of a layer's parameters, with the routines that have them packed."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters = list(parameters)
        self._routines: dict[Stack, Routine] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """For the deepcopy of a parametrized layer, which goes round __getstate__."""
        return Frozen, (self.parameters,)

    def routine_of(self, stack: Stack) -> Routine:
        if stack not in self._routines:
            parameters = self.parameters
            if parameters[0].dtype != stack.dtype:  # under autocast
                parameters = [each.to(stack.dtype) for each in parameters]
            routine_of(stack).check_variables(parameters)
            self._routines[stack] = _new_routine(stack, [each.cpu() for each in parameters])
        return self._routines[stack]
