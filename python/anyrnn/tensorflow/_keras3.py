"""Keras 3: stands in for RNN.inner_loop, the slow loop of every recurrent layer."""

import functools
from types import ModuleType
from typing import Any

import tensorflow as tf

from ._bidirectional import call_once, is_one_call
from ._recurrence import NO_DROPOUT, Dialect, recur
from ._routing import covers, has_cuda_gpu, is_known, refuse_foreign_gpu, warn_once

_OLDEST, _NEWEST = (3, 0), (3, 16)


def _skip_cudnn_without_cuda(kind: type[Any]) -> None:
    original = kind.inner_loop

    @functools.wraps(original)
    def inner_loop(layer: Any, *arguments: Any, **named: Any) -> Any:
        if has_cuda_gpu():
            return original(layer, *arguments, **named)
        return super(kind, layer).inner_loop(*arguments, **named)

    kind.inner_loop = inner_loop


def _draw_seed(cell: Any) -> tf.Tensor:
    state = tf.cast(cell.seed_generator.next(), tf.int64)
    return tf.random.stateless_uniform([], state, 0, tf.int64.max, tf.int64)


def _replace_loop(kind: type[Any], dialect: Dialect) -> None:
    original = kind.inner_loop

    @functools.wraps(original)
    def inner_loop(
        layer: Any, sequences: Any, initial_state: Any, mask: Any, training: Any = False
    ) -> Any:
        cell = layer.cell
        first_mask = tf.nest.flatten(mask)[0]
        if not covers(dialect, layer, sequences, first_mask):
            return original(layer, sequences, initial_state, mask, training)
        inputs = tf.cast(sequences, cell.compute_dtype)
        if training and cell.dropout:
            inputs *= tf.nest.flatten(cell.get_dropout_mask(inputs[:, 0]))[0][:, None]
        seed = _draw_seed(cell) if training and cell.recurrent_dropout else NO_DROPOUT
        states = tf.nest.flatten(initial_state)
        output, states = recur(dialect, layer, inputs, states, first_mask, training, seed)
        # The caller picks the last output or all of them, whichever this is.
        return output, output, states

    kind.inner_loop = inner_loop


def _replace_pair(kind: type[Any], dialect: Dialect) -> None:
    original = kind.call

    @functools.wraps(original)
    def call(
        self: Any, sequences: Any, initial_state: Any = None, mask: Any = None, training: Any = None
    ) -> Any:
        if not is_one_call(dialect, self, sequences, mask, initial_state):
            return original(self, sequences, initial_state, mask, training)
        results = call_once(dialect, self, sequences, mask, training)
        return tuple(results) if self.return_state else results[0]

    kind.call = call


def route(keras: ModuleType) -> None:
    if keras.config.backend() != "tensorflow":
        warn_once(f"its backend is {keras.config.backend()}")
        return
    layers = keras.layers
    if hasattr(layers.RNN, "inner_loop"):
        _skip_cudnn_without_cuda(layers.LSTM)
        _skip_cudnn_without_cuda(layers.GRU)
    else:
        refuse_foreign_gpu(keras)
    if is_known(keras, _OLDEST, _NEWEST):
        dialect = Dialect(keras, hard_sigmoid_slope=1 / 6)
        _replace_loop(layers.RNN, dialect)
        _replace_pair(layers.Bidirectional, dialect)
