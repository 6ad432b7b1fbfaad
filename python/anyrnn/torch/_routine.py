"""A function from tensors to tensors, given as a graph, and compiled when it is first needed."""

import ctypes
import weakref
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from .._graph import Graph, Shape, Value, shape_of
from .._library import Handle, Run, Tape, c, check
from ._cuda import CudaTape, launch, retire
from ._devices import CPU, Target

Tensors = Sequence[Tensor | None]
# A tensor is one value, or a value for each index of its first axis. The library then reads and
# writes those where they lie, with no kernels to cut and join them.
Parts = Value | list[Value]
_EMPTY_RUN = bytes(Run())


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _flatten(tensors: Sequence[Parts]) -> list[Value]:
    return [value for each in tensors for value in (each if isinstance(each, list) else [each])]


def _whole_shape(parts: Parts) -> Shape:
    return (len(parts), *shape_of(parts[0])) if isinstance(parts, list) else shape_of(parts)


def _grouped(values: Sequence[Value], like: Sequence[Parts]) -> list[Parts]:
    rest = iter(values)
    return [[next(rest) for _ in each] if isinstance(each, list) else next(rest) for each in like]


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: torch.dtype
    shape: Shape
    value: Parts
    device: torch.device
    is_variable: bool = False
    may_be_on_host: bool = False

    def check(self, tensor: Tensor, shape: Shape) -> None:
        """The library takes bare addresses, so what it can't see is checked here."""
        is_in_place = (self.may_be_on_host and tensor.is_cpu) or tensor.device == self.device
        if tensor.shape != shape or tensor.dtype is not self.dtype or not is_in_place:
            raise RuntimeError(
                f"{self.name} is {tensor.dtype} {list(tensor.shape)} on {tensor.device}, "
                f"expected {self.dtype} {list(shape)} on {self.device}"
            )


@dataclass
class Draft:
    """A routine's graph while it is built. Each tensor that it takes is an argument, in order."""

    graph: Graph
    target: Target
    is_frozen: bool
    arguments: list[Argument] = field(default_factory=list)

    def input(
        self,
        name: str,
        shape: Shape,
        dtype: torch.dtype | None = None,
        may_be_on_host: bool = False,
    ) -> Value:
        """A tensor that may be None, for zeros."""
        device, dtype = self.target.device, dtype or self.target.dtype
        value = self.graph.input(name, dtype_name(dtype), shape)
        may_be_on_host |= device == CPU
        self.arguments.append(Argument(name, dtype, shape, value, device, False, may_be_on_host))
        return value

    def stacked_input(self, name: str, shape: Shape) -> list[Value]:
        """Likewise, in parts."""
        device, dtype, _ = self.target
        parts = [self.graph.input(name, dtype_name(dtype), shape[1:]) for _ in range(shape[0])]
        self.arguments.append(Argument(name, dtype, shape, parts, device, False, device == CPU))
        return parts

    def variable(self, name: str, shape: Shape) -> Value:
        """A tensor that can be frozen."""
        value = self.graph.variable(name, shape)
        if not self.is_frozen:
            device, dtype, _ = self.target
            self.arguments.append(Argument(name, dtype, shape, value, device, True, device == CPU))
        return value

    def add_gradients(self, outputs: Sequence[Parts], sources: Sequence[int]) -> list[Parts]:
        """Takes each output's gradient as a further argument, and gives those of `sources`."""
        wrt = [self.arguments[index].value for index in sources]
        weights = [
            (self.stacked_input if isinstance(each, list) else self.input)(
                "a gradient", _whole_shape(each)
            )
            for each in outputs
        ]
        return _grouped(self.graph.differentiate(*map(_flatten, (outputs, weights, wrt))), wrt)


def resolve(shape: Shape, dimensions: Sequence[int]) -> Shape:
    return tuple([size if size > 0 else dimensions[-1 - size] for size in shape])


Places = list[tuple[int, int]]  # for each of a run's arrays: its tensor's number, and bytes into it


class _Sizing(NamedTuple):
    """What follows from the dimensions."""

    dimensions: Sequence[int]
    argument_shapes: list[Shape]
    output_shapes: list[Shape]
    inputs: Places
    outputs: Places
    gradients: Places


def _locate(places: Places, addresses: list[int]) -> list[int]:
    return [addresses[index] and addresses[index] + offset for index, offset in places]


class Routine:
    """`build` declares the arguments on a draft, and returns the outputs.

    With `frozen`, those CPU tensors stand for the variables, which are then no arguments.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        build: Callable[[Draft], Sequence[Parts]],
        frozen: Sequence[Tensor] | None = None,
    ) -> None:
        self.name, self.target, self._build, self._frozen = name, target, build, frozen
        self.device, self.dtype, _ = target
        self._is_cuda = self.device.type == "cuda"
        draft, outputs = self._draft()
        self.output_shapes = [_whole_shape(output) for output in outputs]
        self._output_parts = outputs
        self.arguments = draft.arguments
        self.sources = [i for i, each in enumerate(self.arguments) if each.dtype.is_floating_point]
        self._inputs = [i for i, each in enumerate(self.arguments) if not each.is_variable]
        self._variables = [i for i, each in enumerate(self.arguments) if each.is_variable]
        self._programs: dict[tuple[Handle, bool], Handle] = {}
        self._recent: _Sizing | None = None
        if self._is_cuda:
            weakref.finalize(self, retire, self._programs).atexit = False

    def _draft(self) -> tuple[Draft, Sequence[Parts]]:
        draft = Draft(Graph(dtype_name(self.dtype)), self.target, bool(self._frozen))
        return draft, self._build(draft)

    @cached_property
    def derivative(self) -> "Routine":
        """From the arguments and the outputs' gradients to the sources' gradients.

        It starts again from the arguments, so that it can be differentiated in its turn.
        """

        def build(draft: Draft) -> list[Parts]:
            return draft.add_gradients(self._build(draft), self.sources)

        return Routine(f"derivative of {self.name}", self.target, build, self._frozen)

    def program(self, has_tape: bool) -> Handle:
        key = (self.target.library_device(), has_tape)
        if key not in self._programs:
            draft, outputs = self._draft()
            gradients = draft.add_gradients(outputs, self.sources) if has_tape else []
            frozen = [tensor.data_ptr() for tensor in self._frozen or ()]
            self._programs[key] = draft.graph.compile(
                key[0], self.name, _flatten(outputs), _flatten(gradients), frozen
            )
        return self._programs[key]

    def new_tape(self) -> Tape:
        return CudaTape() if self._is_cuda else Tape()

    def _places(
        self, numbers: Sequence[int], parts: Sequence[Parts], shapes: list[Shape]
    ) -> Places:
        return [
            (number, part * prod(shapes[number][1:]) * self.dtype.itemsize)
            for number in numbers
            for part in range(len(_flatten([parts[number]])))
        ]

    def _sizing(self, dimensions: Sequence[int]) -> _Sizing:
        recent = self._recent
        if recent is None or recent.dimensions != dimensions:
            arguments = [resolve(each.shape, dimensions) for each in self.arguments]
            outputs = [resolve(shape, dimensions) for shape in self.output_shapes]
            parts = [each.value for each in self.arguments]
            recent = self._recent = _Sizing(
                *(dimensions, arguments, outputs),
                self._places(self._inputs, parts, arguments),
                self._places(range(len(outputs)), self._output_parts, outputs),
                self._places(self.sources, parts, arguments),
            )
        return recent

    def check_variables(self, tensors: Sequence[Tensor]) -> None:
        for index, tensor in zip(self._variables, tensors, strict=True):
            self.arguments[index].check(tensor, self.arguments[index].shape)

    def _addresses(self, tensors: Tensors, shapes: list[Shape], copies: list[Tensor]) -> list[int]:
        addresses = [0] * len(tensors)
        for index, tensor in enumerate(tensors):
            if tensor is not None:
                self.arguments[index].check(tensor, shapes[index])
                addresses[index] = _address(tensor, copies)
        return addresses

    def _call(
        self,
        function: object,
        program: Handle,
        sizing: _Sizing,
        addresses: tuple[list[int], list[int], list[int]],
        tape: Tape | None,
    ) -> None:
        arguments, gradients, results = addresses
        inputs = _locate(sizing.inputs, arguments) + gradients
        variables = [arguments[i] for i in self._variables]
        # One array holds the four lists, since making each for ctypes takes microseconds.
        table = array("q", [*inputs, *variables, *results, *sizing.dimensions])
        start = table.buffer_info()[0]
        run = Run.from_buffer_copy(_EMPTY_RUN)  # several times quicker than its constructor
        run.inputs = start
        run.variables = start + 8 * len(inputs) if variables else None
        run.outputs = start + 8 * (len(inputs) + len(variables))
        run.dimensions = start + 8 * (len(table) - len(sizing.dimensions))
        run.tape = tape and tape.address
        if self._is_cuda:
            launch(function, program, run, self.device, tape)
        else:
            check(function, program, ctypes.byref(run))

    def run(
        self, program: Handle, dimensions: Sequence[int], tensors: Tensors, tape: Tape | None
    ) -> list[Tensor]:
        sizing = self._sizing(dimensions)
        copies: list[Tensor] = []
        arguments = self._addresses(tensors, sizing.argument_shapes, copies)
        dtype, device = self.dtype, self.device
        outputs = [
            torch.empty(size=shape, dtype=dtype, device=device) for shape in sizing.output_shapes
        ]
        results = _locate(sizing.outputs, [y.data_ptr() for y in outputs])
        addresses = (arguments, [0] * len(results) if tape else [], results)
        self._call(c.anyrnn_program_run, program, sizing, addresses, tape)
        return outputs

    def resume(
        self,
        program: Handle,
        dimensions: Sequence[int],
        tensors: Tensors,
        tape: Tape,
        gradients: Tensors,
        wanted: Sequence[bool],
    ) -> list[Tensor | None]:
        """The gradient of each argument that is wanted, and None for the others."""
        sizing = self._sizing(dimensions)
        copies: list[Tensor] = []
        arguments = self._addresses(tensors, sizing.argument_shapes, copies)
        dtype, device = self.dtype, self.device
        given = [
            each if each is None or each.dtype is dtype else each.to(dtype) for each in gradients
        ]
        results = [
            torch.empty(size=shape, dtype=dtype, device=device) if is_wanted else None
            for shape, is_wanted in zip(sizing.argument_shapes, wanted, strict=True)
        ]
        addresses = (
            arguments,
            _locate(sizing.outputs, [0 if g is None else _address(g, copies) for g in given]),
            _locate(sizing.gradients, [0 if r is None else r.data_ptr() for r in results]),
        )
        self._call(c.anyrnn_program_resume, program, sizing, addresses, tape)
        return results


def _address(tensor: Tensor, copies: list[Tensor]) -> int:
    """Where its values lie densely, or 0 for zeros. If that takes a copy, `copies` keeps it."""
    if not tensor.is_contiguous() or tensor.is_neg():
        tensor = tensor.resolve_neg().contiguous()
        copies.append(tensor)
    address = tensor.data_ptr() if torch._C._has_storage(tensor) else 0
    if address or not tensor.numel() or tensor._is_zerotensor():
        return address
    raise RuntimeError(
        f"a {type(tensor).__name__} has no memory of its own, expected a plain tensor: anyrnn "
        "doesn't support vmap or batched gradients"
    )
