"""Devices, and the graphs that are built for them and computed there."""

import operator
import os
import warnings
from collections.abc import Iterable, Sequence
from ctypes import byref
from itertools import count, takewhile
from typing import Any

from .._layers import Array
from .._library import DeviceInfo, Handle, c, check, open_device
from ._enums import ExecutionFlags, member_of
from ._operators import Operator, Outputs
from ._tensors import Binding, Expression, TensorDesc

Wanted = Expression | Outputs | Iterable[Expression | Outputs]


def _describe(device: Handle) -> DeviceInfo:
    info = DeviceInfo()
    check(c.anyrnn_device_describe, device, byref(info))
    return info


def _open_best() -> Handle:
    """After the CPU, devices are listed best first."""
    for name in takewhile(bool, map(c.anyrnn_device_name, count(1))):
        try:
            device = open_device(name=name)
        except RuntimeError as failure:
            warnings.warn(f"{name.decode()} can't be used: {failure}", stacklevel=3)
            continue
        if _describe(device).is_gpu:
            return device
    return open_device(name=b"cpu")


def _expressions(outputs: Wanted) -> list[Expression]:
    """An operator's result stands for those of its outputs that are present."""
    found: list[Expression] = []
    for index, each in enumerate(outputs if isinstance(outputs, Iterable) else [outputs]):
        if isinstance(each, Outputs):
            found += [part for part in vars(each).values() if part is not None]
        elif isinstance(each, Expression):
            found.append(each)
        else:
            hint = ": see the operator's output_options" if each is None else ""
            raise TypeError(f"outputs[{index}] is {each!r}, expected a dml.Expression{hint}")
    return found


class Device:
    """With `use_gpu`: what ANYRNN_DEVICE names, or the best GPU, or else the CPU.

    `name` and `description` say which. Checks are always on, whatever `use_debug_layer` says.
    """

    def __init__(self, use_gpu: bool = True, use_debug_layer: bool = False) -> None:
        if not use_gpu:
            self._handle = open_device(name=b"cpu")
        else:
            self._handle = open_device() if os.environ.get("ANYRNN_DEVICE") else _open_best()
        info = _describe(self._handle)
        self.name: str = info.name.decode()
        self.description: str = info.description.decode(errors="replace")
        self._kind = "GPU" if info.is_gpu else "CPU"

    def __repr__(self) -> str:
        return f"dml.Device on {self._kind} ({self.name}: {self.description})"

    def compute(
        self, model: "Model", inputs: Sequence[Binding | None], outputs: Wanted
    ) -> list[Array]:
        """A new array for each output. An input's index is its place in `inputs`."""
        if not isinstance(model, Model):
            raise TypeError(f"model is {model!r}, expected the result of GraphBuilder.build")
        if model._device is not self:
            raise ValueError("model was built for another device, expected one built for this")
        return model._compute(inputs, _expressions(outputs))


class GraphBuilder:
    def __init__(self, device: Device) -> None:
        if not isinstance(device, Device):
            raise TypeError(f"device is {device!r}, expected a dml.Device")
        self._device = device
        self._inputs: dict[Expression, int] = {}
        self._operators: list[Operator] = []  # each after those that feed it

    def build(self, flags: ExecutionFlags, outputs: Wanted) -> "Model":
        if type(flags) is not int or not 0 <= flags < 8:
            member_of(ExecutionFlags, "flags", flags)
        expressions = _expressions(outputs)
        if not expressions:
            raise ValueError("outputs is empty, expected at least one expression")
        if any(each._builder is not self for each in expressions):
            raise ValueError("outputs has another GraphBuilder's expression, expected this one's")
        return Model(self, expressions)


def input_tensor(scope: GraphBuilder, input_index: int, tensor_desc: TensorDesc) -> Expression:
    if not isinstance(scope, GraphBuilder):
        raise TypeError(f"scope is {scope!r}, expected a dml.GraphBuilder")
    if not isinstance(tensor_desc, TensorDesc):
        raise TypeError(f"tensor_desc is {tensor_desc!r}, expected a dml.TensorDesc")
    if operator.index(input_index) < 0:
        raise ValueError(f"input_index is {input_index}, expected 0 or more")
    expression = Expression(scope, tensor_desc)
    scope._inputs[expression] = input_index
    return expression


def _bound(inputs: Sequence[Any], index: int, desc: TensorDesc) -> Array:
    if index >= len(inputs):
        raise ValueError(f"inputs has {len(inputs)} bindings, expected one for input {index}")
    binding = inputs[index]
    if not isinstance(binding, Binding):
        raise TypeError(f"inputs[{index}] is a {type(binding).__name__}, expected a dml.Binding")
    if binding._flat.dtype != desc._dtype:
        raise ValueError(f"inputs[{index}] has type {binding._flat.dtype}, expected {desc._dtype}")
    desc._check_count(f"inputs[{index}]", binding._flat.size)
    return binding._flat


class Model:
    """What GraphBuilder.build returns: the operators and inputs that its outputs need."""

    def __init__(self, builder: GraphBuilder, outputs: list[Expression]) -> None:
        self._device = builder._device
        self._outputs = set(outputs)
        self._needed = set(outputs)
        self._operators: list[Operator] = []
        for each in reversed(builder._operators):
            if not self._needed.isdisjoint(each.outputs.values()):
                self._operators.append(each)
                self._needed.update(each.inputs.values())
        self._operators.reverse()
        self._inputs = {each: at for each, at in builder._inputs.items() if each in self._needed}

    def _compute(self, inputs: Sequence[Binding | None], outputs: list[Expression]) -> list[Array]:
        if not self._outputs.issuperset(outputs):
            raise ValueError("outputs has an expression that build was not given, expected its own")
        values = {each: _bound(inputs, at, each._desc) for each, at in self._inputs.items()}
        for step in self._operators:
            step.run(values, self._needed)
        results: list[Array] = []
        for each in outputs:
            result = each._desc._view(values[each])
            results.append(result.copy() if each in self._inputs else result)
        return results
