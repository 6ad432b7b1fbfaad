"""Loads the plug-in, and gives its AnyrnnLayer op shapes and gradients."""

import ctypes
from typing import Any, NoReturn

import tensorflow as tf

from .._library import plugin_path

_ATTRIBUTES = (
    "rnn_mode",
    "direction",
    "biases",
    "reset_before",
    "recurrent_dropout",
    "return_sequences",
    "is_training",
)
# The inputs start with input, input_h, input_c and params, then mask, activations and seed.
_SOURCES = 4
_SETTINGS = (None, None, None)


def _load() -> Any:
    path = plugin_path("tensorflow")
    ops = tf.load_op_library(path)
    get_failure = ctypes.CDLL(path).anyrnn_tensorflow_failure
    get_failure.restype = ctypes.c_char_p
    if failure := get_failure().decode():
        raise ImportError(f"anyrnn can't plug into TensorFlow {tf.__version__}: {failure}")
    return ops


_ops = _load()


def _shaped(tensors: Any, shapes: Any) -> list[tf.Tensor]:
    """The graph optimizer sees ensure_shape, and not set_shape."""
    if tf.executing_eagerly():
        return list(tensors)
    return [tf.ensure_shape(*pair) for pair in zip(tensors, shapes, strict=True)]


def _attributes(op: Any) -> dict[str, Any]:
    return {name: op.get_attr(name) for name in _ATTRIBUTES}


def layer(x: tf.Tensor, h: tf.Tensor, c: tf.Tensor, *rest: Any, **attributes: Any) -> list[Any]:
    """The output and both final states. adapters/tensorflow/keras.c describes the arguments."""
    results = _ops.anyrnn_layer(x, h, c, *rest, **attributes)
    steps = x.shape[1] if attributes["return_sequences"] else 0
    return _shaped(results[:3], [(x.shape[0], steps, h.shape[0] * h.shape[2]), h.shape, c.shape])


@tf.RegisterGradient("AnyrnnLayer")
def _first_gradient(op: Any, *gradients: tf.Tensor) -> list[Any]:
    found = _ops.anyrnn_layer_backprop(*op.inputs, *gradients[:3], op.outputs[3], **_attributes(op))
    return [*_shaped(found, [each.shape for each in op.inputs[:_SOURCES]]), *_SETTINGS]


@tf.RegisterGradient("AnyrnnLayerBackprop")
def _second_gradient(op: Any, *weights: tf.Tensor) -> list[Any]:
    *inputs, _reserve_space = op.inputs
    found = _ops.anyrnn_layer_second_backprop(*inputs, *weights, **_attributes(op))
    found = _shaped(found, [each.shape for each in inputs[:_SOURCES] + inputs[-3:]])
    return [*found[:_SOURCES], *_SETTINGS, *found[_SOURCES:], None]


@tf.RegisterGradient("AnyrnnLayerSecondBackprop")
def _third_gradient(op: Any, *weights: tf.Tensor) -> NoReturn:
    raise LookupError(
        "anyrnn's layers have two derivatives, and forward mode inside a tape counts as a third: "
        "call them inside `with anyrnn.tensorflow.stock():`"
    )
