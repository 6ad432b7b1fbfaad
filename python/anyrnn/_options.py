"""A layer's options, from Python's spelling to C's."""

from collections.abc import Sequence
from ctypes import byref
from itertools import count
from typing import Any, TypeVar

from ._function import Function
from ._library import TYPES, Activation, Handle, LayerInfo, LayerOptions, Parameter, c, check

_CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_BIASES = (True, False, "input", "recurrent")
# Each with ONNX's defaults for alpha and beta; None where it has none.
_ACTIVATIONS: dict[str, tuple[float | None, ...]] = {
    "sigmoid": (),
    "tanh": (),
    "relu": (),
    "affine": (None, None),
    "leaky_relu": (0.01,),
    "thresholded_relu": (1.0,),
    "scaled_tanh": (None, None),
    "hard_sigmoid": (0.2, 0.5),
    "elu": (1.0,),
    "softsign": (),
    "softplus": (),
}
_FIRST_ACTIVATION = 256

Choice = TypeVar("Choice")


def place_among(name: str, given: Choice, choices: Sequence[Choice]) -> int:
    if given not in choices:
        raise ValueError(f"{name} is {given!r}, expected one of {', '.join(map(repr, choices))}")
    return choices.index(given)


def describe_activation(given: str | Sequence[Any]) -> Activation:
    name, *numbers = [given] if isinstance(given, str) else list(given)
    kind = _FIRST_ACTIVATION + place_among("activation", name, list(_ACTIVATIONS))
    defaults = _ACTIVATIONS[name]
    values = [*numbers, *defaults[len(numbers) :]]
    if len(values) > len(defaults) or None in values:
        raise ValueError(f"activation {name} has {len(numbers)} numbers, expected {len(defaults)}")
    return Activation(kind, *values)


def layer_options(
    cell: str | Function,
    dtype: str,
    input_size: int,
    hidden_size: int,
    *,
    num_layers: int = 1,
    bias: bool | str = True,
    dropout: float = 0.0,
    bidirectional: bool = False,
    proj_size: int = 0,
    reverse: bool = False,
    recurrent_dropout: float = 0.0,
    skip_input: bool = False,
    reset_before: bool = False,
    peepholes: bool = False,
    coupled_gates: bool = False,
    gate_clip: float = 0.0,
    cell_clip: tuple[float, float] = (0.0, 0.0),
    activations: Sequence[str | Sequence[Any]] = (),
) -> LayerOptions:
    """They are valid while `cell` lives."""
    if reverse and bidirectional:
        raise ValueError("reverse and bidirectional are both set, expected at most one")
    if not 1 <= num_layers < 2**31:
        raise ValueError(f"num_layers is {num_layers}, expected 1 to 4096")
    listed = (Activation * len(activations))(*map(describe_activation, activations))
    return LayerOptions(
        cell=_CELLS.index(cell) if isinstance(cell, str) else 0,
        function=None if isinstance(cell, str) else cell._handle._as_parameter_,
        type=place_among("dtype", dtype, list(TYPES)[:4]),
        input_size=input_size,
        hidden_size=hidden_size,
        layers=num_layers,
        direction=2 if bidirectional else int(reverse),
        biases=place_among("bias", bias, _BIASES),
        skip_input=skip_input,
        reset_before=reset_before,
        peepholes=peepholes,
        coupled_gates=coupled_gates,
        projection_size=proj_size,
        dropout=dropout,
        gate_clip=gate_clip,
        cell_min=cell_clip[0],
        cell_max=cell_clip[1],
        activations=listed if activations else None,
        activation_count=len(activations),
        recurrent_dropout=recurrent_dropout,
    )


def spell_options(given: LayerOptions) -> tuple[str, str, dict[str, Any]]:
    """The opposite of `layer_options`: the built-in cell, the dtype, and all but defaults."""
    same = "dropout recurrent_dropout skip_input reset_before peepholes coupled_gates gate_clip"
    names = dict(enumerate(_ACTIVATIONS, _FIRST_ACTIVATION))
    options = {name: getattr(given, name) for name in same.split()} | {
        "num_layers": given.layers > 1 and given.layers,
        "reverse": given.direction == 1,
        "bidirectional": given.direction == 2,
        "proj_size": given.projection_size,
        "cell_clip": (given.cell_min or given.cell_max) and (given.cell_min, given.cell_max),
        "activations": [
            (names[each.kind], *[each.alpha, each.beta][: len(_ACTIVATIONS[names[each.kind]])])
            for each in (given.activations[i] for i in range(given.activation_count))
        ],
    }
    bias = {"bias": _BIASES[given.biases]} if given.biases else {}
    options = {name: value for name, value in options.items() if value} | bias
    return _CELLS[given.cell], list(TYPES)[given.type], options


def create_layer(device: Handle | None, *arguments: Any, **options: Any) -> Handle:
    """After the device, the arguments are those of `layer_options`."""
    given = layer_options(*arguments, **options)
    return Handle(c.anyrnn_layer_create, c.anyrnn_layer_destroy, device, byref(given))


def describe_layer(layer: Handle) -> tuple[int, dict[str, int]]:
    """The width of the output, and of the hidden and any cell state."""
    info = LayerInfo()
    check(c.anyrnn_layer_describe, layer, byref(info))
    widths = {"hidden": info.hidden_width, "cell": info.cell_width}
    return info.output_width, {name: width for name, width in widths.items() if width}


def list_parameters(layer: Handle) -> list[tuple[str, tuple[int, ...], int]]:
    """The name, shape and offset of each."""
    found = []
    for index in count():
        address = c.anyrnn_layer_parameter(layer, index)
        if not address:
            break
        each = Parameter.from_address(address)
        found.append((each.name.decode(), tuple(each.sizes[: each.rank]), each.offset))
    return found
