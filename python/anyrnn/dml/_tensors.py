"""Tensor descriptors, the expressions that have them, and the data that is bound to those."""

import operator
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._layers import Array
from ._enums import TensorDataType, TensorFlags, TensorPolicy, member_of


def out_of_scope(what: str, /, *_arguments: Any, **_options: Any) -> NoReturn:
    raise NotImplementedError(
        f"{what} is out of scope: anyrnn.dml has only the recurrent operators gru, lstm and rnn"
    )


def _whole_numbers(name: str, given: Iterable[int], least: int) -> list[int]:
    try:
        numbers = [operator.index(number) for number in given]
    except TypeError:
        raise TypeError(f"{name} is {given!r}, expected a list of integers") from None
    if not numbers or not all(least <= number < 2**32 for number in numbers):
        raise ValueError(f"{name} is {numbers}, expected numbers from {least} to 2^32 - 1")
    return numbers


def _packed_strides(sizes: list[int], policy: TensorPolicy) -> list[int]:
    innermost_first = list(reversed(range(len(sizes))))
    if policy is TensorPolicy.interleaved_channel:
        innermost_first.sort(key=lambda axis: axis != 1)
    strides, stride = [0] * len(sizes), 1
    for axis in innermost_first:
        strides[axis], stride = stride, stride * sizes[axis]
    return strides


class TensorDesc:
    """Has PyDirectML's four forms:

    TensorDesc(data_type, [flags,] sizes, tensor_policy=TensorPolicy.default)
    TensorDesc(data_type, sizes, strides)
    TensorDesc(data_type, flags, sizes, strides, total_tensor_size_in_bytes,
               guaranteed_base_offset_alignment)
    """

    def __init__(self, data_type: TensorDataType, *arguments: Any, **named: Any) -> None:
        if arguments and isinstance(arguments[-1], TensorPolicy):
            named["tensor_policy"], arguments = arguments[-1], arguments[:-1]
        if arguments and isinstance(arguments[0], int):
            named["flags"], arguments = arguments[0], arguments[1:]
        self._describe(data_type, *arguments, **named)

    def _describe(
        self,
        data_type: TensorDataType,
        sizes: Iterable[int],
        strides: Iterable[int] | None = None,
        total_tensor_size_in_bytes: int | None = None,
        guaranteed_base_offset_alignment: int = 0,
        *,
        flags: TensorFlags = TensorFlags.NONE,
        tensor_policy: TensorPolicy = TensorPolicy.default,
    ) -> None:
        data_type = member_of(TensorDataType, "data_type", data_type)
        if data_type is TensorDataType.UNKNOWN:
            raise ValueError("data_type is UNKNOWN, expected a type such as FLOAT32")
        policy = member_of(TensorPolicy, "tensor_policy", tensor_policy)
        sizes = _whole_numbers("sizes", sizes, 1)
        is_packed = strides is None and policy is TensorPolicy.default
        if strides is None:
            strides = _packed_strides(sizes, policy)
        else:
            strides = _whole_numbers("strides", strides, 0)
        if len(strides) != len(sizes):
            raise ValueError(f"strides is {strides}, expected one for each of the sizes {sizes}")

        self._dtype = np.dtype(data_type.name.lower())
        self._sizes, self._strides = tuple(sizes), tuple(strides)
        self._span = 1 + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
        needed = self._span * self._dtype.itemsize
        total = total_tensor_size_in_bytes
        if total is not None and total < needed:
            raise ValueError(f"total_tensor_size_in_bytes is {total}, expected at least {needed}")
        self._fields = {
            "data_type": data_type,
            "flags": member_of(TensorFlags, "flags", flags),
            "sizes": sizes,
            "strides": None if is_packed else strides,
            "total_tensor_size_in_bytes": total or (needed + 3) // 4 * 4,
            "guaranteed_base_offset_alignment": guaranteed_base_offset_alignment,
        }

    @staticmethod
    def _read_only(name: str) -> Any:
        def read(self: "TensorDesc") -> Any:
            value = self._fields[name]
            return value.copy() if isinstance(value, list) else value

        return property(read)

    data_type = _read_only("data_type")
    flags = _read_only("flags")
    sizes = _read_only("sizes")
    strides = _read_only("strides")
    total_tensor_size_in_bytes = _read_only("total_tensor_size_in_bytes")
    guaranteed_base_offset_alignment = _read_only("guaranteed_base_offset_alignment")

    def __repr__(self) -> str:
        return (
            f"dml.TensorDesc of type {self.data_type.name} and shape {self.sizes} "
            f"with flags {self.flags.name}"
        )

    def _check_count(self, name: str, count: int) -> None:
        most = self.total_tensor_size_in_bytes // self._dtype.itemsize
        if not self._span <= count <= most:
            wanted = self._span if self._span == most else f"{self._span} to {most}"
            raise ValueError(
                f"{name} has {count} elements, expected {wanted} for sizes {self.sizes}"
            )

    def _view(self, flat: Array) -> Array:
        strides = [stride * self._dtype.itemsize for stride in self._strides]
        return np.ndarray(self._sizes, self._dtype, flat, strides=strides)


class Expression:
    """An input of a graph, or an output of one of its operators."""

    def __init__(self, builder: Any, desc: TensorDesc) -> None:
        self._builder = builder
        self._desc = desc

    def get_output_desc(self) -> TensorDesc:
        return self._desc

    def _arithmetic(self, *_others: Any) -> NoReturn:
        out_of_scope("Arithmetic on expressions")

    __add__ = __sub__ = __mul__ = __truediv__ = __mod__ = __neg__ = _arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _arithmetic


def _as_integers(given: Array, dtype: np.dtype[Any]) -> Array:
    # PyDirectML binds only float32, so its scripts pass lengths as lengths.view(np.float32).
    is_disguised = given.dtype == np.float32 and dtype == np.uint32
    if is_disguised and (given.view(dtype) < 2**23).all():  # as floats, these would be denormal
        return given.view(dtype).copy()
    with np.errstate(invalid="ignore"):
        converted = given.astype(dtype)
    if (wrong := np.flatnonzero(converted != given)).size:
        raise ValueError(f"data[{wrong[0]}] is {given[wrong[0]]}, expected a {dtype} number")
    return converted


class Binding:
    """A copy of `data`, in the expression's type. Its elements count, but not its shape."""

    def __init__(self, expr: Expression, data: ArrayLike) -> None:
        if not isinstance(expr, Expression):
            raise TypeError(f"expr is {expr!r}, expected a dml.Expression")
        desc = expr.get_output_desc()
        given = np.ravel(data)
        if given.dtype.kind not in "biuf":
            raise TypeError(f"data has dtype {given.dtype}, expected real numbers")
        desc._check_count("data", given.size)
        is_float = desc._dtype.kind == "f"
        self._flat = given.astype(desc._dtype) if is_float else _as_integers(given, desc._dtype)
