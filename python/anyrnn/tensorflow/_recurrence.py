"""What Keras's loop computes, through the AnyrnnLayer op. Keras 2 and 3 share this."""

from types import ModuleType
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe

from .._options import describe_activation
from . import _ops

# Keras's names, and the same functions in ours.
_ACTIVATIONS = {
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "relu": "relu",
    "linear": ("affine", 1.0, 0.0),
    "leaky_relu": ("leaky_relu", 0.2),
    "elu": "elu",
    "softsign": "softsign",
    "softplus": "softplus",
}
NO_DROPOUT = -1  # as a seed


class Dialect:
    """One Keras package's cells and activations."""

    def __init__(self, keras: ModuleType, hard_sigmoid_slope: float) -> None:
        layers = keras.layers
        self.layers = layers.LSTM, layers.GRU, layers.SimpleRNN
        self.modes = {layers.LSTMCell: "lstm", layers.GRUCell: "gru"}
        self.modes[layers.SimpleRNNCell] = "rnn_tanh"
        self._activations = [
            (getattr(home, name), describe_activation(ours))
            for name, ours in _ACTIVATIONS.items()
            for home in (keras.activations, tf.nn)
            if hasattr(home, name)
        ]
        hard_sigmoid = describe_activation(("hard_sigmoid", hard_sigmoid_slope, 0.5))
        self._activations.append((keras.activations.hard_sigmoid, hard_sigmoid))

    def activations_of(self, cell: Any) -> list[Any]:
        if self.modes[type(cell)] == "rnn_tanh":
            return [cell.activation]
        states = 2 if self.modes[type(cell)] == "lstm" else 1
        return [cell.recurrent_activation] + [cell.activation] * states

    def look_up(self, function: Any) -> tuple[float, float, float] | None:
        """Its kind, alpha and beta. It goes by identity: anyone can name a function `relu`."""
        found = (ours for theirs, ours in self._activations if theirs is function)
        return next(((each.kind, each.alpha, each.beta) for each in found), None)


def _repeat_over_gaps(outputs: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Gives each masked step the output of the last real one, if there was one."""
    steps = tf.shape(mask)[1]
    places = tf.broadcast_to(tf.range(steps), tf.shape(mask))
    real_places = tf.sort(tf.where(mask, places, steps))
    seen = tf.cumsum(tf.cast(mask, tf.int32), axis=1)
    latest = tf.gather(real_places, tf.maximum(seen - 1, 0), batch_dims=1)
    repeated = tf.gather(outputs, tf.where(seen > 0, latest, places), batch_dims=1)
    return tf.ensure_shape(repeated, outputs.shape)


def call_op(
    dialect: Dialect,
    layers: list[Any],
    inputs: tf.Tensor,
    states: list[tf.Tensor],
    mask: tf.Tensor | None,
    training: Any,
    seed: Any,
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """`layers` is one layer or both directions, and each state is [directions, batch, units]."""
    layer, cell, dtype = layers[0], layers[0].cell, inputs.dtype
    mode = dialect.modes[type(cell)]
    reset_after = mode == "gru" and cell.reset_after
    direction = "reverse" if layer.go_backwards else "unidirectional"
    names = ["kernel", "recurrent_kernel"] + (["bias"] if cell.use_bias else [])
    weights = [getattr(each.cell, name) for each in layers for name in names]
    flat = [tf.reshape(tf.cast(tf.convert_to_tensor(each), dtype), [-1]) for each in weights]
    rows = [tf.ensure_shape(each, [len(layers), None, cell.units]) for each in states]
    outputs, *finals = _ops.layer(
        inputs,
        rows[0],
        rows[1] if mode == "lstm" else tf.zeros([], dtype),
        tf.concat(flat, 0),
        tf.zeros([0], tf.bool) if mask is None else mask,
        [dialect.look_up(each) for each in dialect.activations_of(cell)],
        seed,
        rnn_mode=mode,
        direction="bidirectional" if len(layers) == 2 else direction,
        biases="none" if not cell.use_bias else "both" if reset_after else "input",
        reset_before=mode == "gru" and not reset_after,
        recurrent_dropout=cell.recurrent_dropout,
        return_sequences=bool(layer.return_sequences),
        # A wrong guess costs time or memory, but changes no number.
        is_training=tf.is_tensor(training)
        or bool(training)
        or not pywrap_tfe.TFE_Py_TapeSetIsEmpty(),
    )
    return outputs, finals[: len(states)]


def recur(
    dialect: Dialect,
    layer: Any,
    inputs: tf.Tensor,
    states: list[tf.Tensor],
    mask: tf.Tensor | None,
    training: Any,
    seed: Any,
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The layer's output, and its final states. `inputs` is batch-major, with dropout applied."""
    mask = None if mask is None else tf.cast(mask, tf.bool)
    states = [tf.cast(each, inputs.dtype)[None] for each in states]
    outputs, finals = call_op(dialect, [layer], inputs, states, mask, training, seed)
    finals = [tf.squeeze(each, 0) for each in finals]
    if layer.go_backwards:  # Keras lists the steps as they were taken
        mask = None if mask is None else tf.reverse(mask, [1])
        outputs = tf.reverse(outputs, [1])
    if mask is None:
        return outputs if layer.return_sequences else finals[0], finals
    if layer.return_sequences:
        return outputs if layer.zero_output_for_mask else _repeat_over_gaps(outputs, mask), finals
    has_output = mask[:, -1] if layer.zero_output_for_mask else tf.reduce_any(mask, axis=1)
    return tf.where(has_output[:, None], finals[0], tf.zeros_like(finals[0])), finals
