"""Finds the RNN, GRU and LSTM nodes of an ONNX model, in subgraphs too."""

import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from .._model import Found, Stored
from .._options import _ACTIVATIONS
from ._harvest import Converted, Harvest, from_layout, stored

_CELLS = {  # with the number of gates, and the default activations
    "LSTM": ("lstm", 4, [b"Sigmoid", b"Tanh", b"Tanh"]),
    "GRU": ("gru", 3, [b"Sigmoid", b"Tanh"]),
    "RNN": ("rnn_tanh", 1, [b"Tanh"]),
}
_MOVES = ("Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
# What exporters put between stored weights and a node. None gives much more than it takes.
_FOLDED = (*_MOVES, "Cast", "Concat", "Constant", "Slice", "Split")
_LARGEST_TRIAL = 1 << 24
Scope = ChainMap[str, Any]  # by name: an initializer, the node that gives it, or its value


def _attributes(node: Any) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def _subgraphs(node: Any) -> list[Any]:
    return [g for each in node.attribute for g in ([each.g] if each.HasField("g") else each.graphs)]


def _names_read(graph: Any) -> Iterator[str]:
    """Not those of which only the shape is read."""
    yield from (each.name for each in graph.output)
    for node in graph.node:
        yield from node.input if node.op_type != "Shape" else []
        for inner in _subgraphs(node):
            yield from _names_read(inner)


def _activations(attributes: dict[str, Any], usual: list[bytes], directions: int) -> list[Any]:
    """Only those that take an alpha or a beta use one up."""
    names = attributes.get("activations", usual * directions)
    names = names[:directions] if len(usual) == 1 and len(names) == 2 else names
    if len(names) != len(usual) * directions:
        raise ValueError(f"it has {len(names)} activations, expected {len(usual) * directions}")
    numbers = [iter(attributes.get(f"activation_{each}", [])) for each in ("alpha", "beta")]
    spelled = {name.replace("_", ""): name for name in _ACTIVATIONS}
    found: list[Any] = []
    for given in names:
        name = spelled.get(given.decode().lower())
        if name is None:
            raise ValueError(f"it has the activation {given.decode()}, which ONNX does not define")
        values = [next(*pair) for pair in zip(numbers, _ACTIVATIONS[name], strict=False)]
        if None in values:
            raise ValueError(f"its activation {given.decode()} lacks alpha or beta")
        found.append((name, *values) if values else name)
    return found


class _Reader:
    def __init__(self, path: Path) -> None:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        self.folder = str(path.parent)
        self.opsets = {
            each.domain.replace("ai.onnx", ""): each.version for each in model.opset_import
        }
        self.readers = Counter(_names_read(model.graph))
        self.harvest = Harvest()
        self.others: Counter[str] = Counter()
        self.budget = 1 << 20  # for what folding makes; it grows with the tensors that are read
        self.visit(model.graph, ChainMap())
        if self.others:
            counts = ", ".join(f"{count} {kind}" for kind, count in self.others.most_common())
            self.harvest.left_out.append(f"operators: {counts}")

    def array(self, tensor: Any) -> NDArray[Any]:
        try:
            values: NDArray[Any] = onnx.numpy_helper.to_array(tensor, self.folder)
        except (ValueError, onnx.checker.ValidationError) as failure:
            raise ValueError(
                f"tensor {tensor.name!r} of {tensor.dims} can't be read: {failure}"
            ) from None
        self.budget += 32 * values.nbytes
        return values

    def stored(self, tensor: Any) -> Stored:
        return stored(self.array(tensor))

    def run(self, node: Any, inputs: dict[str, Any]) -> dict[str, NDArray[Any]]:
        self.budget -= sum(inputs[name].nbytes for name in node.input if name)
        if self.budget < 0:
            raise ValueError("its weights are made from many times their own size in the file")
        results = ReferenceEvaluator(node, opsets=self.opsets).run(None, inputs)
        return dict(zip(node.output, results, strict=True))

    def constant(self, name: str, scope: Scope, uses: bool = False) -> NDArray[Any] | None:
        """None if the value is known only at run time. `uses` says that it is not left out."""
        source = scope.get(name)
        if isinstance(source, onnx.TensorProto):
            if uses:
                self.harvest.tensors.pop(name, None)
            return self.array(source)
        if not isinstance(source, onnx.NodeProto):
            return source
        if source.op_type not in _FOLDED or source.domain not in ("", "ai.onnx"):
            return None
        if source.op_type == "Constant" and source.attribute[0].name == "value":
            return self.array(source.attribute[0].t)
        inputs = {each: self.constant(each, scope, uses) for each in source.input if each}
        is_known = all(each is not None for each in inputs.values())
        scope.update(self.run(source, inputs) if is_known else dict.fromkeys(source.output))
        return scope[name]

    def convert(self, node: Any, scope: Scope) -> Found:
        cell, gates, usual = _CELLS[node.op_type]
        attributes, inputs = _attributes(node), [*node.input, *[""] * 8]
        direction = attributes.get("direction", b"forward").decode()
        if direction not in ("forward", "reverse", "bidirectional"):
            raise ValueError(f"its direction is {direction!r}, which ONNX does not define")
        directions = 2 if direction == "bidirectional" else 1
        arrays = {}
        for letter, place in (("W", 1), ("R", 2), ("B", 3), ("P", 7)):
            if inputs[place] or letter in "WR":
                values = self.constant(inputs[place], scope, uses=True)
                if values is None:
                    raise ValueError(f"its {letter} is given or computed at run time")
                arrays[letter] = values
        size, hidden = arrays["W"].shape[-1], attributes.get("hidden_size", arrays["R"].shape[-1])
        rows = gates * hidden
        shapes = {"W": (rows, size), "R": (rows, hidden), "B": (2 * rows,), "P": (3 * hidden,)}
        for letter, values in arrays.items():
            if values.shape != (expected := (directions, *shapes[letter])):
                raise ValueError(f"its {letter} has shape {values.shape}, expected {expected}")
        options = {
            "bias": "B" in arrays,
            "reverse": direction == "reverse",
            "bidirectional": directions == 2,
            "peepholes": "P" in arrays,
            "coupled_gates": bool(attributes.get("input_forget")),
            "reset_before": cell == "gru" and not attributes.get("linear_before_reset"),
            "gate_clip": attributes.get("clip"),
            "activations": _activations(attributes, usual, directions),
        }
        return from_layout("ONNX", cell, (size, hidden), options, list(arrays.values()))

    def feeder(
        self, node: Any, scope: Scope, done: dict[str, tuple[Any, Converted]]
    ) -> Converted | None:
        """The layer whose Y becomes this one's X, by moves that only join its directions."""
        name = node.input[0]
        moves: list[Any] = []
        while name not in done and self.readers[name] == 1 and len(moves) < 16:
            source = scope.get(name)
            if not isinstance(source, onnx.NodeProto) or source.op_type not in _MOVES:
                return None
            moves.append(source)
            name = source.input[0]
        if name not in done or self.readers[name] != 1:
            return None
        below, layer = done[name]
        lengths = {"".join(each.input[4:5]) for each in (below, node)}
        if len(lengths) > 1 or any(_attributes(each).get("layout") for each in (below, node)):
            return None
        return layer if self.only_joins_directions(moves[::-1], scope, layer.found) else None

    def only_joins_directions(self, moves: Sequence[Any], scope: Scope, below: Found) -> bool:
        """Tries them on an array of distinct numbers, of the sizes that a Reshape insists on."""
        targets = [self.constant(m.input[1], scope) for m in moves if m.op_type == "Reshape"]
        fixed = targets[-1].tolist()[:2] if targets and targets[-1] is not None else []
        steps, batch = (
            n if n > 0 else usual for n, usual in zip([*fixed, 0, 0], (3, 5), strict=False)
        )
        shape = (steps, 2 if below.options.get("bidirectional") else 1, batch, below.hidden_size)
        if math.prod(shape) > _LARGEST_TRIAL:
            return False
        y = x = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        for move in moves:
            inputs = {each: self.constant(each, scope) for each in move.input[1:]}
            if any(each is None for each in inputs.values()):
                return False
            try:
                self.budget += x.nbytes
                x = self.run(move, inputs | {move.input[0]: x})[move.output[0]]
            except (ValueError, TypeError, RuntimeError):  # it is made for other sizes
                return False
        return bool(np.array_equal(x, y.transpose(0, 2, 1, 3).reshape(steps, batch, -1)))

    def notes(self, node: Any, scope: Scope) -> list[str]:
        states = [self.constant(name, scope) for name in node.input[5:7] if name]
        has_state = any(each is not None and each.any() for each in states)
        return [
            "the file's initial state is not 0, and is left out: pass it to each call"
        ] * has_state

    def visit(self, graph: Any, outer: Scope) -> None:
        scope = outer.new_child(dict.fromkeys(each.name for each in graph.input))
        for each in graph.initializer:
            scope[each.name] = each
            if each.data_type != onnx.TensorProto.INT64 or math.prod(each.dims) > 8:  # else a shape
                self.harvest.tensors[each.name] = partial(self.stored, each)
        done: dict[str, tuple[Any, Converted]] = {}  # by Y
        for node in graph.node:
            if node.op_type in _CELLS and node.domain in ("", "ai.onnx"):
                name = re.sub(r"[/.]+", ".", node.name).strip(".") or node.op_type.lower()
                try:
                    feeder = self.feeder(node, scope, done)
                    layer = Converted(
                        name, self.convert(node, scope), self.notes(node, scope), feeder
                    )
                    self.harvest.add(layer)
                    done |= {y: (node, layer) for y in node.output[:1] if y}
                except ValueError as failure:
                    self.harvest.left_out.append(f"layer '{name}': {failure}")
            else:
                self.others[node.op_type] += 1
            for inner in _subgraphs(node):
                self.visit(inner, scope)
            scope.update(dict.fromkeys(node.output, node))


def read_onnx(path: Path) -> Harvest:
    return _Reader(path).harvest
