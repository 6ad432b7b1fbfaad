"""The C graph API, for the framework adapters. Values are C pointers."""

from collections.abc import Sequence
from ctypes import addressof, byref, c_int64
from typing import Any

from ._library import TYPES, Handle, ProgramOptions, ScanOptions, c, check, pointers

Value = int
Shape = tuple[int, ...]  # a negative size is a dimension: number i is -1 - i

_UNARY = "negate abs sqrt exp expm1 log log1p tanh sigmoid relu sin cos erf floor detach atan"
_BINARY = "add subtract multiply divide power minimum maximum less less_equal equal"
FUNCTIONS = {name: number for number, name in enumerate(_UNARY.split())} | {
    name: number for number, name in enumerate(_BINARY.split(), 64)
}


def _sized(shape: Sequence[int]) -> tuple[int, Any]:
    return len(shape), (c_int64 * len(shape))(*shape)


def shape_of(value: Value) -> Shape:
    return tuple(c.anyrnn_size(value, axis) for axis in range(c.anyrnn_rank(value)))


class Graph(Handle):
    def __init__(self, dtype: str) -> None:
        super().__init__(c.anyrnn_graph_create, c.anyrnn_graph_destroy, TYPES[dtype])
        self.dtype = dtype

    def call(self, name: str, *arguments: Any) -> Value:
        """The builder call anyrnn_<name>."""
        value: Value = getattr(c, f"anyrnn_{name}")(self, *arguments)
        check(c.anyrnn_graph_status, self)
        return value

    def dimension(self, name: str) -> int:
        return self.call("dimension", name.encode())

    def input(self, name: str, dtype: str, shape: Shape) -> Value:
        return self.call("optional_input", name.encode(), TYPES[dtype], *_sized(shape))

    def variable(self, name: str, shape: Shape) -> Value:
        return self.call("variable", name.encode(), *_sized(shape))

    def full(self, number: float, shape: Shape) -> Value:
        return self.call("full", number, *_sized(shape))

    def reshape(self, value: Value, shape: Shape) -> Value:
        return self.call("reshape", value, *_sized(shape))

    def map(self, function: str, *operands: Value) -> Value:
        if function == "select":
            return self.call("select", *operands)
        return self.call(("unary", "binary")[len(operands) - 1], FUNCTIONS[function], *operands)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self.call("concat", pointers(parts), len(parts), axis)

    def scan(self, **options: Any) -> int:
        return self.call("scan_create", byref(ScanOptions(**options)))

    def differentiate(
        self, values: Sequence[Value], weights: Sequence[Value], wrt: Sequence[Value]
    ) -> list[Value]:
        gradients = pointers([None] * len(wrt))
        lists = (pointers(values), pointers(weights), len(values), pointers(wrt), gradients)
        self.call("differentiate", *lists, len(wrt))
        return list(gradients)

    def compile(
        self,
        device: Handle,
        name: str,
        outputs: Sequence[Value],
        deferred: Sequence[Value],
        frozen: Sequence[int] | None,
    ) -> Handle:
        lists = [pointers(members) for members in (outputs, deferred, frozen or ())]
        options = ProgramOptions(
            name=name.encode(),
            outputs=addressof(lists[0]),
            output_count=len(outputs),
            deferred=addressof(lists[1]),
            deferred_count=len(deferred),
            frozen=addressof(lists[2]) if frozen else None,
        )
        arguments = (device, self, byref(options))
        return Handle(c.anyrnn_program_compile, c.anyrnn_program_destroy, *arguments)
