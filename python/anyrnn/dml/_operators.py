"""The recurrent operators: their checks, and how each runs as one of anyrnn's layers."""

import threading
from collections.abc import Collection, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._layers import Array
from .._library import Call, c, check
from .._options import create_layer
from ._enums import OperatorType, OutputOptions, TensorDataType, member_of
from ._enums import RecurrentNetworkDirection as Direction
from ._tensors import Expression, TensorDesc

_OURS, _ONNX = 0, 1  # anyrnn_convention; DirectML's tensors are ONNX's
_WEIGHTS = ("weight", "recurrence", "bias", "peephole")
# The library's cell, its gates, and its activations in each direction
_CELLS = {"rnn": ("rnn_tanh", 1, 1), "gru": ("gru", 3, 2), "lstm": ("lstm", 4, 3)}


@dataclass(frozen=True)
class FusedActivation:
    """The parameters are those of DirectML's descriptor for the activation, in order."""

    activation: OperatorType
    param_1: float = 0.0
    param_2: float = 0.0


def _activation(name: str, given: FusedActivation) -> tuple[Any, ...]:
    """As create_layer spells it."""
    if not isinstance(given, FusedActivation):
        raise TypeError(f"{name} is {given!r}, expected a dml.FusedActivation")
    kind = member_of(OperatorType, f"{name}.activation", given.activation)
    alpha, beta = float(given.param_1), float(given.param_2)
    match kind.name.removeprefix("ACTIVATION_").lower():
        case "sigmoid" | "tanh" | "relu" | "softsign" as plain:
            return (plain,)
        case "elu" | "leaky_relu" as sloped:
            return sloped, alpha
        case "hard_sigmoid" | "scaled_tanh" as scaled:
            return scaled, alpha, beta
        case "identity":
            return "affine", 1.0, 0.0
        case "linear":
            return "affine", alpha, beta
        case "thresholded_relu":  # DirectML's starts above alpha, and the library's at it
            return "thresholded_relu", float(np.nextafter(np.float32(alpha), np.float32("inf")))
        case "softplus" if alpha == 1:
            return ("softplus",)
        case "softplus":
            raise NotImplementedError(f"{name}.param_1 is {alpha}, expected a steepness of 1")
    raise NotImplementedError(
        f"{name} is {kind.name}, expected ACTIVATION_ and one of SIGMOID, TANH, RELU, SOFTSIGN, "
        "ELU, LEAKY_RELU, HARD_SIGMOID, SCALED_TANH, IDENTITY, LINEAR, THRESHOLDED_RELU, SOFTPLUS"
    )


class Operator:
    """One node of a graph. It keeps its weights packed for as long as their bindings stay."""

    def __init__(
        self,
        name: str,
        inputs: dict[str, Expression | None],
        activation_descs: Sequence[FusedActivation] | None,
        direction: Direction | None,
        output_options: OutputOptions | None,
        **options: Any,
    ) -> None:
        self._name = name
        cell, self._gates, activation_count = _CELLS[name]
        direction = member_of(Direction, f"{name}: direction", direction)
        output_options = member_of(OutputOptions, f"{name}: output_options", output_options)
        self._directions = 2 if direction is Direction.BIDIRECTIONAL else 1
        self._take_inputs(inputs)
        self._check_sizes()
        first = self.inputs["input"]
        self._dtype = first._desc._dtype
        self._layer = create_layer(
            first._builder._device._handle,
            cell,
            self._dtype.name,
            self._input_size,
            self._hidden_size,
            bias="bias" in self.inputs,
            peepholes="peephole" in self.inputs,
            reverse=direction is Direction.BACKWARD,
            bidirectional=self._directions == 2,
            activations=self._activations(activation_descs, activation_count, direction),
            **options,
        )
        self._lock = threading.Lock()
        self._packed: list[Array] = []  # what the layer was last frozen with

        sizes = {}
        state = [self._directions, self._batch, self._hidden_size]
        if output_options is not OutputOptions.Single:
            sizes["sequence"] = [self._steps, *state]
        if output_options is not OutputOptions.Sequence:
            sizes["single"] = [1, *state]
            sizes |= {"cell_single": [1, *state]} if name == "lstm" else {}
        self.outputs = {
            field: Expression(first._builder, TensorDesc(first._desc.data_type, each))
            for field, each in sizes.items()
        }
        first._builder._operators.append(self)

    def _take_inputs(self, given: dict[str, Any]) -> None:
        self.inputs: dict[str, Expression] = {}
        for field, each in given.items():
            name = f"{self._name}: {field}"
            if each is None and field not in ("input", "weight", "recurrence"):
                continue
            if not isinstance(each, Expression):
                raise TypeError(f"{name} is a {type(each).__name__}, expected a dml.Expression")
            if each._builder is not given["input"]._builder:
                raise ValueError(f"{name} is from another GraphBuilder, expected that of input")
            allowed = {
                "input": [TensorDataType.FLOAT32, TensorDataType.FLOAT16],
                "sequence_lengths": [TensorDataType.UINT32],
            }.get(field, [given["input"]._desc.data_type])
            if each._desc.data_type not in allowed:
                raise ValueError(
                    f"{name} has data_type {each._desc.data_type.name}, "
                    f"expected {' or '.join(kind.name for kind in allowed)}"
                )
            self.inputs[field] = each

    def _check_sizes(self) -> None:
        """The input and the recurrence's last axis give the sizes that the rest must agree with."""
        gated = f"{self._gates} * hidden_size" if self._gates > 1 else "hidden_size"
        state_axes = "1, num_directions, batch_size, hidden_size"
        axes = {
            "input": "1, seq_length, batch_size, input_size",
            "recurrence": f"1, num_directions, {gated}, hidden_size",
            "weight": f"1, num_directions, {gated}, input_size",
            "bias": f"1, 1, num_directions, {2 * self._gates} * hidden_size",
            "hidden_init": state_axes,
            "cell_mem_init": state_axes,
            "sequence_lengths": "1, 1, 1, batch_size",
            "peephole": "1, 1, num_directions, 3 * hidden_size",
        }
        given = {field: self.inputs[field]._desc.sizes for field in axes if field in self.inputs}
        self._steps, self._batch, self._input_size = [1, 1, *given["input"]][-3:]
        self._hidden_size = given["recurrence"][-1]
        known = {f"{times} * hidden_size": times * self._hidden_size for times in range(2, 9)} | {
            "1": 1,
            "seq_length": self._steps,
            "batch_size": self._batch,
            "input_size": self._input_size,
            "hidden_size": self._hidden_size,
            "num_directions": self._directions,
        }
        for field, sizes in given.items():
            needed = [known[axis] for axis in axes[field].split(", ")]
            if sizes != needed:
                raise ValueError(
                    f"{self._name}: {field} has sizes {sizes}, expected {needed} ({axes[field]})"
                )

    def _activations(
        self, given: Sequence[FusedActivation] | None, each_way: int, direction: Direction
    ) -> list[tuple[Any, ...]]:
        name, needed = f"{self._name}: activation_descs", each_way * self._directions
        if not isinstance(given, Sequence):
            raise TypeError(f"{name} is {given!r}, expected a list of {needed} dml.FusedActivation")
        if len(given) != needed:
            raise ValueError(
                f"{name} has length {len(given)}, expected {needed} for direction {direction.name}"
            )
        return [_activation(f"{name}[{at}]", each) for at, each in enumerate(given)]

    def _freeze(self, buffers: list[Array], weights: list[Array]) -> None:
        """Bindings never change, so the same buffers mean the same weights."""
        if list(map(id, buffers)) == list(map(id, self._packed)):
            return
        theirs = np.concatenate(weights, axis=None)
        ours = np.empty_like(theirs)
        source, destination = (theirs.ctypes.data, theirs.nbytes), (ours.ctypes.data, ours.nbytes)
        check(c.anyrnn_weights_convert, self._layer, _ONNX, *source, _OURS, *destination)
        self._packed = []
        check(c.anyrnn_layer_freeze, self._layer, ours.ctypes.data)
        self._packed = buffers

    def run(self, values: dict[Expression, Array], needed: Collection[Expression]) -> None:
        """Adds its needed outputs to `values`, which holds flat buffers."""
        given = {field: each._desc._view(values[each]) for field, each in self.inputs.items()}
        fields = {
            "input": "input",
            "hidden_init": "initial_hidden",
            "cell_mem_init": "initial_cell",
        }
        arrays = {fields[at]: np.ascontiguousarray(given[at]) for at in fields if at in given}
        if "sequence_lengths" in given:
            arrays["lengths"] = lengths = given["sequence_lengths"].astype(np.int64).ravel()
            if lengths.max() > self._steps:
                raise ValueError(
                    f"{self._name}: sequence_lengths[{lengths.argmax()}] is {lengths.max()}, "
                    f"expected 0 to {self._steps} (seq_length)"
                )
        results = {"sequence": "output", "single": "final_hidden", "cell_single": "final_cell"}
        wanted = {results[field]: each for field, each in self.outputs.items() if each in needed}
        arrays |= {field: np.empty(each._desc._span, self._dtype) for field, each in wanted.items()}
        addresses = {field: array.ctypes.data for field, array in arrays.items()}
        call = Call(steps=self._steps, batch=self._batch, **addresses)
        weights = [field for field in _WEIGHTS if field in given]
        with self._lock:
            self._freeze([values[self.inputs[at]] for at in weights], [given[at] for at in weights])
            check(c.anyrnn_layer_forward, self._layer, byref(call))
        if "output" in wanted:  # the library puts the directions side by side
            joined = arrays["output"].reshape(self._steps, self._batch, self._directions, -1)
            arrays["output"] = joined.swapaxes(1, 2).ravel()
        values.update({each: arrays[field] for field, each in wanted.items()})


@dataclass
class Outputs:
    """What `output_options` leaves out is None."""

    sequence: Expression | None = None  # [steps, directions, batch, hidden]
    single: Expression | None = None  # [1, directions, batch, hidden]


class RNNOutputs(Outputs):
    pass


class GRUOutputs(Outputs):
    pass


@dataclass
class LSTMOutputs(Outputs):
    cell_single: Expression | None = None  # comes with `single`


def rnn(
    input: Expression,
    weight: Expression,
    recurrence: Expression,
    bias: Expression | None = None,
    hidden_init: Expression | None = None,
    sequence_lengths: Expression | None = None,
    activation_descs: Sequence[FusedActivation] | None = None,
    direction: Direction | None = None,
    output_options: OutputOptions | None = None,
) -> RNNOutputs:
    """The last three arguments are required. There is one activation for each direction."""
    inputs = {"input": input, "weight": weight, "recurrence": recurrence, "bias": bias}
    inputs |= {"hidden_init": hidden_init, "sequence_lengths": sequence_lengths}
    node = Operator("rnn", inputs, activation_descs, direction, output_options)
    return RNNOutputs(**node.outputs)


def gru(
    input: Expression,
    weight: Expression,
    recurrence: Expression,
    bias: Expression | None = None,
    hidden_init: Expression | None = None,
    sequence_lengths: Expression | None = None,
    activation_descs: Sequence[FusedActivation] | None = None,
    direction: Direction | None = None,
    linear_before_reset: int = 1,
    output_options: OutputOptions | None = None,
) -> GRUOutputs:
    """As `rnn`, with gates z r n and two activations: for the gates, and for the candidate."""
    inputs = {"input": input, "weight": weight, "recurrence": recurrence, "bias": bias}
    inputs |= {"hidden_init": hidden_init, "sequence_lengths": sequence_lengths}
    options = {"reset_before": not linear_before_reset}
    node = Operator("gru", inputs, activation_descs, direction, output_options, **options)
    return GRUOutputs(**node.outputs)


def lstm(
    input: Expression,
    weight: Expression,
    recurrence: Expression,
    bias: Expression | None = None,
    hidden_init: Expression | None = None,
    cell_mem_init: Expression | None = None,
    sequence_lengths: Expression | None = None,
    peephole: Expression | None = None,
    activation_descs: Sequence[FusedActivation] | None = None,
    direction: Direction | None = None,
    clip_threshold: float = 0.0,
    use_clip_threshold: bool = False,
    couple_input_forget: bool = False,
    output_options: OutputOptions | None = None,
) -> LSTMOutputs:
    """As `rnn`, with gates i o f c and three activations: for the gates, candidate and cell."""
    inputs = {"input": input, "weight": weight, "recurrence": recurrence, "bias": bias}
    inputs |= {"hidden_init": hidden_init, "cell_mem_init": cell_mem_init}
    inputs |= {"sequence_lengths": sequence_lengths, "peephole": peephole}
    if use_clip_threshold and not clip_threshold > 0:
        raise ValueError(f"lstm: clip_threshold is {clip_threshold}, expected a number above 0")
    options = {
        "gate_clip": clip_threshold if use_clip_threshold else 0.0,
        "coupled_gates": bool(couple_input_forget),
    }
    node = Operator("lstm", inputs, activation_descs, direction, output_options, **options)
    return LSTMOutputs(**node.outputs)
