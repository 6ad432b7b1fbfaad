"""ONNX Runtime as a contender for inference, called through IO bindings to keep Python light."""

import itertools
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from shapes import Shape
from timing import Turn, median_call_seconds
from torch_peer import new_module, require_close, second_output, swap_gru_gates

OPERATORS = {"lstm": "LSTM", "gru": "GRU"}


def supports(shape: Shape) -> bool:
    return shape.cell in OPERATORS and not shape.training


def stacked(module: nn.RNNBase, shape: Shape, name: str) -> Tensor:
    """A parameter's directions in one array, with ONNX's gate order."""
    directions = []
    for suffix in ["", "_reverse"][: shape.directions]:
        parameter = swap_gru_gates(shape, getattr(module, name + suffix).detach())
        if shape.cell == "lstm":
            i, f, g, o = parameter.chunk(4)
            parameter = torch.cat([i, o, f, g])
        directions.append(parameter)
    return torch.stack(directions)


def layer_constants(module: nn.RNNBase, shape: Shape, layer: int) -> dict[str, Tensor]:
    biases = [stacked(module, shape, f"bias_{side}_l{layer}") for side in ("ih", "hh")]
    return {
        f"W{layer}": stacked(module, shape, f"weight_ih_l{layer}"),
        f"R{layer}": stacked(module, shape, f"weight_hh_l{layer}"),
        f"B{layer}": torch.cat(biases, dim=1),
    }


def state_names(shape: Shape, layer: int) -> list[str]:
    kinds = "hc" if shape.cell == "lstm" else "h"
    return [f"{kind}{layer}" for kind in kinds if shape.carried]


def layer_nodes(shape: Shape, layer: int) -> list[NodeProto]:
    """Computes y<layer> [T, D, N, H], from x0 or from the y of the layer below."""
    nodes = []
    if layer > 0:
        below = f"y{layer - 1}"
        if shape.directions == 2:
            nodes.append(helper.make_node("Transpose", [below], [below + "t"], perm=[0, 2, 1, 3]))
            below += "t"
        nodes.append(helper.make_node("Reshape", [below, "joined"], [f"x{layer}"]))
    states = state_names(shape, layer)
    recurrence = helper.make_node(
        OPERATORS[shape.cell],
        [f"x{layer}", f"W{layer}", f"R{layer}", f"B{layer}", "", *states],
        [f"y{layer}", *(f"next_{name}" for name in states)],
        hidden_size=shape.hidden,
        direction="bidirectional" if shape.directions == 2 else "forward",
        linear_before_reset=1 if shape.cell == "gru" else None,
    )
    return [*nodes, recurrence]


def new_model(
    module: nn.RNNBase, shape: Shape, inputs: dict[str, Tensor], outputs: dict[str, Tensor]
) -> ModelProto:
    nodes = []
    constants = {"joined": torch.tensor([0, shape.batch, -1])} if shape.layers > 1 else {}
    for layer in range(shape.layers):
        nodes += layer_nodes(shape, layer)
        constants |= layer_constants(module, shape, layer)
    declared = (
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, a.shape)
            for name, a in side.items()
        ]
        for side in (inputs, outputs)
    )
    initializers = [numpy_helper.from_array(a.numpy(), name) for name, a in constants.items()]
    graph = helper.make_graph(nodes, shape.name, *declared, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def with_int8_weights(model: ModelProto) -> ModelProto:
    logging.disable(logging.WARNING)  # advice on models with more than LSTM nodes
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_dynamic(model, path, per_channel=True)
        quantized = onnx.load(path)
    if not any(node.op_type == "DynamicQuantizeLSTM" for node in quantized.graph.node):
        raise ValueError(f"{model.graph.name}: ONNX Runtime quantised no LSTM")
    return quantized


def new_binding(
    session: onnxruntime.InferenceSession, inputs: dict[str, Tensor], outputs: dict[str, Tensor]
) -> onnxruntime.IOBinding:
    binding = session.io_binding()
    for bind, side in (
        (binding.bind_ortvalue_input, inputs),
        (binding.bind_ortvalue_output, outputs),
    ):
        for name, array in side.items():
            bind(name, onnxruntime.OrtValue.ortvalue_from_numpy(array.numpy()))
    return binding


def new_call(
    module: nn.RNNBase, shape: Shape, threads: int, int8: bool = False
) -> tuple[Callable[[], object], dict[str, Tensor]]:
    """Returns the call, and the arrays that it is bound to, which must outlive it."""
    x = torch.rand(shape.steps, shape.batch, shape.input) * 2 - 1
    y = torch.zeros(shape.steps, shape.directions, shape.batch, shape.hidden)
    names = [name for layer in range(shape.layers) for name in state_names(shape, layer)]
    states = torch.zeros(2, len(names), *y.shape[1:])  # read and written in turn
    sides = [
        (
            {"x0": x} | {name: states[turn, i] for i, name in enumerate(names)},
            {f"y{shape.layers - 1}": y}
            | {f"next_{name}": states[1 - turn, i] for i, name in enumerate(names)},
        )
        for turn in range(2)
    ]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = new_model(module, shape, *sides[0])
    file = (with_int8_weights(model) if int8 else model).SerializeToString()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    # The native objects: the checks in their Python wrappers take longer than a small layer does.
    bindings = itertools.cycle([new_binding(session, *side)._iobinding for side in sides])
    run, run_options = session._sess.run_with_iobinding, onnxruntime.RunOptions()
    return lambda: run(next(bindings), run_options), {"x": x, "y": y, "states": states}


def take_turn(shape: Shape, threads: int, seconds: float, int8: bool = False) -> Turn:
    torch.set_num_threads(1)  # PyTorch only makes the arrays, and must leave no thread spinning
    call, _arrays = new_call(new_module(shape), shape, threads, int8)
    return Turn(median_call_seconds(call, seconds), onnxruntime.__version__)


def outputs(shape: Shape, int8: bool) -> tuple[Tensor, Tensor]:
    """Those of the second call: ONNX Runtime's, and PyTorch's."""
    module = new_module(shape)
    call, arrays = new_call(module, shape, 1, int8)
    call()
    call()
    return arrays["y"].transpose(1, 2).flatten(2), second_output(module, shape, arrays["x"])


def check(shape: Shape) -> None:
    require_close(f"{shape.name}: ONNX Runtime's output", *outputs(shape, int8=False))


def check_int8(shape: Shape) -> None:
    """Only that it is the same layer: without VNNI, its sums saturate."""
    y, expected = outputs(shape, int8=True)
    if not (y - expected).norm() < expected.norm() / 2:
        raise ValueError(f"{shape.name}: ONNX Runtime's int8 output is far from PyTorch's")
