"""Reads what torch.save writes, without PyTorch and without running anything that it names.

Every class and function in the pickle becomes an inert stand-in that only records its arguments.
"""

import io
import math
import mmap
import pickle
import sys
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._library import TYPES
from .._model import Stored, storage_of

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LARGEST_PICKLE = 256 << 20
_KINDS = "Float Double Half BFloat16 Int Long Bool Char Short Byte"  # in the order of TYPES
_STORAGES = dict(zip(_KINDS.split(), TYPES, strict=False)) | {"Untyped": "uint8"}


class Inert:
    """Stands for an object, or for the result of a call."""

    origin = ""  # the module and name of what was called
    arguments: tuple[Any, ...]
    state: Any
    items: list[tuple[Any, Any]]

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        made = super().__new__(cls)
        made.arguments, made.state, made.items = arguments, None, []
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items.append((key, value))

    def append(self, value: Any) -> None:
        self[len(self.items)] = value

    add = append

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)


class Storage(NamedTuple):
    kind: str  # such as Float
    key: str


class _Unpickler(pickle._Unpickler):
    """Python's own, since the one in C allocates whatever sizes a pickle claims."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, encoding="latin1")
        self.kinds: dict[str, str] = {}  # of the storages, by key

    def find_class(self, module: str, name: str) -> type:
        return type("StandIn", (Inert,), {"origin": f"{module}.{name}"})

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # an old file's class, with its source
            return pid[1]
        _, kind, key, _, _, *view = pid
        if any(view):
            raise ValueError("it has views of storages, from before PyTorch 0.4: save it again")
        self.kinds[key] = kind.origin.rpartition(".")[2].removesuffix("Storage")
        return Storage(self.kinds[key], key)


class Checkpoint(NamedTuple):
    root: Any
    read_storage: Callable[[str], bytes]
    is_swapped: bool = False

    def tensor(self, rebuilt: Inert) -> Stored:
        storage, offset, shape, strides = rebuilt.arguments[:4]
        dtype = _STORAGES.get(storage.kind)
        if not rebuilt.origin.endswith(("_tensor", "_tensor_v2")) or dtype is None:
            raise ValueError("a tensor is quantized, or of a type that anyrnn lacks")
        if any(rebuilt.arguments[6:]):
            raise ValueError("a tensor is a negated or conjugated view: save a clone of it")
        values = np.frombuffer(self.read_storage(storage.key), storage_of(dtype))
        values = values.byteswap() if self.is_swapped else values
        if 0 in shape:
            return Stored(dtype, np.empty(shape, values.dtype))
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if min(offset, *shape, *strides, 0) < 0 or max(last + 1, math.prod(shape)) > len(values):
            raise ValueError(
                f"a tensor claims the shape {list(shape)} at offset {offset}, and its storage has "
                f"only {len(values)} elements"
            )
        steps = [step * values.itemsize for step in strides]
        return Stored(dtype, np.lib.stride_tricks.as_strided(values[offset:], shape, steps).copy())


def _open_archive(archive: zipfile.ZipFile) -> Checkpoint:
    pickles = [each for each in archive.infolist() if each.filename.split("/")[1:] == ["data.pkl"]]
    if not pickles:
        raise ValueError("it is a zip archive, but not one from torch.save or Keras")
    if pickles[0].file_size > _LARGEST_PICKLE:
        raise ValueError(f"its pickle has {pickles[0].file_size} bytes, expected at most 256 MiB")
    folder = pickles[0].filename.removesuffix("data.pkl")
    has_order = folder + "byteorder" in archive.namelist()
    order = archive.read(folder + "byteorder").decode() if has_order else "little"
    root = _Unpickler(io.BytesIO(archive.read(pickles[0]))).load()
    return Checkpoint(root, lambda key: archive.read(f"{folder}data/{key}"), order != sys.byteorder)


def _open_legacy(file: mmap.mmap) -> Checkpoint:
    """Before PyTorch 1.6: five pickles, then each storage after its number of elements."""
    if _Unpickler(file).load() != _LEGACY_MAGIC:
        raise ValueError("it is a pickle, but not one from torch.save")
    for _ in ("version", "system"):
        _Unpickler(file).load()
    contents = _Unpickler(file)
    root, keys, places = contents.load(), _Unpickler(file).load(), {}
    end = file.tell()
    for key in keys:
        if contents.kinds[key] not in _STORAGES:
            raise ValueError(f"it has a {contents.kinds[key]}Storage, a type that anyrnn lacks")
        count = int.from_bytes(file[end : end + 8], "little")
        start, end = end + 8, end + 8 + count * storage_of(_STORAGES[contents.kinds[key]]).itemsize
        if end > len(file):
            raise ValueError(f"it is truncated: a tensor ends at byte {end} of {len(file)}")
        places[key] = slice(start, end)
    return Checkpoint(root, lambda key: file[places[key]])


def open_checkpoint(path: Path, open_files: ExitStack) -> Checkpoint:
    file = open_files.enter_context(path.open("rb"))
    try:
        if file.read(2) == b"PK":
            return _open_archive(open_files.enter_context(zipfile.ZipFile(file)))
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _open_legacy(open_files.enter_context(mapped))
    except EOFError:
        raise ValueError("it is truncated, in the middle of its pickle") from None
