"""Tensors of a traced cell, as arrangements of the columns of graph values.

The graph knows only rows of columns, one row for each member of the batch. So every element of a
traced tensor has a *code* that says which batch row it belongs to and which column of which value
it holds. Views, permutations and joins just move codes about, by PyTorch's own rules. Slices and
concatenations are written down only when arithmetic needs the columns in some order. Codes are on
the CPU, wherever the tensors are.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Untraceable(Exception):
    """The cell does something that a scan can't. The text follows the operation's name."""


class Node(NamedTuple):
    """A value of the cell's graph. `operands` are earlier nodes' numbers."""

    kind: str  # x, state, vector, number, random, slice, concat, repeat, map, reduce, product
    width: int
    operands: tuple[int, ...] = ()
    detail: Any = None


class Columns:
    """The nodes so far. A code is column * (batch + 1) + row + 1; row -1 fits every row."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.nodes: list[Node] = []
        self._starts = [0]  # each node's first column, among those of all nodes

    def add(self, kind: str, width: int, operands: Sequence[int] = (), detail: Any = None) -> int:
        self.nodes.append(Node(kind, width, tuple(operands), detail))
        self._starts.append(self._starts[-1] + width)
        return len(self.nodes) - 1

    def codes_of(self, node: int) -> Tensor:
        """[width], fitting every row."""
        columns = torch.arange(self._starts[node], self._starts[node + 1], device="cpu")
        return columns * (self.batch + 1)

    def rows_of(self, codes: Tensor) -> Tensor:
        """From 1; 0 fits every row."""
        return codes % (self.batch + 1)

    def rows_along_batch(self, shape: Sequence[int]) -> Tensor:
        """Rows for a new tensor, by the axis that has the batch in it."""
        axis = next(i for i, size in enumerate(shape) if size % self.batch == 0)
        rows = torch.arange(1, self.batch + 1, device="cpu")
        rows = rows.repeat_interleave(shape[axis] // self.batch)
        return rows.view(-1, *[1] * (len(shape) - axis - 1)).expand(*shape)

    def places(self, rows: Tensor) -> Tensor:
        """[batch, n]: where each row's elements are among all of `rows`. [1, n] if they fit any."""
        flat = rows.flatten()
        if not flat.numel():
            raise Untraceable("works on an empty tensor")
        if not flat.any():
            return torch.arange(len(flat), device="cpu")[None]
        counts = torch.bincount(flat, minlength=self.batch + 1)
        if counts[0] or (counts[1:] != counts[1]).any():
            raise Untraceable("treats the rows of the batch differently")
        return flat.argsort(stable=True).view(self.batch, -1)

    def _runs(self, columns: list[int]) -> list[tuple[int, int, int, int]]:
        """Each is (node, first column, count, step): step 1 for a slice, 0 for a repeat."""
        runs: list[tuple[int, int, int, int]] = []
        for column in columns:
            node = bisect_right(self._starts, column) - 1
            column -= self._starts[node]
            if runs and runs[-1][0] == node:
                _, first, count, step = runs[-1]
                step = column - first if count == 1 else step
                if step in (0, 1) and column == first + count * step:
                    runs[-1] = (node, first, count + 1, step)
                    continue
            runs.append((node, column, 1, 1))
        return runs

    def gather(self, codes: Tensor, may_be_narrow: bool = False) -> int:
        """The node that has `codes` [rows, n] as its columns.

        With `may_be_narrow`, one column stands for n copies of itself.
        """
        columns = codes // (self.batch + 1)
        if (columns != columns[0]).any():
            raise Untraceable("treats the rows of the batch differently")
        runs = self._runs(columns[0].tolist())
        parts = []
        for node, first, count, step in runs:
            taken = count if step else 1
            if taken < self.nodes[node].width:
                node = self.add("slice", taken, [node], first)
            if not step and not (may_be_narrow and len(runs) == 1):
                node = self.add("repeat", count, [node])
            parts.append(node)
        return parts[0] if len(parts) == 1 else self.add("concat", codes.shape[1], parts)

    def fill(self, rows: Tensor, places: Tensor, node: int) -> Tensor:
        """Codes shaped like `rows`, with the node's columns at each row's `places`."""
        codes = rows.new_empty(rows.numel())
        codes[places] = self.codes_of(node).expand_as(places)
        return codes.view(rows.shape) + rows

    def map(self, function: str, operands: Sequence[Tensor]) -> Tensor:
        operands = torch.broadcast_tensors(*operands)
        each_rows = torch.stack([self.rows_of(codes) for codes in operands])
        rows = each_rows.amax(0)
        if ((each_rows != rows) & (each_rows != 0)).any():
            raise Untraceable("mixes the rows of the batch")
        places = self.places(rows)
        nodes = [self.gather(codes.flatten()[places], may_be_narrow=True) for codes in operands]
        width = max(self.nodes[node].width for node in nodes)
        return self.fill(rows, places, self.add("map", width, nodes, function))

    def along_last_axis(self, codes: Tensor, transform: Callable[[int], int]) -> Tensor:
        """Replaces each vector along the last axis by the node that `transform` makes of it."""
        vectors = codes.reshape(-1, codes.shape[-1])
        rows = self.rows_of(vectors)
        if (rows != rows[:, :1]).any():
            raise Untraceable("mixes the rows of the batch")
        places = self.places(rows[:, 0])
        results = [self.codes_of(transform(self.gather(vectors[group]))) for group in places.T]
        made = codes.new_empty(len(vectors), len(results[0]))
        made[places] = torch.stack(results)
        return (made + rows[:, :1]).view(*codes.shape[:-1], -1)


class Symbol:
    """A traced tensor's codes with arithmetic on them, so that rules read like formulas."""

    def __init__(self, columns: Columns, codes: Tensor) -> None:
        self.columns, self.codes = columns, codes

    def like(self, codes: Tensor) -> "Symbol":
        return Symbol(self.columns, codes)

    def __add__(self, other: "Operand") -> "Symbol":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Symbol":
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> "Symbol":
        return apply("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Symbol":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Symbol":
        return apply("divide", self, other)

    def __rtruediv__(self, other: float) -> "Symbol":
        return apply("divide", other, self)

    def __neg__(self) -> "Symbol":
        return apply("negate", self)

    def __lt__(self, other: "Operand") -> "Symbol":
        return apply("less", self, other)

    def __le__(self, other: "Operand") -> "Symbol":
        return apply("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Symbol":
        return apply("less", other, self)

    def __ge__(self, other: "Operand") -> "Symbol":
        return apply("less_equal", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def _like_self(self, kind: str, detail: Any, is_wide: bool) -> "Symbol":
        rows = self.columns.rows_of(self.codes)
        places = self.columns.places(rows)
        node = self.columns.add(kind, places.shape[1] if is_wide else 1, (), detail)
        return self.like(self.columns.fill(rows, places, node))

    def full(self, number: float) -> "Symbol":
        return self._like_self("number", float(number), False)

    def uniform(self) -> "Symbol":
        """Random numbers from [0, 1) in this shape."""
        return self._like_self("random", None, True)

    def reduce(self, reduction: str, axes: Sequence[int]) -> "Symbol":
        """`reduction` is sum or max. The axes stay, with size 1."""
        shape = self.codes.shape
        reduced = sorted(axis % len(shape) for axis in axes)
        last = self.codes.movedim(reduced, list(range(-len(reduced), 0))).flatten(-len(reduced))
        if last.shape[-1] > 1:
            add = self.columns.add
            last = self.columns.along_last_axis(last, lambda x: add("reduce", 1, [x], reduction))
        return self.like(last.reshape([1 if i in reduced else n for i, n in enumerate(shape)]))


Operand = Symbol | float


def apply(function: str, *operands: Operand) -> Symbol:
    """One of the graph's elementwise functions. At least one operand is a symbol."""
    columns = next(each.columns for each in operands if isinstance(each, Symbol))
    codes = [
        each.codes
        if isinstance(each, Symbol)
        else columns.codes_of(columns.add("number", 1, (), float(each)))[0]
        for each in operands
    ]
    return Symbol(columns, columns.map(function, codes))
