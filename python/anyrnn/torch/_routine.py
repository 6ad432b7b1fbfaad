"""A function from tensors to tensors, given as a graph, and compiled when it is first needed."""

import ctypes
import weakref
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from .._graph import Graph, Shape, Value, shape_of
from .._library import Handle, Run, Tape, c, check
from ._cuda import CudaTape, launch, retire
from ._devices import CPU, Target

Tensors = Sequence[Tensor | None]
_EMPTY_RUN = bytes(Run())


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: torch.dtype
    shape: Shape
    value: Value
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

    def variable(self, name: str, shape: Shape) -> Value:
        """A tensor that can be frozen."""
        value = self.graph.variable(name, shape)
        if not self.is_frozen:
            device, dtype, _ = self.target
            self.arguments.append(Argument(name, dtype, shape, value, device, True, device == CPU))
        return value

    def add_gradients(self, outputs: Sequence[Value], sources: Sequence[int]) -> list[Value]:
        """Takes each output's gradient as a further argument, and gives those of `sources`."""
        wrt = [self.arguments[index].value for index in sources]
        weights = [self.input("a gradient", shape_of(output)) for output in outputs]
        return self.graph.differentiate(outputs, weights, wrt)


def resolve(shape: Shape, dimensions: Sequence[int]) -> Shape:
    return tuple([size if size > 0 else dimensions[-1 - size] for size in shape])


class Routine:
    """`build` declares the arguments on a draft, and returns the outputs.

    With `frozen`, those CPU tensors stand for the variables, which are then no arguments.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        build: Callable[[Draft], list[Value]],
        frozen: Sequence[Tensor] | None = None,
    ) -> None:
        self.name, self.target, self._build, self._frozen = name, target, build, frozen
        self.device, self.dtype, _ = target
        self._is_cuda = self.device.type == "cuda"
        draft, outputs = self._draft()
        self.output_shapes = [shape_of(output) for output in outputs]
        self.arguments = draft.arguments
        self.sources = [i for i, each in enumerate(self.arguments) if each.dtype.is_floating_point]
        self._inputs = [i for i, each in enumerate(self.arguments) if not each.is_variable]
        self._variables = [i for i, each in enumerate(self.arguments) if each.is_variable]
        self._programs: dict[tuple[Handle, bool], Handle] = {}
        self._recent: tuple[Sequence[int] | None, list[Shape], list[Shape]] = (None, [], [])
        if self._is_cuda:
            weakref.finalize(self, retire, self._programs).atexit = False

    def _draft(self) -> tuple[Draft, list[Value]]:
        draft = Draft(Graph(dtype_name(self.dtype)), self.target, bool(self._frozen))
        return draft, self._build(draft)

    @cached_property
    def derivative(self) -> "Routine":
        """From the arguments and the outputs' gradients to the sources' gradients.

        It starts again from the arguments, so that it can be differentiated in its turn.
        """

        def build(draft: Draft) -> list[Value]:
            return draft.add_gradients(self._build(draft), self.sources)

        return Routine(f"derivative of {self.name}", self.target, build, self._frozen)

    def program(self, has_tape: bool) -> Handle:
        key = (self.target.library_device(), has_tape)
        if key not in self._programs:
            draft, outputs = self._draft()
            gradients = draft.add_gradients(outputs, self.sources) if has_tape else []
            frozen = [tensor.data_ptr() for tensor in self._frozen or ()]
            program = draft.graph.compile(key[0], self.name, outputs, gradients, frozen)
            self._programs[key] = program
        return self._programs[key]

    def new_tape(self) -> Tape:
        return CudaTape() if self._is_cuda else Tape()

    def _shapes(self, dimensions: Sequence[int]) -> tuple[list[Shape], list[Shape]]:
        recent = self._recent
        if recent[0] != dimensions:
            arguments = [resolve(each.shape, dimensions) for each in self.arguments]
            outputs = [resolve(shape, dimensions) for shape in self.output_shapes]
            recent = self._recent = (dimensions, arguments, outputs)
        return recent[1:]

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
        dimensions: Sequence[int],
        addresses: tuple[list[int], list[int], list[int]],
        tape: Tape | None,
    ) -> None:
        arguments, gradients, results = addresses
        inputs = [arguments[i] for i in self._inputs] + gradients
        variables = [arguments[i] for i in self._variables]
        # One array holds the four lists, since making each for ctypes takes microseconds.
        table = array("q", [*inputs, *variables, *results, *dimensions])
        start = table.buffer_info()[0]
        run = Run.from_buffer_copy(_EMPTY_RUN)  # several times quicker than its constructor
        run.inputs = start
        run.variables = start + 8 * len(inputs) if variables else None
        run.outputs = start + 8 * (len(inputs) + len(variables))
        run.dimensions = start + 8 * (len(table) - len(dimensions))
        run.tape = tape and tape.address
        if self._is_cuda:
            launch(function, program, run, self.device, tape)
        else:
            check(function, program, ctypes.byref(run))

    def run(
        self, program: Handle, dimensions: Sequence[int], tensors: Tensors, tape: Tape | None
    ) -> list[Tensor]:
        argument_shapes, output_shapes = self._shapes(dimensions)
        copies: list[Tensor] = []
        arguments = self._addresses(tensors, argument_shapes, copies)
        outputs = [
            torch.empty(size=shape, dtype=self.dtype, device=self.device) for shape in output_shapes
        ]
        addresses = (arguments, [0] * len(outputs) if tape else [], [y.data_ptr() for y in outputs])
        self._call(c.anyrnn_program_run, program, dimensions, addresses, tape)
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
        shapes = self._shapes(dimensions)[0]
        copies: list[Tensor] = []
        arguments = self._addresses(tensors, shapes, copies)
        given = [None if each is None else each.to(self.dtype) for each in gradients]
        results = [
            torch.empty(shape, dtype=self.dtype, device=self.device) if is_wanted else None
            for shape, is_wanted in zip(shapes, wanted, strict=True)
        ]
        weights, listed = (
            [0 if each is None else _address(each, copies) for each in group]
            for group in (given, [results[i] for i in self.sources])
        )
        self._call(c.anyrnn_program_resume, program, dimensions, (arguments, weights, listed), tape)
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
