"""A traced cell: from a module and the shapes of its arguments to a routine."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._graph import Graph, Value
from ._columns import Node, Untraceable
from ._devices import Target
from ._outside import Entry, Slot, attributes
from ._routine import Draft, Routine
from ._scan import open_scan
from ._tracer import STRAIGHT_THROUGH, PythonWatch, Tracer

# None for a tensor; otherwise a kind, and the structures of its members. The kind is "tuple",
# "list" or a named tuple's class: torch.compile takes names as constants more readily than types.
Structure = Any
Member = tuple[tuple[int, ...], torch.dtype]  # a tensor's shape after the batch axis, and its type


def flatten(name: str, tree: Any, into: list[Tensor]) -> Structure:
    if isinstance(tree, Tensor):
        into.append(tree)
        return None
    if not isinstance(tree, tuple | list):
        raise TypeError(f"{name} has a {type(tree).__name__}, expected tensors or tuples of them")
    kind = type(tree) if hasattr(tree, "_fields") else "list" if isinstance(tree, list) else "tuple"
    return kind, tuple([flatten(name, each, into) for each in tree])


def unflatten(structure: Structure, tensors: Iterator[Tensor]) -> Any:
    if structure is None:
        return next(tensors)
    kind, members = structure[0], [unflatten(each, tensors) for each in structure[1]]
    if isinstance(kind, str):
        return members if kind == "list" else tuple(members)
    return kind(*members)


class Signature(NamedTuple):
    """What a trace depends on, apart from the cell."""

    x_structure: Structure
    x: tuple[Member, ...]
    state_structure: Structure
    state: tuple[Member, ...]
    layout: int
    reverse: bool
    device: torch.device


@dataclass(frozen=True)
class Trace:
    nodes: tuple[Node, ...]
    y_nodes: tuple[int, ...]
    state_nodes: tuple[int, ...]
    y_structure: Structure
    y: tuple[Member, ...]
    state_structure: Structure
    parameter_shapes: tuple[tuple[int, ...], ...]
    # How to get the graph's parameters from the cell: see _outside.replay.
    entries: tuple[tuple[int, Entry], ...]
    slots: tuple[Slot, ...]
    is_random: bool

    def digest(self) -> str:
        """Of all but the tensors in `entries`."""
        entries = tuple((number, entry._replace(tensor=None)) for number, entry in self.entries)
        return hashlib.sha256(repr(replace(self, entries=entries)).encode()).hexdigest()


def _example(
    tracer: Tracer, kind: str, members: Sequence[Member], device: torch.device, tracks: bool
) -> Iterator[Tensor]:
    columns = tracer.columns
    for index, (shape, dtype) in enumerate(members):
        leaf = torch.full((columns.batch, *shape), 0.5, device=device).to(dtype)
        tensor = leaf.requires_grad_(tracks and dtype.is_floating_point).clone()
        codes = columns.codes_of(columns.add(kind, math.prod(shape), (), index)).view(shape)
        tracer.assign(tensor, codes + columns.rows_along_batch(tensor.shape))
        yield tensor


def _result_node(tracer: Tracer, name: str, tensor: Tensor) -> int:
    columns = tracer.columns
    if not tracer.is_traced(tensor) or tensor.shape[:1] != (columns.batch,):
        raise ValueError(
            f"the cell's {name} has shape {list(tensor.shape)} for a batch of "
            f"{columns.batch}, expected the batch first"
        )
    codes = tracer.symbol(tensor).codes.reshape(columns.batch, -1)
    if (columns.rows_of(codes) != columns.rows_along_batch(codes.shape)).any():
        raise Untraceable("mixes the rows of the batch")
    return columns.gather(codes)


def _refuse_own_gradients(results: Sequence[Tensor]) -> None:
    """The trace sees the forward operations alone, and would derive another backward pass."""
    pending, seen = [tensor.grad_fn for tensor in results], set()
    while pending:
        function = pending.pop()
        if isinstance(function, torch.autograd.function.BackwardCFunction):
            raise NotImplementedError(
                f"can't trace the cell: it uses an autograd.Function ({function.name()}). "
                + STRAIGHT_THROUGH
            )
        if function is not None and function not in seen:
            seen.add(function)
            pending += [earlier for earlier, _ in function.next_functions]


def _members(tensors: Sequence[Tensor]) -> tuple[Member, ...]:
    return tuple((tuple(tensor.shape[1:]), tensor.dtype) for tensor in tensors)


def _trace_once(cell: nn.Module, signature: Signature, batch: int, tracks: bool) -> Trace:
    tracer = Tracer(cell, batch, signature.state[0][1])
    example = partial(_example, tracer, device=signature.device, tracks=tracks)
    x = unflatten(signature.x_structure, example("x", signature.x))
    state = unflatten(signature.state_structure, example("state", signature.state))
    with PythonWatch(), tracer:
        returned = cell(x, state)
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"the cell returned a {type(returned).__name__}, expected a pair (y, state)"
        )

    ys: list[Tensor] = []
    states: list[Tensor] = []
    y_structure = flatten("the cell's y", returned[0], ys)
    state_structure = flatten("the cell's new state", returned[1], states)
    if _members(states) != signature.state:
        raise ValueError(
            f"the cell's new state has {_members(states)} after the batch axis, expected "
            f"{signature.state} like the state it was given"
        )
    _refuse_own_gradients(ys + states)
    try:
        y_nodes = tuple(_result_node(tracer, "y", tensor) for tensor in ys)
        state_nodes = tuple(_result_node(tracer, "new state", tensor) for tensor in states)
    except Untraceable as reason:
        raise NotImplementedError(f"can't trace the cell: its result {reason}") from None
    nodes, slots = tuple(tracer.columns.nodes), tuple(tracer.parameters)
    return Trace(
        *(nodes, y_nodes, state_nodes, y_structure, _members(ys), state_structure),
        *(tuple(tracer.parameters.values()), tracer.outside.needed_for(slots), slots),
        is_random=any(node.kind == "random" for node in nodes),
    )


def _batch_sizes(cell: nn.Module, signature: Signature) -> Iterator[int]:
    """Primes that divide none of the cell's sizes, so that an axis shows if it holds the batch."""
    shapes = [shape for shape, _ in signature.x + signature.state]
    shapes += [tuple(tensor.shape) for _, tensor in attributes(cell)]
    sizes = {size for shape in shapes for size in (*shape, math.prod(shape)) if size}
    sizes |= {a + b for a in sizes for b in sizes}
    primes = (n for n in count(11) if all(n % factor for factor in range(2, n)))
    return (prime for prime in primes if all(size % prime for size in sizes))


@contextmanager
def _saving_for_now() -> Iterator[None]:
    """Keeps the caller's hooks from what autograd saves, and then lets all of it go.

    A graph that stayed would tie the parameters' gradients to this stream, and break a capture.
    """
    saved: list[Tensor] = []

    def pack(tensor: Tensor) -> int:
        saved.append(tensor)
        return len(saved) - 1

    try:
        with torch.autograd.graph.saved_tensors_hooks(pack, saved.__getitem__):
            yield
    finally:
        saved.clear()


@contextmanager
def _tracking(cell: nn.Module) -> Iterator[bool]:
    """Whether autograd can follow the cell. It can't save inference tensors, so it mustn't try."""
    tensors = [tensor for _, tensor in attributes(cell)]
    tracks = not any(tensor.is_inference() for tensor in tensors)
    paused = [] if tracks else [each for each in tensors if each.requires_grad and each.is_leaf]
    for tensor in paused:
        tensor.requires_grad_(False)
    try:
        yield tracks
    finally:
        with torch.inference_mode():
            for tensor in paused:
                tensor.requires_grad_()


def trace_cell(cell: nn.Module, signature: Signature) -> Trace:
    """Calls the cell twice on made-up tensors, whatever modes the caller is in."""
    device = signature.device
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        _saving_for_now(),
        _tracking(cell) as tracks,
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
    ):
        first, second = (
            _trace_once(cell, signature, batch, tracks)
            for batch in islice(_batch_sizes(cell, signature), 2)
        )
    if first.digest() != second.digest():
        raise NotImplementedError(
            "can't trace the cell: two calls with different batch sizes did different arithmetic, "
            "expected the same at every step and for every batch"
        )
    return first


@dataclass(frozen=True)
class _Builder:
    graph: Graph
    seed: Value
    leaves: dict[str, list[Value]]  # x, state, parameter
    column: Value  # some [batch, 1] inside the scan, only ever used for its shape

    def spread(self, value: Value, width: int) -> Value:
        like = self.graph.call("broadcast", self.graph.full(0, (width,)), self.column)
        return self.graph.call("broadcast", value, like)

    def value(self, node: Node, operands: list[Value]) -> Value:
        graph, parameters = self.graph, self.leaves["parameter"]
        match node.kind:
            case "vector":
                return self.spread(
                    graph.reshape(parameters[node.detail], (node.width,)), node.width
                )
            case "number":
                return self.spread(graph.call("number", node.detail), 1)
            case "random":
                return graph.call("random", self.seed, self.spread(self.column, node.width))
            case "slice":
                return graph.call("slice", *operands, 1, node.detail, node.width)
            case "concat":
                return graph.concat(operands, 1)
            case "repeat":
                return self.spread(operands[0], node.width)
            case "map":
                return graph.map(node.detail, *operands)
            case "reduce":
                return graph.call("reduce", ("sum", "max").index(node.detail), *operands, 1)
            case "product":
                matrix, is_transposed = node.detail
                return graph.call(
                    "linear" if is_transposed else "matmul", *operands, parameters[matrix]
                )
        return self.leaves[node.kind][node.detail]


def _build(trace: Trace, signature: Signature, draft: Draft) -> list[Value]:
    """Takes a scan's arguments, the xs, the states and the parameters. Gives ys, then states."""
    graph = draft.graph
    scan = open_scan(draft, signature.layout)
    leaves: dict[str, list[Value]] = {"x": [], "state": [], "parameter": []}
    for shape, dtype in signature.x:
        xs = draft.input("xs", (*scan.rows, math.prod(shape)), dtype)
        leaves["x"].append(graph.call("scan_read", scan.handle, xs))
    for shape, _ in signature.state:
        initial = draft.input("state", (scan.batch, math.prod(shape)))
        leaves["state"].append(graph.call("scan_state", scan.handle, initial, signature.reverse))
    for slot, shape in zip(trace.slots, trace.parameter_shapes, strict=True):
        path = dict(trace.entries)[slot.entry].path
        leaves["parameter"].append(draft.variable(".".join(path or ["computed"]), shape))

    builder = _Builder(graph, scan.seed, leaves, graph.call("slice", leaves["x"][0], 1, 0, 1))
    values: list[Value] = []
    for node in trace.nodes:
        values.append(builder.value(node, [values[operand] for operand in node.operands]))
    carried = zip(leaves["state"], trace.state_nodes, strict=True)
    finals = [graph.call("scan_carry", state, values[node]) for state, node in carried]
    return [graph.call("scan_write", values[node]) for node in trace.y_nodes] + finals


def routine_of(cell: nn.Module, signature: Signature, trace: Trace) -> Routine:
    target = Target(signature.device, signature.state[0][1], "matmul")
    return Routine(type(cell).__name__, target, partial(_build, trace, signature))
