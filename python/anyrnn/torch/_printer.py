"""Prints a traced cell as Tile text, which runs without PyTorch."""

import math
import re
from typing import NamedTuple

import torch
from torch import Tensor

from ._cell import Signature, Trace, trace_cell
from ._columns import Node
from ._outside import replay
from ._recurrent import Recurrent

# The graph's functions that Tile spells otherwise.
_FORMS = {
    "negate": "-{}",
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "power": "pow({}, {})",
    "minimum": "min({}, {})",
    "maximum": "max({}, {})",
    "select": "{} != 0.0 ? {} : {}",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}


class Printed(NamedTuple):
    text: str
    dtype: torch.dtype
    input_size: int
    hidden_size: int
    parameters: dict[str, Tensor]  # in the order of the heading, by their names in a file


def _literal(number: float) -> str:
    if math.isnan(number):
        return "(0.0 / 0.0)"
    digits = "1.0 / 0.0" if math.isinf(number) else repr(abs(number))
    return (
        f"(-{digits})"
        if math.copysign(1, number) < 0
        else f"({digits})"
        if " " in digits
        else digits
    )


class _Printer:
    """X holds the inputs side by side, S0 and so on are the states, and P0 and so on parameters."""

    def __init__(self, signature: Signature) -> None:
        self.input_widths = [math.prod(shape) for shape, _ in signature.x]
        self.parameters: dict[tuple[int, tuple[int, ...]], str] = {}  # by number and shape in Tile
        self.statements: list[str] = []
        self.names: dict[int, str] = {}  # by node
        self.spread: dict[str, str] = {}  # what in_rows has made of each
        self.is_double = signature.state[0][1] == torch.float64

    def assign(self, expression: str) -> str:
        self.statements.append(f"V{len(self.statements)} = {expression};")
        return f"V{len(self.statements) - 1}"

    def parameter(self, number: int, shape: tuple[int, ...]) -> str:
        return self.parameters.setdefault((number, shape), f"P{len(self.parameters)}")

    def in_rows(self, name: str) -> str:
        """Gives a number or a vector the rows and the type of X, and nothing else of it."""
        if name[0] in "VXS":
            return name
        if name not in self.spread:
            column = self.assign("slice(X, 0, 1)")
            self.spread[name] = self.assign(f"{column} < {column} ? {column} : {name}")
        return self.spread[name]

    def map(self, function: str, operands: list[str]) -> str:
        """Tile's comparisons give bool, and a choice between its literals gives float32."""
        if not any(name[0] in "VXS" for name in operands):
            operands[0] = self.in_rows(operands[0])
        if function in _COMPARISONS:
            one = self.in_rows("1.0") if self.is_double else "1.0"
            return self.assign(f"{f' {_COMPARISONS[function]} '.join(operands)} ? {one} : 0.0")
        if function == "select" and self.is_double:
            operands[1] = self.in_rows(operands[1])
        return self.assign(_FORMS.get(function, f"{function}({{}})").format(*operands))

    def repeat(self, column: str, width: int) -> str:
        """By doubling, so that the text stays short."""
        parts, reach = [], 1
        while reach <= width:
            column = self.assign(f"concat({column}, {column})") if reach > 1 else column
            parts += [column] if width & reach else []
            reach *= 2
        return self.join(parts)

    def join(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else self.assign(f"concat({', '.join(parts)})")

    def value(self, node: Node, trace: Trace) -> str:
        operands = [self.names[number] for number in node.operands]
        match node.kind:
            case "x" if len(self.input_widths) == 1:
                return "X"
            case "x":
                return self.assign(
                    f"slice(X, {sum(self.input_widths[: node.detail])}, {node.width})"
                )
            case "state":
                return f"S{node.detail}"
            case "vector":
                return self.parameter(node.detail, (node.width,))
            case "number":
                return _literal(node.detail)
            case "map":
                return self.map(node.detail, operands)
        rows = [self.in_rows(name) for name in operands]
        match node.kind:
            case "slice":
                return self.assign(f"slice({rows[0]}, {node.detail}, {node.width})")
            case "concat":
                return self.join(rows)
            case "repeat":
                return self.repeat(rows[0], node.width)
            case "reduce":
                return self.assign(f"row_{node.detail}({rows[0]})")
        number, is_transposed = node.detail
        matrix = self.parameter(number, trace.parameter_shapes[number])
        return self.assign(f"{'linear' if is_transposed else 'matmul'}({rows[0]}, {matrix})")


def _needed_nodes(trace: Trace) -> list[int]:
    needed = {*trace.y_nodes, *trace.state_nodes}
    for number in reversed(range(len(trace.nodes))):
        if number in needed:
            needed.update(trace.nodes[number].operands)
    return sorted(needed)


def _name_parameters(
    layer: Recurrent, trace: Trace, printer: _Printer, dtype: torch.dtype
) -> dict[str, Tensor]:
    """A parameter that is in the state_dict as it stands keeps its name there."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        tensors = replay(layer.cell, trace.entries, trace.slots)
    entries, state = dict(trace.entries), layer.state_dict()
    named: dict[str, Tensor] = {}
    for (number, shape), own_name in printer.parameters.items():
        tensor = tensors[number]
        name = ".".join(["cell", *(entries[trace.slots[number].entry].path or [])])
        is_as_is = tensor.shape == shape and tensor.dtype == dtype
        if not (is_as_is and name in state and name not in named and "\n" not in name):
            name = f"{own_name}_l0"
        named[name] = tensor.to(dtype).reshape(shape)
    return named


def print_cell(name: str, layer: Recurrent) -> Printed:
    """For the widths of the layer's latest trace, and the cell's settings as they are now."""
    name = name or "the layer"
    if not layer._traces:
        raise RuntimeError(f"{name} has not been traced, expected a call first to show its widths")
    signatures = {signature for signature, _ in layer._traces}
    if len({tuple(shape for shape, _ in each.x + each.state) for each in signatures}) > 1:
        raise RuntimeError(f"{name} has been called with several widths: retrace, and call it once")
    signature = list(layer._traces)[-1][0]
    trace = trace_cell(layer.cell, signature)
    needed = _needed_nodes(trace)
    if any(trace.nodes[number].kind == "random" for number in needed):
        raise NotImplementedError(
            f"{name} draws random numbers, which a saved cell can't: for dropout, call eval() first"
        )
    if not trace.y_nodes:
        raise NotImplementedError(f"{name} gives no y, expected an output")

    printer = _Printer(signature)
    for number in needed:
        printer.names[number] = printer.value(trace.nodes[number], trace)
    y = printer.join([printer.in_rows(printer.names[number]) for number in trace.y_nodes])
    results = {"Y": y} | {
        f"S{i}'": printer.in_rows(printer.names[number])
        for i, number in enumerate(trace.state_nodes)
    }
    widths = [math.prod(shape) for shape, _ in signature.state]
    inputs = [f"X[N, {sum(printer.input_widths)}]"]
    inputs += [f"S{i}[N, {width}]" for i, width in enumerate(widths)]
    inputs += [f"{own}{list(shape)}" for (_, shape), own in printer.parameters.items()]
    title = re.sub(r"[^a-z0-9]", "", type(layer.cell).__name__.lower())[:80]
    lines = [
        f"function traced_{title}({', '.join(inputs)}) -> ({', '.join(results)}) {{",
        *(f"    {statement}" for statement in printer.statements),
        *(f"    {result} = {value};" for result, value in results.items()),
        "}\n",
    ]
    dtype = signature.state[0][1]
    parameters = _name_parameters(layer, trace, printer, dtype)
    return Printed("\n".join(lines), dtype, sum(printer.input_widths), widths[0], parameters)
