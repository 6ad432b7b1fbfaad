"""What the readers of all formats give, and the steps that they share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._function import _as_array
from .._library import c, check
from .._model import Found, Stored, bare_layer, storage_of
from .._options import layer_options, list_parameters

_MOST_LAYERS = 1024
_CONVENTIONS = {"PyTorch": 0, "ONNX": 1, "Keras": 2}
_USUAL_ACTIVATIONS = {
    "lstm": ["sigmoid", "tanh", "tanh"],
    "gru": ["sigmoid", "tanh"],
    "rnn_tanh": ["tanh"],
    "rnn_relu": ["relu"],
}


@dataclass
class Converted:
    name: str
    found: Found
    notes: list[str] = field(default_factory=list)
    fed_by: "Converted | None" = None  # whose output is this one's input, and nothing else's


@dataclass
class Harvest:
    layers: list[Converted] = field(default_factory=list)
    tensors: dict[str, Callable[[], Stored]] = field(default_factory=dict)  # the others
    left_out: list[str] = field(default_factory=list)

    def add(self, layer: Converted) -> None:
        if len(self.layers) == _MOST_LAYERS:
            raise NotImplementedError(f"it has over {_MOST_LAYERS} layers, expected at most that")
        taken = {each.name for each in self.layers}
        names = chain([layer.name], (f"{layer.name}_{number}" for number in count(2)))
        layer.name = next(name for name in names if name not in taken)
        self.layers.append(layer)


def stored(values: Any) -> Stored:
    array = _as_array("a tensor", values)
    return Stored(array.dtype.name, array.view(storage_of(array.dtype.name)))


def from_layout(
    convention: str,
    cell: str,
    sizes: tuple[int, int],
    options: dict[str, Any],
    arrays: Sequence[NDArray[Any]],
) -> Found:
    """`arrays` lie back to back in the convention. `options` has all activations spelled out."""
    options = {name: value for name, value in options.items() if value or name == "bias"}
    if options.get("bias"):
        del options["bias"]
    for usual_cell, usual in _USUAL_ACTIVATIONS.items():
        if options.get("activations") == usual * (2 if options.get("bidirectional") else 1):
            cell = usual_cell
            del options["activations"]
    dtype, theirs = stored(np.concatenate([each.ravel() for each in arrays]))
    layer = bare_layer(layer_options(cell, dtype, *sizes, **options))
    ours = np.empty(c.anyrnn_layer_parameter_elements(layer), theirs.dtype)
    source = (_CONVENTIONS[convention], theirs.ctypes.data, theirs.nbytes)
    destination = (_CONVENTIONS["PyTorch"], ours.ctypes.data, ours.nbytes)
    check(c.anyrnn_weights_convert, layer, *source, *destination)
    parameters = {
        name: ours[offset : offset + math.prod(shape)].reshape(shape)
        for name, shape, offset in list_parameters(layer)
    }
    return Found(cell, dtype, *sizes, options, False, parameters)


def _can_stack(lower: Found, upper: Found) -> bool:
    width = lower.hidden_size * (2 if lower.options.get("bidirectional") else 1)
    options = {name: value for name, value in lower.options.items() if name != "num_layers"}
    return (lower.cell, lower.dtype, width, lower.hidden_size, options) == upper[:5]


def stack_chains(layers: Sequence[Converted]) -> list[Converted]:
    """Joins each layer to the one that feeds it, if they are alike. That one comes earlier."""
    stacks: list[Converted] = []
    stack_of: dict[int, Converted] = {}  # by the id of its top layer
    for layer in layers:
        stack = stack_of.pop(id(layer.fed_by), None)
        if stack is None or not _can_stack(stack.found, layer.found):
            stack = Converted(layer.name, layer.found, list(layer.notes))
            stacks.append(stack)
        else:
            depth = stack.found.options.get("num_layers", 1)
            above = {k.replace("_l0", f"_l{depth}"): v for k, v in layer.found.parameters.items()}
            stack.found = stack.found._replace(
                options=stack.found.options | {"num_layers": depth + 1},
                parameters=stack.found.parameters | above,
            )
            stack.notes += [f"'{layer.name}' is its layer {depth}", *layer.notes]
        stack_of[id(layer)] = stack
    return stacks
