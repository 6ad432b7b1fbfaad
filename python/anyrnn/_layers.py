"""LSTM, GRU, RNN and cells written in Tile, on NumPy arrays."""

import math
import os
from collections.abc import Collection, Mapping
from ctypes import addressof, byref
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _library
from ._cells import Cell, parse_cell
from ._function import Function
from ._library import (
    BATCH_MAJOR,
    PACKED,
    TIME_MAJOR,
    Call,
    Tape,
    c,
    check,
    device_options,
    pointers,
)
from ._options import create_layer, describe_layer, list_parameters, place_among

Array: TypeAlias = NDArray[Any]
State = Any  # an array [layers * directions, batch, width]; for an LSTM, a pair (h, c) of them


@dataclass(frozen=True)
class _Engine:
    handle: _library.Handle
    frozen: Array | None


@dataclass(frozen=True)
class Record:
    """What `backward` needs of a `forward` call. It refers to that call's arrays."""

    _engine: _Engine
    _call: Call
    _arrays: dict[str, Array]
    _output_shape: tuple[int, ...]
    _tape: Tape | None


@dataclass(frozen=True, kw_only=True)
class Gradients:
    """What was not asked for is None, or is missing from `parameters`."""

    input: Array | None
    state: State
    parameters: dict[str, Array]


class _Views(dict[str, Array]):
    """Assigning to one of these copies into the layer."""

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        self[name][...] = _dense(name, values, self[name].dtype, self[name].shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _dense(name: str, given: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(given)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
    whole_numbers = np.dtype(dtype).kind == "i"
    if array.size and array.dtype.kind not in ("iu" if whole_numbers else "biufV"):
        raise TypeError(f"{name} has dtype {array.dtype}, expected {np.dtype(dtype)}")
    return np.require(array, dtype, "CA")


def _addresses(arrays: Mapping[str, Array]) -> dict[str, int]:
    return {name: array.ctypes.data for name, array in arrays.items()}


class Layer:
    """What all layers have in common. docs/python.md lists the options."""

    # What __init__ sets. Any other attribute is the user's, and is pickled as it is.
    _OWN = (
        *("dtype", "batch_first", "_placement", "_arguments", "_options", "_engine", "_listed"),
        *("_input_size", "_cells", "_output_size", "_widths", "_random", "_flat"),
    )

    def __init__(
        self,
        cell: str | Function,
        input_size: int,
        hidden_size: int,
        *,
        batch_first: bool = False,
        dtype: DTypeLike = np.float32,
        seed: int | None = None,
        device: str | None = None,
        threads: int | None = None,
        isa: str | None = None,
        schedules: str | None = None,
        cache: str | os.PathLike[str] | None = None,
        tf32: bool = False,
        **options: Any,
    ) -> None:
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.batch_first = batch_first
        self._placement: dict[str, Any] = {"device": device, "threads": threads, "isa": isa}
        self._placement |= {
            "schedules": schedules,
            "cache": cache and os.fspath(cache),
            "tf32": tf32,
        }
        self._arguments = (cell, self.dtype.name, input_size, hidden_size)
        self._options = options
        self._open(None)
        handle = self._engine.handle
        self._listed = list_parameters(handle)
        self._input_size = input_size
        directions = 2 if options.get("bidirectional") else 1
        self._cells = options.get("num_layers", 1) * directions
        self._output_size, self._widths = describe_layer(handle)

        self._random = np.random.default_rng(seed)
        self._flat = np.empty(c.anyrnn_layer_parameter_elements(handle), self.dtype)
        check(c.anyrnn_layer_initialize, handle, self._flat.ctypes.data, self._draw_seed())

    def _open(self, frozen: Array | None) -> None:
        """Makes a new C layer, since other threads may be using the old one."""
        device = _library.open_device(**device_options(**self._placement))
        handle = create_layer(device, *self._arguments, **self._options)
        check(c.anyrnn_layer_freeze, handle, None if frozen is None else frozen.ctypes.data)
        self._engine = _Engine(handle, frozen)

    def __getstate__(self) -> dict[str, Any]:
        """Later releases must read this, so it holds nothing that is derived."""
        cell, _, input_size, hidden_size = self._arguments
        arguments = {"cell": cell, "input_size": input_size, "hidden_size": hidden_size}
        arguments |= {"batch_first": self.batch_first, "dtype": self.dtype}
        return {
            "arguments": arguments | self._placement | self._options,
            "flat": self._flat,
            "frozen": self._engine.frozen,
            "random": self._random,
            "attributes": {k: value for k, value in vars(self).items() if k not in self._OWN},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Layer.__init__(self, **state["arguments"])
        self.flat, self._random = state["flat"], state["random"]
        if state["frozen"] is not None:
            self._open(_dense("frozen", state["frozen"], self.dtype, self._flat.shape))
        vars(self).update(state["attributes"])

    def _draw_seed(self) -> int:
        return int(self._random.integers(2**63))

    @property
    def flat(self) -> Array:
        """All parameters, back to back."""
        return self._flat

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        self._flat[...] = _dense("flat", values, self.dtype, self._flat.shape)

    @property
    def parameters(self) -> dict[str, Array]:
        """Views of `flat` under PyTorch's names. Assigning to one copies into the layer."""
        return _Views(
            {
                name: self._flat[offset : offset + math.prod(shape)].reshape(shape)
                for name, shape, offset in self._listed
            }
        )

    def load(self, parameters: Mapping[str, ArrayLike]) -> None:
        """Copies in every parameter, for example from a PyTorch layer's state_dict."""
        own = self.parameters
        if odd := sorted(set(own) ^ set(parameters)):
            raise ValueError(
                f"parameters lacks or adds {', '.join(odd)}, expected {', '.join(own)}"
            )
        given = {
            name: _dense(name, parameters[name], self.dtype, own[name].shape).copy() for name in own
        }
        for name, array in given.items():
            own[name][...] = array
        if self._engine.frozen is not None:
            self.freeze()

    def freeze(self) -> None:
        """Packs the parameters once, for inference. Changes in place then go unseen."""
        self._open(self._flat.copy())

    def unfreeze(self) -> None:
        self._open(None)

    def _read_state(self, prefix: str, state: State, batch: int) -> dict[str, Array]:
        if state is None:
            return {}
        is_pair = len(self._widths) == 2
        if is_pair and not (isinstance(state, tuple | list) and len(state) == 2):
            raise TypeError(
                f"the {prefix} state is a {type(state).__name__}, expected a pair (h, c)"
            )
        parts = zip(self._widths.items(), state if is_pair else [state], strict=True)
        return {
            f"{prefix}_{name}": _dense(
                f"the {prefix} {name} state", part, self.dtype, (self._cells, batch, width)
            )
            for (name, width), part in parts
            if part is not None
        }

    def _new_state(self, prefix: str, batch: int) -> tuple[dict[str, Array], State]:
        named = {
            f"{prefix}_{name}": np.empty((self._cells, batch, width), self.dtype)
            for name, width in self._widths.items()
        }
        parts = tuple(named.values())
        return named, parts if len(parts) == 2 else parts[0]

    def _measure(self, x: Array, lengths: Array | None, packed: bool) -> tuple[Call, list[int]]:
        """The call's sizes, and the axes of x before the last."""
        if packed:
            if lengths is None:
                raise ValueError("lengths is None, expected an array: the input is packed")
            call = Call(steps=int(lengths.max(initial=0)), batch=len(lengths), layout=PACKED)
            return call, [int(lengths.sum())]
        if x.ndim != 3:
            raise ValueError(f"x has shape {x.shape}, expected 3 axes")
        steps, batch = x.shape[1::-1] if self.batch_first else x.shape[:2]
        layout = BATCH_MAJOR if self.batch_first else TIME_MAJOR
        return Call(steps=steps, batch=batch, layout=layout), list(x.shape[:2])

    def _run(
        self,
        tape: Tape | None,
        x: ArrayLike,
        state: State,
        *,
        lengths: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        reset: ArrayLike | None = None,
        packed: bool = False,
        training: bool = False,
        seed: int | None = None,
    ) -> tuple[Array, State, Record]:
        call, rows = self._measure(
            np.asarray(x), None if lengths is None else np.ravel(lengths), packed
        )
        read = {"input": _dense("x", x, self.dtype, (*rows, self._input_size))}
        read |= self._read_state("initial", state, call.batch)
        if lengths is not None:
            read["lengths"] = _dense("lengths", lengths, np.int64, (call.batch,))
        for name, flags in (("mask", mask), ("reset", reset)):
            if flags is not None:
                shape = (call.steps, call.batch) if packed else tuple(rows)
                read[name] = _dense(name, flags, np.bool_, shape)
        engine = self._engine
        if engine.frozen is None:
            read["parameters"] = self._flat

        y = np.empty((*rows, self._output_size), self.dtype)
        written, final = self._new_state("final", call.batch)
        for name, address in _addresses({**read, **written, "output": y}).items():
            setattr(call, name, address)
        call.training = training
        call.seed = self._draw_seed() if training and seed is None else seed or 0
        call.tape = tape and tape.address
        check(c.anyrnn_layer_forward, engine.handle, byref(call))
        return y, final, Record(engine, call, read, y.shape, tape)

    def __call__(self, x: ArrayLike, state: State = None, **options: Any) -> tuple[Array, State]:
        """Returns the output and the final state.

        Options: lengths, mask, reset, packed, and for dropout training and seed.
        """
        return self._run(None, x, state, **options)[:2]

    def forward(
        self, x: ArrayLike, state: State = None, **options: Any
    ) -> tuple[Array, State, Record]:
        """As calling the layer, and also returns a record for `backward`."""
        return self._run(Tape(), x, state, **options)

    def _parameter_gradients(
        self, wanted: Collection[str], add_to: Mapping[str, Array] | None
    ) -> dict[str, Array]:
        shapes = {
            name: shape
            for name, shape, _ in self._listed
            if "parameters" in wanted or name in wanted
        }
        if add_to is None:
            return {name: np.empty(shape, self.dtype) for name, shape in shapes.items()}
        for name, shape in shapes.items():
            array = add_to[name]
            if (array.shape, array.dtype) != (shape, self.dtype) or not array.flags.carray:
                raise ValueError(
                    f"add_to[{name!r}] can't be added to, expected dense {self.dtype} {shape}"
                )
        return {name: add_to[name] for name in shapes}

    def backward(
        self,
        record: Record,
        output_gradient: ArrayLike | None,
        state_gradient: State = None,
        *,
        wrt: Collection[str] | None = None,
        add_to: Mapping[str, Array] | None = None,
    ) -> Gradients:
        """The gradients of the input, the initial state and the parameters.

        `wrt` limits the work to some of "input", "state", "parameters" and the parameters' names.
        With `add_to`, the parameters' gradients are added to those arrays.
        """
        everything = ["input", "state"] + ["parameters"] * (record._engine.frozen is None)
        wanted = everything if wrt is None else [wrt] if isinstance(wrt, str) else wrt
        for name in wanted:
            place_among("a member of wrt", name, [*everything, *self.parameters])
        batch = record._call.batch
        arrays = self._read_state("final", state_gradient, batch)
        if output_gradient is not None:
            arrays["output"] = _dense(
                "output_gradient", output_gradient, self.dtype, record._output_shape
            )
        if "input" in wanted:
            arrays["input"] = np.empty_like(record._arrays["input"])
        written, state = self._new_state("initial", batch) if "state" in wanted else ({}, None)
        parameters = self._parameter_gradients(wanted, add_to)

        addresses = _addresses(parameters)
        listed = pointers([addresses.get(name) for name, _, _ in self._listed])
        gradients = _library.Gradients(
            **_addresses(arrays | written),
            parameter_list=addressof(listed) if parameters else None,
            accumulate=add_to is not None,
        )
        check(c.anyrnn_layer_backward, record._engine.handle, byref(record._call), byref(gradients))
        return Gradients(input=arrays.get("input"), state=state, parameters=parameters)


class LSTM(Layer):
    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, **options: Any
    ) -> None:
        super().__init__("lstm", input_size, hidden_size, num_layers=num_layers, **options)


class GRU(Layer):
    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, **options: Any
    ) -> None:
        super().__init__("gru", input_size, hidden_size, num_layers=num_layers, **options)


class RNN(Layer):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        **options: Any,
    ) -> None:
        place_among("nonlinearity", nonlinearity, ["tanh", "relu"])
        cell = f"rnn_{nonlinearity}"
        super().__init__(cell, input_size, hidden_size, num_layers=num_layers, **options)


class TileLayer(Layer):
    """A layer of a cell written in Tile: its text, its file, a Function, or a name such as "sru".

    With several states, the state is a pair: the first, and the others side by side.
    """

    def __init__(
        self, cell: Cell, input_size: int, hidden_size: int, num_layers: int = 1, **options: Any
    ) -> None:
        function = parse_cell(cell)
        super().__init__(function, input_size, hidden_size, num_layers=num_layers, **options)
