"""What a cell computes from its parameters and buffers alone, such as a normalised weight.

That is the same at every step, so it is recorded here and left to PyTorch, once for each call.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ._columns import Untraceable


class Slot(NamedTuple):
    """Stands for the result of an earlier entry, or for one member of that."""

    entry: int
    member: int | None = None


class Entry(NamedTuple):
    """An attribute of the cell by its path, a tensor from elsewhere, or an operation."""

    path: tuple[str, ...] | None = None
    tensor: Tensor | None = None
    operation: tuple[str, ...] = ()  # its path from torch.ops, which torch.compile can follow
    arguments: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()


def attributes(cell: nn.Module) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    """The parameters, buffers and other tensors of the cell and its submodules."""
    for prefix, module in cell.named_modules():
        for members in (module._parameters, module._buffers, vars(module)):
            for name, value in members.items():
                if isinstance(value, Tensor):
                    yield (*filter(None, prefix.split(".")), name), value


def storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Outside:
    def __init__(self, cell: nn.Module) -> None:
        self.entries: list[Entry] = []
        self._slots: dict[int, tuple[Tensor, Slot]] = {}  # by id; the tensor keeps that in use
        self._settled: set[int] = set()  # storages that must not change any more
        for path, tensor in attributes(cell):
            if id(tensor) not in self._slots:
                self._add(Entry(path=path), tensor)
                self.settle(tensor)

    def _add(self, entry: Entry, result: Any) -> None:
        members = [(None, result)] if isinstance(result, Tensor) else enumerate(result)
        for member, tensor in members:
            self._slots[id(tensor)] = (tensor, Slot(len(self.entries), member))
        self.entries.append(entry)

    def settle(self, tensor: Tensor) -> None:
        self._settled.add(storage_of(tensor))

    def slot_of(self, tensor: Tensor) -> Slot:
        if id(tensor) not in self._slots:
            if tensor.grad_fn is not None:
                raise Untraceable("uses a computed tensor that is not an attribute of the cell")
            self._add(Entry(tensor=tensor), tensor)
            self.settle(tensor)
        return self._slots[id(tensor)][1]

    def record(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise Untraceable("draws random numbers that are shared by the whole batch")
        if operation._schema.is_mutable and (
            not isinstance(arguments[0], Tensor)
            or "out" in options
            or arguments[0]._is_view()
            or storage_of(arguments[0]) in self._settled
        ):
            raise Untraceable("changes a tensor that is not the step's own")
        slots, named = pytree.tree_map_only(Tensor, self.slot_of, (tuple(arguments), options))
        result = operation(*arguments, **options)
        if operation.is_view:  # a later change would have to reach the view too
            self.settle(arguments[0])
        if not all(isinstance(each, Tensor) for each in pytree.tree_leaves(result)):
            raise Untraceable(
                "reads a tensor's value into Python, where it would be fixed for good"
            )
        self._add(
            Entry(None, None, tuple(str(operation).split(".")), slots, tuple(named.items())), result
        )
        for each in [] if torch.is_grad_enabled() else pytree.tree_leaves(result):
            self._add(Entry(None, None, ("aten", "detach", "default"), (self.slot_of(each),)), each)
        return result

    def is_fixed(self, slot: Slot) -> bool:
        """Whether it is made from literals alone."""
        entry = self.entries[slot.entry]
        if entry.operation[1:2] == ("lift_fresh",):
            return True
        return bool(entry.operation) and all(map(self.is_fixed, _slots_in(entry)))

    def without_transposes(self, slot: Slot) -> tuple[Slot, bool]:
        """The matrix that this one is a view of, and whether it is that one transposed."""
        entry = self.entries[slot.entry]
        name = entry.operation[1] if entry.operation else ""
        swaps = (
            name == "t"
            or (name == "permute" and entry.arguments[1][0] % 2 == 1)
            or (name == "transpose" and sum(entry.arguments[1:]) % 2 == 1)
        )
        if not swaps:
            return slot, False
        source, is_transposed = self.without_transposes(entry.arguments[0])
        return source, not is_transposed

    def needed_for(self, slots: Sequence[Slot]) -> tuple[tuple[int, Entry], ...]:
        needed = {slot.entry for slot in slots}
        for number in reversed(range(len(self.entries))):
            if number in needed:
                needed.update(slot.entry for slot in _slots_in(self.entries[number]))
        return tuple((number, self.entries[number]) for number in sorted(needed))


def _slots_in(entry: Entry) -> list[Slot]:
    leaves = pytree.tree_leaves((entry.arguments, entry.options), lambda x: isinstance(x, Slot))
    return [leaf for leaf in leaves if isinstance(leaf, Slot)]


def _filled(value: Any, results: dict[int, Any]) -> Any:
    if isinstance(value, Slot):
        return results[value.entry] if value.member is None else results[value.entry][value.member]
    return [_filled(each, results) for each in value] if isinstance(value, list | tuple) else value


def _follow(start: Any, path: Sequence[str]) -> Any:
    for name in path:
        start = getattr(start, name)
    return start


def replay(
    cell: nn.Module, entries: Sequence[tuple[int, Entry]], slots: Sequence[Slot]
) -> list[Tensor]:
    results: dict[int, Any] = {}
    for number, entry in entries:
        if entry.path is not None:
            results[number] = _follow(cell, entry.path)
        elif entry.tensor is not None:
            results[number] = entry.tensor
        else:
            options = {name: _filled(value, results) for name, value in entry.options}
            results[number] = _follow(torch.ops, entry.operation)(
                *_filled(entry.arguments, results), **options
            )
    return [_filled(slot, results) for slot in slots]
