"""Runs both directions of a plain Bidirectional layer in one call, which shares out the threads.

Any other Bidirectional calls its two layers as usual, and each is routed on its own.
"""

from typing import Any

import tensorflow as tf

from ._recurrence import NO_DROPOUT, Dialect, call_op
from ._routing import covers, has_cuda_gpu


def _settings(dialect: Dialect, layer: Any) -> tuple[Any, ...]:
    """What the directions must share: `backward_layer` can be any layer."""
    cell = layer.cell
    form = cell.units, cell.use_bias, getattr(cell, "reset_after", None), cell.compute_dtype
    return type(cell), form, dialect.activations_of(cell)


def _is_plain(dialect: Dialect, wrapper: Any, layer: Any, inputs: tf.Tensor, mask: Any) -> bool:
    """Whether calling the layer would do no more than the op does."""
    return (
        type(layer) in dialect.layers
        and layer.built
        and not (layer.stateful or getattr(layer, "time_major", False))
        and not (layer.activity_regularizer or layer.cell.dropout or layer.cell.recurrent_dropout)
        and layer.zero_output_for_mask == layer.return_sequences
        and layer.compute_dtype == wrapper.compute_dtype
        and covers(dialect, layer, inputs, mask)
        and inputs.shape[2] == layer.cell.kernel.shape[0]
    )


def is_one_call(dialect: Dialect, wrapper: Any, inputs: Any, mask: Any, states: Any) -> bool:
    if wrapper.merge_mode != "concat" or states is not None or not isinstance(inputs, tf.Tensor):
        return False
    pair = wrapper.forward_layer, wrapper.backward_layer
    return (
        not has_cuda_gpu()
        and (mask is None or isinstance(mask, tf.Tensor))
        and all(_is_plain(dialect, wrapper, each, inputs, mask) for each in pair)
        and not pair[0].go_backwards
        and _settings(dialect, pair[0]) == _settings(dialect, pair[1])
    )


def call_once(
    dialect: Dialect, wrapper: Any, inputs: tf.Tensor, mask: tf.Tensor | None, training: Any
) -> list[tf.Tensor]:
    """The output, and then each direction's final states."""
    pair = [wrapper.forward_layer, wrapper.backward_layer]
    cell = pair[0].cell
    inputs = tf.cast(inputs, cell.compute_dtype)
    zeros = tf.zeros([2, tf.shape(inputs)[0], cell.units], inputs.dtype)
    states = [zeros] * len(tf.nest.flatten(cell.state_size))
    mask = None if mask is None else tf.cast(mask, tf.bool)
    output, finals = call_op(dialect, pair, inputs, states, mask, training, NO_DROPOUT)
    forward, backward = zip(*(tf.unstack(each) for each in finals), strict=True)
    if not wrapper.return_sequences:
        output = tf.concat([forward[0], backward[0]], 1)
    return [output, *forward, *backward]
