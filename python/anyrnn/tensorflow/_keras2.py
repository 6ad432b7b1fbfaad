"""Keras 2 and tf_keras: stands in for the `call` methods that hold the slow loop."""

import functools
import inspect
import sys
from types import ModuleType
from typing import Any

import tensorflow as tf

from ._bidirectional import call_once, is_one_call
from ._recurrence import NO_DROPOUT, Dialect, recur
from ._routing import covers, has_cuda_gpu, has_foreign_gpu, is_known, refuse_foreign_gpu

_OLDEST, _NEWEST = (2, 10), (2, 22)


def _swap_if(condition: bool, tensor: Any) -> Any:
    """Between time-major and batch-major."""
    if not condition or tensor is None:
        return tensor
    return tf.transpose(tensor, [1, 0, 2][: len(tensor.shape)])


def _drop_inputs(layer: Any, inputs: tf.Tensor, training: Any) -> tf.Tensor:
    """Keras drops the same inputs at every step, except in a layer that cuDNN could run."""
    cell = layer.cell
    if not cell.dropout:
        return inputs
    first_step = inputs[:1] if layer.time_major else inputs[:, :1]
    sample = inputs if getattr(layer, "_could_use_gpu_kernel", False) else first_step
    cell.reset_dropout_mask()
    return inputs * cell.get_dropout_mask_for_cell(sample, training)


def _draw_seed(backend: Any, cell: Any, training: Any) -> Any:
    if not cell.recurrent_dropout:
        return NO_DROPOUT
    return backend.in_train_phase(
        lambda: cell._random_generator.random_uniform([], 1, tf.int64.max, tf.int64),
        lambda: tf.constant(NO_DROPOUT, tf.int64),
        training,
    )


def _call(
    dialect: Dialect, backend: Any, layer: Any, inputs: Any, mask: Any, training: Any, states: Any
) -> Any:
    mask = tf.nest.flatten(mask)[0]
    inputs, lengths = backend.convert_inputs_if_ragged(inputs)
    is_ragged = lengths is not None
    layer._validate_args_if_ragged(is_ragged, mask)
    inputs, states, _ = layer._process_inputs(inputs, states, None)
    inputs = _drop_inputs(layer, tf.cast(inputs, layer.cell.compute_dtype), training)
    inputs, mask = _swap_if(layer.time_major, inputs), _swap_if(layer.time_major, mask)
    if is_ragged:
        mask = tf.sequence_mask(lengths, tf.shape(inputs)[1])
    seed = _draw_seed(backend, layer.cell, training)
    output, states = recur(dialect, layer, inputs, tf.nest.flatten(states), mask, training, seed)
    if layer.stateful:
        pairs = zip(tf.nest.flatten(layer.states), states, strict=True)
        layer.add_update([tf.compat.v1.assign(old, tf.cast(new, old.dtype)) for old, new in pairs])
    if layer.return_sequences:
        output = _swap_if(layer.time_major, output)
        output = backend.maybe_convert_to_ragged(is_ragged, output, lengths, layer.go_backwards)
    return [output, *states] if layer.return_state else output


def _sequence_in(inputs: Any) -> Any:
    """A list holds the initial states too. Of ragged rows, only the shape is wanted."""
    first = inputs[0] if isinstance(inputs, list) else inputs
    return first.flat_values[None] if isinstance(first, tf.RaggedTensor) else first


def _is_ours(dialect: Dialect, layer: Any, inputs: Any, mask: Any) -> bool:
    if getattr(layer, "_could_use_gpu_kernel", False) and has_cuda_gpu():
        return False
    return covers(dialect, layer, _sequence_in(inputs), tf.nest.flatten(mask)[0])


def _replace_call(kind: type[Any], dialect: Dialect, backend: Any) -> None:
    """Keras reads and saves the method's signature, so each stand-in has its original's."""
    original = kind.call

    def call(
        self: Any, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None
    ) -> Any:
        if _is_ours(dialect, self, inputs, mask):
            return _call(dialect, backend, self, inputs, mask, training, initial_state)
        return original(self, inputs, mask, training, initial_state)

    def call_with_constants(
        self: Any,
        inputs: Any,
        mask: Any = None,
        training: Any = None,
        initial_state: Any = None,
        constants: Any = None,
    ) -> Any:
        # Our cells take no constants, which is for Keras to explain.
        if _is_ours(dialect, self, inputs, mask) and not (constants or self._num_constants):
            return _call(dialect, backend, self, inputs, mask, training, initial_state)
        return original(self, inputs, mask, training, initial_state, constants)

    takes_constants = "constants" in inspect.signature(original).parameters
    kind.call = functools.wraps(original)(call_with_constants if takes_constants else call)


def _replace_pair(kind: type[Any], dialect: Dialect) -> None:
    original = kind.call

    @functools.wraps(original)
    def call(
        self: Any,
        inputs: Any,
        training: Any = None,
        mask: Any = None,
        initial_state: Any = None,
        constants: Any = None,
    ) -> Any:
        if constants is not None or not is_one_call(dialect, self, inputs, mask, initial_state):
            return original(self, inputs, training, mask, initial_state, constants)
        results = call_once(dialect, self, inputs, mask, training)
        return results if self.return_state else results[0]

    kind.call = call


def _skip_cudnn(keras: ModuleType) -> None:
    """An eager LSTM or GRU asks this helper where it runs, and takes CudnnRNN unless on a CPU."""
    helpers = getattr(sys.modules[keras.layers.GRU.__module__], "gru_lstm_utils", None)
    if helpers is not None and hasattr(helpers, "get_context_device_type"):
        helpers.get_context_device_type = lambda: "CPU"
    else:
        refuse_foreign_gpu(keras)


def route(keras: ModuleType) -> None:
    if has_foreign_gpu():
        _skip_cudnn(keras)
    if is_known(keras, _OLDEST, _NEWEST):
        layers = keras.layers
        backend = sys.modules[layers.RNN.__module__].backend  # the public one lacks some functions
        dialect = Dialect(keras, hard_sigmoid_slope=0.2)
        for kind in (layers.RNN, layers.LSTM, layers.GRU):
            _replace_call(kind, dialect, backend)
        _replace_pair(layers.Bidirectional, dialect)
