"""Recurrent ONNX nodes: random ones, models around them, and the specification's equations."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper, numpy_helper

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
INPUTS = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
OUTPUTS = ["Y", "Y_h", "Y_c"]
WEIGHTS = ("W", "R", "B", "P")
# Each with the defaults of the numbers that it takes
ACTIVATIONS = {
    "Sigmoid": (lambda x: 0.5 + np.tanh(x / 2) / 2, ()),
    "Tanh": (np.tanh, ()),
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Affine": (lambda x, a, b: a * x + b, (0, 0)),
    "LeakyRelu": (lambda x, a: np.where(x < 0, a * x, x), (0.01,)),
    "ThresholdedRelu": (lambda x, a: np.where(x >= a, x, 0), (1,)),
    "ScaledTanh": (lambda x, a, b: a * np.tanh(b * x), (0, 0)),
    "HardSigmoid": (lambda x, a, b: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "Elu": (lambda x, a: np.where(x < 0, a * np.expm1(np.minimum(x, 0)), x), (1,)),
    "Softsign": (lambda x: x / (1 + abs(x)), ()),
    "Softplus": (lambda x: np.logaddexp(x, 0), ()),
}


@dataclass
class Node:
    operator: str
    arrays: dict
    attributes: dict
    constants: tuple = WEIGHTS
    outputs: list = field(default_factory=list)

    def __post_init__(self):
        self.outputs = self.outputs or OUTPUTS[: 2 + (self.operator == "LSTM")]

    @property
    def feeds(self):
        return {name: array for name, array in self.arrays.items() if name not in self.constants}

    @property
    def initializers(self):
        return {name: array for name, array in self.arrays.items() if name in self.constants}

    def proto(self):
        def listed(names, present):
            return ",".join(n if n in present else "" for n in names).rstrip(",").split(",")

        inputs, outputs = listed(INPUTS, self.arrays), listed(OUTPUTS, self.outputs)
        return helper.make_node(self.operator, inputs, outputs, "rnn", **self.attributes)

    def model(self, opset=22):
        return model_of([self.proto()], self.feeds, self.outputs, self.initializers, opset)


def graph_of(nodes, feeds, outputs, constants):
    """It declares no shapes, so that the runtime passes any on."""
    return helper.make_graph(
        nodes,
        "graph",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )


def model_of(nodes, feeds, outputs, constants, opset=22):
    graph = graph_of(nodes, feeds, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def make_node(operator, steps=3, batch=2, width=3, hidden=5, *, seed=0, dtype="float32", **more):
    """With every input but the lengths."""
    random = np.random.default_rng(seed)
    directions = 2 if more.get("direction") == "bidirectional" else 1
    rows = GATES[operator] * hidden
    state = (batch, directions, hidden) if more.get("layout") else (directions, batch, hidden)
    shapes = {
        "X": ((batch, steps, width) if more.get("layout") else (steps, batch, width), 1),
        "W": ((directions, rows, width), width**-0.5),
        "R": ((directions, rows, hidden), hidden**-0.5),
        "B": ((directions, 2 * rows), 0.5),
        "initial_h": (state, 1),
    }
    if operator == "LSTM":
        shapes |= {"initial_c": (state, 1), "P": ((directions, 3 * hidden), 0.5)}
    arrays = {
        name: random.uniform(-most, most, shape).astype(dtype)
        for name, (shape, most) in shapes.items()
    }
    return Node(operator, arrays, {"hidden_size": hidden, **more})


def random_activations(random, count):
    names = [str(name) for name in random.choice(list(ACTIVATIONS), count)]
    attributes = {"activations": names}
    for place, key in enumerate(["activation_alpha", "activation_beta"]):
        needed = sum(len(ACTIVATIONS[name][1]) > place for name in names)
        # The stock runtime's default for ThresholdedRelu is not the specification's.
        if "ThresholdedRelu" not in names and random.random() < 0.3:
            needed = random.integers(needed + 1)
        if needed:
            attributes[key] = random.uniform(0.1, 0.9, needed).tolist()
    return attributes


def random_node(seed, dtype="float32", layouts=(0,), plain=False):
    """Any attributes, optional inputs, constants and outputs. `plain` keeps the activations."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    operator = pick(*GATES)
    direction = pick(None, "forward", "reverse", "bidirectional", "bidirectional")
    attributes = {"direction": direction, "layout": pick(*layouts), "clip": pick(None, 0.75)}
    if operator != "RNN":
        attributes["input_forget" if operator == "LSTM" else "linear_before_reset"] = pick(0, 1)
    if not plain and random.random() < 0.6:
        count = len(DEFAULTS[operator]) * (2 if direction == "bidirectional" else 1)
        attributes |= random_activations(random, count)
    steps, batch = pick(1, 2, 3, 5), pick(1, 1, 2, 3, 7)
    sizes = steps, batch, pick(1, 3, 16, 21), pick(1, 4, 16, 19, 40)
    node = make_node(operator, *sizes, seed=seed, dtype=dtype, **attributes)
    node.arrays["sequence_lens"] = random.integers(0, steps + 1, batch).astype(np.int32)
    for name in INPUTS[3:]:
        if random.random() < 0.4:
            node.arrays.pop(name, None)
    some = tuple(name for name in INPUTS[1:] if random.random() < 0.5)
    node.constants = pick(WEIGHTS, WEIGHTS, tuple(INPUTS[1:]), (), some)
    node.outputs = [name for name in node.outputs if random.random() < 0.8] or ["Y_h"]
    return node


def bind_activations(node, directions):
    names = node.attributes.get("activations", DEFAULTS[node.operator] * directions)
    lists = [iter(node.attributes.get(f"activation_{key}", [])) for key in ("alpha", "beta")]
    bound = []
    for name in names:
        function, defaults = ACTIVATIONS[name]
        numbers = [float(np.float32(next(lists[i], d))) for i, d in enumerate(defaults)]
        bound.append(lambda x, function=function, numbers=numbers: function(x, *numbers))
    return bound


def take_step(node, functions, weights, x, h, c):
    w, r, bias, peepholes = weights
    limit = node.attributes.get("clip") or np.inf
    bias_w, bias_r = np.split(bias, 2)
    a, b = w @ x + bias_w, r @ h + bias_r

    def gate(which, total):
        return functions[which](np.clip(total, -limit, limit))

    if node.operator == "RNN":
        return gate(0, a + b), c
    if node.operator == "GRU":
        update, reset, _ = np.split(gate(0, a + b), 3)
        if node.attributes.get("linear_before_reset"):
            recalled = reset * np.split(b, 3)[2]
        else:
            recalled = np.split(r @ (reset * h) + bias_r, 3)[2]
        return (1 - update) * gate(1, np.split(a, 3)[2] + recalled) + update * h, c
    i, o, f, g = np.split(a + b, 4)
    peep_i, peep_o, peep_f = np.split(peepholes, 3)
    i = gate(0, i + peep_i * c)
    f = 1 - i if node.attributes.get("input_forget") else gate(0, f + peep_f * c)
    c = f * c + i * gate(1, g)
    return gate(0, o + peep_o * c) * functions[2](c), c


def expected(node):
    """In float64, one row at a time."""
    given = {name: array.astype(np.float64) for name, array in node.arrays.items()}
    if node.attributes.get("layout"):
        given |= {n: given[n].swapaxes(0, 1) for n in ("X", "initial_h", "initial_c") if n in given}
    (steps, batch, _), (directions, rows, hidden) = given["X"].shape, given["R"].shape
    given.setdefault("B", np.zeros((directions, 2 * rows)))
    given.setdefault("P", np.zeros((directions, 3 * hidden)))
    zeros = np.zeros((directions, batch, hidden))
    y, y_h, y_c = np.zeros((steps, *zeros.shape)), zeros.copy(), zeros.copy()
    functions = bind_activations(node, directions)
    for d, row in np.ndindex(directions, batch):
        times = range(node.arrays.get("sequence_lens", [steps] * batch)[row])
        h, c = (given.get(name, zeros)[d, row] for name in ("initial_h", "initial_c"))
        own = functions[d * len(DEFAULTS[node.operator]) :]
        weights = [given[name][d] for name in WEIGHTS]
        for t in times[:: -1 if d or node.attributes.get("direction") == "reverse" else 1]:
            h, c = take_step(node, own, weights, given["X"][t, row], h, c)
            y[t, d, row], y_h[d, row], y_c[d, row] = h, h, c
    if node.attributes.get("layout"):
        y, y_h, y_c = y.transpose(2, 0, 1, 3), y_h.swapaxes(0, 1), y_c.swapaxes(0, 1)
    return [{"Y": y, "Y_h": y_h, "Y_c": y_c}[name] for name in node.outputs]
