"""The C library's models. A wheel has no cJSON, so the header of a file is read here."""

import io
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char, c_int64, c_void_p
from itertools import count, takewhile
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._function import Function
from ._library import TYPES, Array, Handle, LayerChoice, LayerOptions, c, check, open_device
from ._options import layer_options, list_parameters, place_among, spell_options

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_SPELLINGS = "F32 F64 F16 BF16 I32 I64 BOOL I8 I16 U8 U16 U32 U64"
DTYPES = dict(zip(_SPELLINGS.split(), TYPES, strict=True))
_LARGEST_HEADER = 16 << 20


def storage_of(dtype: str) -> Any:
    """NumPy has no bfloat16, which travels as its bits."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


class Stored(NamedTuple):
    """A tensor, with `values` of the type's storage."""

    dtype: str
    values: NDArray[Any]

    def widened(self) -> NDArray[Any]:
        if self.dtype != "bfloat16":
            return self.values
        return np.asarray(self.values.astype(np.uint32) << np.uint32(16)).view(np.float32)


class Found(NamedTuple):
    """A layer, as the arguments of `layer_options` and its parameters."""

    cell: str | Function
    dtype: str
    input_size: int
    hidden_size: int
    options: dict[str, Any]
    batch_first: bool
    parameters: dict[str, NDArray[Any]]


def _encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"a name or text is {text!r}, expected a str")
    if "\0" in text:
        raise ValueError(f"{text[:100]!r} has a NUL character, expected none")
    return text.encode()


def text_name(layer: str, option: str) -> str:
    return f"anyrnn.{layer}.{option}" if layer else f"anyrnn.{option}"


class Model(Handle):
    def __init__(self) -> None:
        super().__init__(c.anyrnn_model_create, c.anyrnn_model_destroy)

    def layer_names(self) -> list[str]:
        names = (c.anyrnn_model_layer_name(self, index) for index in count())
        return [name.decode() for name in takewhile(lambda name: name is not None, names)]

    def text(self, layer: str, option: str) -> str | None:
        text = c.anyrnn_model_text(self, _encode(text_name(layer, option)))
        return None if text is None else text.decode()

    def add_texts(self, texts: Mapping[str, str]) -> None:
        for name, text in texts.items():
            check(c.anyrnn_model_add_text, self, _encode(name), _encode(text))

    def add_metadata(self, metadata: Mapping[str, str]) -> None:
        """The user's own texts."""
        for name in metadata:
            if _encode(name).startswith(b"anyrnn."):
                raise ValueError(
                    f"metadata has the key {name!r}, expected none that starts with 'anyrnn.'"
                )
        self.add_texts(metadata)

    def add_tensor(self, name: str, tensor: Stored) -> None:
        values = np.require(tensor.values, storage_of(tensor.dtype), "C")
        sizes = (c_int64 * values.ndim)(*values.shape)
        array = Array(
            type=TYPES[tensor.dtype], rank=values.ndim, sizes=sizes, data=values.ctypes.data
        )
        check(c.anyrnn_model_add_tensor, self, _encode(name), byref(array))

    def add_layer(
        self, name: str, options: LayerOptions, flat: NDArray[Any] | None, batch_first: bool = False
    ) -> None:
        """Without `flat`, the parameters must have been added as tensors."""
        parameters = (None, 0) if flat is None else (flat.ctypes.data, flat.nbytes)
        check(c.anyrnn_model_add_layer, self, _encode(name), byref(options), *parameters)
        if batch_first:
            self.add_texts({text_name(name, "batch_first"): "true"})

    def save(self, path: str | os.PathLike[str]) -> None:
        if b"\0" in os.fsencode(path):
            raise ValueError(f"path {path!r} has a NUL character, expected none")
        check(c.anyrnn_model_save, self, os.fsencode(path))

    def _cell(self, name: str) -> Function:
        return Function(self.text(name, "source") or "", entry=self.text(name, "entry"))

    def layer(self, name: str | None, cell: str | None, dtype: str | None) -> Found:
        choice = LayerChoice(
            name=None if name is None else _encode(name),
            cell=None if cell is None else _encode(cell),
            type=place_among("dtype", dtype or "float32", list(TYPES)[:4]),
            keep_type=dtype is None,
        )
        given, address = LayerOptions(), c_void_p()
        check(c.anyrnn_model_layer, self, byref(choice), byref(given), byref(address))
        name = self.layer_names()[0] if name is None else name
        built_in, dtype, options = spell_options(given)
        storage = storage_of(dtype)
        parameters = {}
        for parameter, shape, offset in parameters_of(given):
            memory = c_char * (math.prod(shape) * storage.itemsize)
            start = (address.value or 0) + offset * storage.itemsize
            values = np.frombuffer(memory.from_address(start), storage)
            parameters[parameter] = values.reshape(shape).copy()
        return Found(
            self._cell(name) if given.function else built_in,
            *(dtype, given.input_size, given.hidden_size, options),
            batch_first=self.text(name, "batch_first") == "true",
            parameters=parameters,
        )


def bare_layer(options: LayerOptions) -> Handle:
    """One that describes the parameters, and never runs."""
    device = open_device(name=b"cpu", threads=1)
    return Handle(c.anyrnn_layer_create, c.anyrnn_layer_destroy, device, byref(options))


def parameters_of(options: LayerOptions) -> list[tuple[str, tuple[int, ...], int]]:
    return list_parameters(bare_layer(options))


def options_of(found: Found) -> LayerOptions:
    return layer_options(*found[:4], **found.options)


def _without_twins(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"there are two entries named {name!r}, expected one")
        members[name] = value
    return members


def _read_header(file: IO[bytes], size: int) -> dict[str, Any]:
    start = file.read(9)
    length = int.from_bytes(start[:8], "little")
    if size <= 9:
        raise ValueError(f"it has only {size} bytes, expected a safetensors file")
    if start == b"version h":
        raise ValueError("it is a Git LFS pointer, expected the file: run `git lfs pull`")
    if not start.endswith(b"{") or not length:
        raise ValueError(
            "it is not a safetensors file; anyrnn-convert makes one from PyTorch, Keras and ONNX "
            "files"
        )
    if length > size - 8:
        raise ValueError(
            f"it is truncated: the header claims {length} bytes, and {size - 8} are there"
        )
    if length > _LARGEST_HEADER:
        raise ValueError(f"the header has {length} bytes, expected at most {_LARGEST_HEADER}")
    try:
        return json.loads((b"{" + file.read(length - 1)).decode(), object_pairs_hook=_without_twins)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as failure:
        raise ValueError(f"the header is not valid JSON: {failure}") from None


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: str | None  # None for one that anyrnn lacks
    shape: list[int]


def _read_entry(name: str, entry: Any) -> _Entry:
    if not isinstance(entry, dict) or not isinstance(entry.get("dtype"), str):
        raise ValueError(f"tensor {name!r} has no dtype, expected one such as F32")
    for field, counts in (("shape", range(65)), ("data_offsets", [2])):
        sizes = entry.get(field)
        if not isinstance(sizes, list) or len(sizes) not in counts:
            raise ValueError(f"tensor {name!r} has no valid {field}, expected a list of numbers")
        if not all(type(size) is int and 0 <= size < 2**53 for size in sizes):
            raise ValueError(
                f"tensor {name!r} has a bad {field}, expected whole numbers under 2^53"
            )
    (start, end), shape, dtype = entry["data_offsets"], entry["shape"], DTYPES.get(entry["dtype"])
    if end < start or (dtype and end - start != math.prod(shape) * storage_of(dtype).itemsize):
        raise ValueError(
            f"tensor {name!r} has {end - start} bytes, which do not fit {entry['dtype']} {shape}"
        )
    return _Entry(start, end, name, dtype, shape)


class Contents(NamedTuple):
    texts: dict[str, str]
    tensors: dict[str, Stored]
    foreign: list[str]  # tensors of a type that anyrnn lacks


def _read_contents(file: IO[bytes]) -> Contents:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = _read_header(file, size)
    texts = header.pop("__metadata__", None)
    texts = {} if texts is None else texts
    if not isinstance(texts, dict) or not all(isinstance(text, str) for text in texts.values()):
        raise ValueError("__metadata__ has a member that is not a string, expected only those")
    entries = sorted((_read_entry(*each) for each in header.items()), key=lambda each: each[:2])
    end, left = 0, size - file.tell()
    for entry in entries:
        if entry.start != end:
            raise ValueError(
                f"tensor {entry.name!r} starts at byte {entry.start}, expected {end}: tensors "
                "can't overlap or leave gaps"
            )
        end = entry.end
    if end != left:
        fault = "truncated" if end > left else "too long"
        raise ValueError(f"it is {fault}: the tensors take {end} bytes, and {left} are there")
    contents = Contents(texts, {}, [])
    for entry in entries:
        data = bytearray(file.read(entry.end - entry.start))
        if entry.dtype:
            values = np.frombuffer(data, storage_of(entry.dtype)).reshape(entry.shape)
            contents.tensors[entry.name] = Stored(entry.dtype, values)
        else:
            contents.foreign.append(entry.name)
    return contents


@contextmanager
def reading(source: Source) -> Iterator[Contents]:
    """Puts the file's name into the message of any refusal, in the caller's block too."""
    if isinstance(source, bytes | bytearray | memoryview):
        yield _read_contents(io.BytesIO(source))
        return
    with open(os.fspath(source), "rb") as file:
        try:
            yield _read_contents(file)
        except (ValueError, NotImplementedError) as failure:
            kind = ValueError if isinstance(failure, ValueError) else NotImplementedError
            raise kind(f"file {os.fspath(source)!r}: {failure}") from None


def model_of(contents: Contents) -> Model:
    model = Model()
    model.add_texts({k: text for k, text in contents.texts.items() if k.startswith("anyrnn.")})
    for name, tensor in contents.tensors.items():
        model.add_tensor(name, tensor)
    for name in contents.foreign:  # so that a layer can't take it for absent
        model.add_tensor(name, Stored("uint8", np.empty(0, np.uint8)))
    return model


def find_layer(source: Source, name: str | None, cell: str | None, dtype: str | None) -> Found:
    with reading(source) as contents:
        return model_of(contents).layer(name, cell, dtype)
