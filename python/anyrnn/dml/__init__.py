"""PyDirectML's API for the recurrent operators: `import anyrnn.dml as dml`."""

from functools import partial as _partial
from typing import Any as _Any

from . import _enums
from ._device import Device, GraphBuilder, Model, input_tensor
from ._enums import (
    ExecutionFlags,
    OperatorType,
    OutputOptions,
    RecurrentNetworkDirection,
    TensorDataType,
    TensorFlags,
    TensorPolicy,
)
from ._operators import FusedActivation, GRUOutputs, LSTMOutputs, RNNOutputs, gru, lstm, rnn
from ._tensors import Binding, Expression, TensorDesc
from ._tensors import out_of_scope as _out_of_scope

__all__ = [
    "Binding",
    "Device",
    "ExecutionFlags",
    "Expression",
    "FusedActivation",
    "GRUOutputs",
    "GraphBuilder",
    "LSTMOutputs",
    "Model",
    "OperatorType",
    "OutputOptions",
    "RNNOutputs",
    "RecurrentNetworkDirection",
    "TensorDataType",
    "TensorDesc",
    "TensorFlags",
    "TensorPolicy",
    "gru",
    "input_tensor",
    "lstm",
    "rnn",
]

_OTHER_OPERATORS = """
    activation_identity activation_linear activation_relu activation_sigmoid activation_soft_max
    activation_tanh add average_pooling batch_normalization convolution divide gather gemm join
    local_response_normalization max_pooling mean_variance_normalization multiply padding
    reinterpret slice subtract up_sample_2d value_scale_2d
"""
_THEIR_TYPES = """
    ConvolutionDirection ConvolutionMode InterpolationMode MatrixTransform MaxPoolingOutputs
    PaddingMode Size2D
"""


def __getattr__(name: str) -> _Any:
    if name in _OTHER_OPERATORS.split():
        return _partial(_out_of_scope, f"dml.{name}")
    if name in _THEIR_TYPES.split():
        _out_of_scope(f"dml.{name}")
    for enum in _enums.EXPORTED:
        if name in enum.__members__:
            return enum[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
