"""cuDNN's layers from its manual, step by step in float64, for TensorFlow to differentiate."""

import math
from dataclasses import dataclass

import tensorflow as tf

from support import draw

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


@dataclass
class Case:
    version: str = "V3"
    mode: str = "lstm"
    layers: int = 1
    directions: int = 1
    input_mode: str = "linear_input"
    inputs: int = 3
    units: int = 5
    projection: int = 0
    time_major: bool = True
    steps: int = 4
    lengths: tuple = (4, 4, 4)
    dtype: str = "float32"

    @property
    def width(self):
        return self.projection or self.units

    def attributes(self):
        direction = "bidirectional" if self.directions == 2 else "unidirectional"
        return {"rnn_mode": self.mode, "input_mode": self.input_mode, "direction": direction}

    def canonical_shapes(self):
        """Those of the weights and of the biases. The opaque buffer has them in this order."""
        gates, weights = GATES[self.mode], []
        skips = self.input_mode != "linear_input" and self.inputs == self.units
        for cell in range(self.layers * self.directions):
            first = 0 if skips else self.inputs
            below = first if cell < self.directions else self.directions * self.width
            weights += [(self.units, below)] * gates + [(self.units, self.width)] * gates
            weights += [(self.width, self.units)] * (self.width < self.units)
        return weights, [(self.units,)] * (2 * gates * self.layers * self.directions)

    def cut(self, params):
        weights, biases = self.canonical_shapes()
        parts = tf.split(params, [math.prod(each) for each in weights + biases])
        parts = [tf.reshape(*pair) for pair in zip(parts, weights + biases, strict=True)]
        return parts[: len(weights)], parts[len(weights) :]

    def sources(self):
        weights, biases = self.canonical_shapes()
        batch, cells = len(self.lengths), self.layers * self.directions
        order = 1 if self.time_major else -1
        shapes = [
            (*(self.steps, batch)[::order], self.inputs),
            (*(cells, batch)[::order], self.width),
            (*(cells, batch)[::order], self.units) if self.mode == "lstm" else (),
            (sum(math.prod(each) for each in weights + biases),),
        ]
        return [draw(shape, self.dtype, seed) for seed, shape in enumerate(shapes)]

    def op(self, x, h, c, params, /, **more):
        """All of the op's outputs."""
        named = {"input": x, "input_h": h, "input_c": c, "params": params, **self.attributes()}
        if self.version == "V3":
            named["sequence_lengths"] = tf.constant(self.lengths, tf.int32)
            named |= {"num_proj": self.projection, "time_major": self.time_major}
        return getattr(tf.raw_ops, f"CudnnRNN{self.version}")(**named | more)


def _step(mode, x, h, c, weights, biases):
    gates = GATES[mode]
    from_x = [tf.matmul(x, w, transpose_b=True) if w.shape[1] else x for w in weights[:gates]]
    a = [each + bias for each, bias in zip(from_x, biases[:gates], strict=True)]
    b = [tf.matmul(h, weights[k], transpose_b=True) + biases[k] for k in range(gates, 2 * gates)]
    if mode == "gru":
        reset, update = tf.sigmoid(a[0] + b[0]), tf.sigmoid(a[1] + b[1])
        return update * h + (1 - update) * tf.tanh(a[2] + reset * b[2]), c
    if mode != "lstm":
        return (tf.tanh if mode == "rnn_tanh" else tf.nn.relu)(a[0] + b[0]), c
    c = tf.sigmoid(a[1] + b[1]) * c + tf.sigmoid(a[0] + b[0]) * tf.tanh(a[2] + b[2])
    h = tf.sigmoid(a[3] + b[3]) * tf.tanh(c)
    return tf.matmul(h, weights[8], transpose_b=True) if len(weights) == 9 else h, c


def _pass(case, x, h, c, weights, biases, backwards):
    lengths = tf.constant(case.lengths)[:, None]
    outputs = [None] * case.steps
    for t in range(case.steps)[:: -1 if backwards else 1]:
        next_h, next_c = _step(case.mode, x[t], h, c, weights, biases)
        h, c = tf.where(t < lengths, next_h, h), tf.where(t < lengths, next_c, c)
        outputs[t] = tf.where(t < lengths, h, 0)
    return tf.stack(outputs), tf.where(lengths > 0, h, 0), tf.where(lengths > 0, c, 0)


def compute(case, x, h, c, params):
    """The op's first three outputs."""
    cells, batch = case.layers * case.directions, len(case.lengths)
    weights, biases = case.cut(params)
    hs = tf.reshape(h, [cells, batch, -1])  # whatever the time order
    cs = tf.reshape(c, [cells, batch, -1]) if case.mode == "lstm" else hs
    x = x if case.time_major else tf.transpose(x, [1, 0, 2])
    passes = []
    for cell in range(cells):
        own = [of[len(of) // cells * cell :][: len(of) // cells] for of in (weights, biases)]
        passes.append(_pass(case, x, hs[cell], cs[cell], *own, cell % case.directions))
        if (cell + 1) % case.directions == 0:
            x = tf.concat([each[0] for each in passes[-case.directions :]], 2)
    _, final_h, final_c = zip(*passes, strict=True)
    return [
        x if case.time_major else tf.transpose(x, [1, 0, 2]),
        tf.reshape(final_h, h.shape),
        tf.reshape(final_c, c.shape) if case.mode == "lstm" else tf.zeros([], c.dtype),
    ]
