"""Decides whether a Keras layer runs here, and says why if it doesn't."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import tensorflow as tf

from ._recurrence import Dialect

_stock_scopes: list[None] = []


@contextlib.contextmanager
def stock() -> Iterator[None]:
    """Layers that any thread calls or traces inside run Keras's own code, without a warning.

    A function that has been traced stays as it was traced, in either direction.
    """
    _stock_scopes.append(None)
    try:
        yield
    finally:
        _stock_scopes.pop()


def has_cuda_gpu() -> bool:
    return tf.test.is_built_with_cuda() and bool(tf.config.get_visible_devices("GPU"))


def has_foreign_gpu() -> bool:
    """Keras sends such a device CudnnRNN ops too, but with the gates in another order."""
    return not tf.test.is_built_with_cuda() and bool(tf.config.list_physical_devices("GPU"))


@functools.cache
def warn_once(reason: str) -> None:
    warnings.warn(f"anyrnn leaves recurrent layers to Keras where {reason}", stacklevel=2)


def version_of(keras: ModuleType) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", keras.__version__)[:2])


def is_known(keras: ModuleType, oldest: tuple[int, int], newest: tuple[int, int]) -> bool:
    """We stand in for private code, whose meaning a new version may change."""
    if oldest <= version_of(keras) <= newest:
        return True
    known = "{}.{} to {}.{}".format(*oldest, *newest)
    warn_once(f"{keras.__name__} is {keras.__version__}: it knows {known}")
    return False


def refuse_foreign_gpu(keras: ModuleType) -> None:
    """For a Keras so changed that we can't keep it away from CudnnRNN."""
    if has_foreign_gpu():
        raise ImportError(
            f"anyrnn can't be used with {keras.__name__} {keras.__version__} and a plug-in GPU: "
            "its GRU might reach CudnnRNN with the gates in the wrong order"
        )


def _obstacle(dialect: Dialect, layer: Any, inputs: Any, mask: Any) -> str | None:
    cell = layer.cell
    if type(cell) not in dialect.modes:
        return f"the cell is a {type(cell).__module__}.{type(cell).__name__}"
    if tf.__internal__.get_enclosing_xla_context() is not None:
        return "XLA compiles them (jit_compile)"
    for activation in dialect.activations_of(cell):
        if dialect.look_up(activation) is None:
            return f"an activation is {getattr(activation, '__name__', type(activation).__name__)}"
    if layer.unroll:
        return "unroll is set"
    if getattr(layer, "return_runtime", False) or getattr(layer, "_return_runtime", False):
        return "return_runtime is set"
    if max(cell.dropout, cell.recurrent_dropout) >= 1:
        return "a dropout rate is 1"
    if cell.dropout and not cell.recurrent_dropout and getattr(cell, "implementation", 2) == 1:
        return "implementation=1 drops other inputs for each gate"
    if not tf.is_tensor(inputs) or inputs.shape.rank != 3:
        return "the input is not one tensor of rank 3"
    if mask is not None and len(mask.shape) != 2:
        return "the mask's rank is not 2"
    return None


def covers(dialect: Dialect, layer: Any, inputs: Any, mask: Any) -> bool:
    if _stock_scopes:
        return False
    reason = _obstacle(dialect, layer, inputs, mask)
    if reason:
        warn_once(reason)
    return not reason
