"""Functions written in Tile, on NumPy arrays."""

import os
from ctypes import byref, c_int64
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import (
    TYPES,
    Array,
    GradientOptions,
    Handle,
    Source,
    c,
    check,
    device_options,
    open_device,
)

_NAMES = list(TYPES)
# NumPy is slow to name a type, so its own are looked up directly.
_CODES = {np.dtype(name): code for name, code in TYPES.items() if name != "bfloat16"}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}


def _list_names(name_at: Any, function: Handle) -> tuple[str, ...]:
    names = takewhile(bool, (name_at(function, index) for index in count()))
    return tuple(name.decode() for name in names)


def _as_array(name: str, given: ArrayLike) -> NDArray[Any]:
    array = np.asarray(given)
    if array.dtype not in _CODES and array.dtype.name not in TYPES:
        raise TypeError(f"{name} has dtype {array.dtype}, expected one of {', '.join(TYPES)}")
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _is_number(given: Any) -> bool:
    return type(given) is float or (type(given) is int and -(2**31) <= given < 2**31)


def _bind_inputs(invoker: Handle, given: dict[str, Any]) -> list[NDArray[Any]]:
    """Returns the arrays, which have to outlive the run."""
    arrays = {name: _as_array(name, x) for name, x in given.items() if not _is_number(x)}
    for name, array in arrays.items():
        _bind(invoker, name, array)
    numbers = given.keys() - arrays.keys()
    # Numbers get the types of Tile's literals, but lose nothing beside float64.
    is_double = numbers and any(array.dtype == np.float64 for array in arrays.values())
    for name in numbers:
        dtype = "int32" if type(given[name]) is int else "float64" if is_double else "float32"
        check(c.anyrnn_invoker_bind_number, invoker, name.encode(), TYPES[dtype], given[name])
    return list(arrays.values())


def _bind(invoker: Handle, name: str, array: NDArray[Any]) -> None:
    described = Array(
        type=_CODES.get(array.dtype, TYPES["bfloat16"]),
        rank=array.ndim,
        sizes=(c_int64 * array.ndim)(*array.shape),
        data=array.ctypes.data,
    )
    check(c.anyrnn_invoker_bind_array, invoker, name.encode(), byref(described))


def _new_output(invoker: Handle, name: str) -> NDArray[Any]:
    needed = Array()
    check(c.anyrnn_invoker_describe, invoker, name.encode(), byref(needed))
    return np.empty(needed.sizes[: needed.rank], _DTYPES.get(needed.type, _NAMES[needed.type]))


class Function:
    """A function written in Tile. docs/functions.md has the details."""

    def __init__(
        self,
        source: str | bytes,
        *,
        entry: str | None = None,
        file: str | os.PathLike[str] | None = None,
        device: str | None = None,
        threads: int | None = None,
        isa: str | None = None,
        cache: str | os.PathLike[str] | None = None,
        tf32: bool = False,
    ) -> None:
        if not isinstance(source, str | bytes):
            raise TypeError(f"source is a {type(source).__name__}, expected the function's text")
        self._source: dict[str, Any] = {
            "source": source.encode() if isinstance(source, str) else source,
            "entry": entry,
            "file": file and os.fspath(file),
        }
        self._placement: dict[str, Any] = {"device": device, "threads": threads, "isa": isa}
        self._placement |= {"cache": cache and os.fspath(cache), "tf32": tf32}
        self._gradients: list[tuple[tuple[str, ...], str | None]] = []
        text = self._source["source"]
        where = {"entry": entry and entry.encode(), "file": file and os.fsencode(file)}
        given = byref(Source(text=text, length=len(text), **where))
        self._adopt(Handle(c.anyrnn_function_parse, c.anyrnn_function_destroy, given))

    def __getstate__(self) -> dict[str, Any]:
        """Later releases must read this: the arguments of __init__, and of each `grad`."""
        return {"arguments": self._source | self._placement, "gradients": self._gradients}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Function.__init__(self, **state["arguments"])
        for inputs, output in state["gradients"]:
            self._differentiate(inputs, output)

    def _differentiate(self, inputs: tuple[str, ...], output: str | None) -> None:
        options = GradientOptions(
            inputs=" ".join(inputs).encode() if inputs else None,
            output=None if output is None else output.encode(),
        )
        create, destroy = c.anyrnn_function_differentiate, c.anyrnn_function_destroy
        self._adopt(Handle(create, destroy, self._handle, byref(options)))
        self._gradients.append((inputs, output))

    def _adopt(self, handle: Handle) -> None:
        self._handle = handle
        self.inputs = _list_names(c.anyrnn_function_input, self._handle)
        self.outputs = _list_names(c.anyrnn_function_output, self._handle)
        self._device: Handle | None = None  # opened by the first call: a cell needs none
        self._idle_invokers: list[Handle] = []

    def __repr__(self) -> str:
        return f"<anyrnn.Function ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def grad(self, *inputs: str, output: str | None = None) -> "Function":
        """The gradient of the summed first `output` by the named inputs, or by all of them."""
        gradient = Function.__new__(Function)
        gradient.__setstate__(Function.__getstate__(self))
        gradient._differentiate(inputs, output)
        return gradient

    def _match(self, values: tuple[ArrayLike, ...], named: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.inputs, values, strict=False))
        if len(values) > len(given):
            problem = f"{len(values)} arguments are given"
        elif twice := given.keys() & named:
            problem = f"{min(twice)} is given twice"
        elif unknown := named.keys() - self.inputs:
            problem = f"there is no input {min(unknown)}"
        elif len(given) + len(named) < len(self.inputs):
            problem = f"{next(x for x in self.inputs[len(given) :] if x not in named)} is missing"
        else:
            return given | named
        raise TypeError(f"{problem}, expected ({', '.join(self.inputs)})")

    def _take_invoker(self) -> Handle:
        try:
            return self._idle_invokers.pop()
        except IndexError:
            self._device = self._device or open_device(**device_options(**self._placement))
            create, destroy = c.anyrnn_invoker_create, c.anyrnn_invoker_destroy
            return Handle(create, destroy, self._device, self._handle)

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> Any:
        """An array, or a tuple of them if there are several outputs."""
        given = self._match(values, named)
        invoker = self._take_invoker()
        try:
            arrays = _bind_inputs(invoker, given)
            results = tuple(_new_output(invoker, name) for name in self.outputs)
            for name, array in zip(self.outputs, results, strict=True):
                _bind(invoker, name, array)
            check(c.anyrnn_invoker_run, invoker)
            del arrays
        finally:
            self._idle_invokers.append(invoker)
        return results[0] if len(results) == 1 else results
