"""Finds the recurrent layers in a PyTorch checkpoint, by their tensors' names and shapes."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._model import Found, Model, Stored, reading
from ._checkpoint import Checkpoint, Inert, open_checkpoint
from ._harvest import Converted, Harvest

Tensors = dict[str, Callable[[], Stored]]

_WRAPPERS = ("module", "_orig_mod")  # of DataParallel and torch.compile
_PARAMETER = re.compile(r"(weight|bias)_(ih|hh|hr)(_l\d+(_reverse)?)?")
_DEEPEST, _LONGEST_KEY = 32, 500  # so that the names stay in proportion to the file
_PLACEHOLDER = Stored("uint8", np.empty(0, np.uint8))


class UnansweredError(ValueError):
    """The file leaves something open that an option settles, so the layer is not just left out."""


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return enumerate(value)
    if not isinstance(value, Inert):
        return []
    if value.origin == "collections.OrderedDict":  # Python 2 gives the pairs as an argument
        return value.items or (value.arguments[0] if value.arguments else [])
    if isinstance(value.state, dict) and "_modules" in value.state:
        groups = (value.state.get(name) for name in ("_parameters", "_buffers", "_modules"))
        return [member for group in groups for member in _members(group)]
    return [*value.items, *(value.state.items() if isinstance(value.state, dict) else [])]


class _Walk:
    """Names each tensor by the keys that lead to it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.tensors: Tensors = {}
        self.outer_keys: set[tuple[str, ...]] = set()  # of the dicts that hold the layers
        self.cells: dict[str, str] = {}  # by the name of weight_hh, where a module tells
        self.quantized: dict[str, None] = {}  # the names of such layers, in order
        self._seen: set[int] = set()
        self._is_in_dict = not getattr(checkpoint.root, "state", None)
        self.visit(checkpoint.root, ())

    def visit(self, value: Any, keys: tuple[str, ...]) -> None:
        origin = value.origin if isinstance(value, Inert) else ""
        if origin.startswith("torch._utils._rebuild_parameter"):
            self.visit(value.arguments[0], keys)
        elif origin.startswith(("torch._utils._rebuild_tensor", "torch._utils._rebuild_qtensor")):
            self.tensors[".".join(keys)] = partial(self.checkpoint.tensor, value)
            if keys and "weight_hh" in keys[-1]:
                self.outer_keys.add(keys[:-1][:1] if self._is_in_dict else ())
        elif keys and (packed := re.match(r"(.*?)\.?_all_weight_values\b", keys[-1])):
            self.quantized[".".join(filter(None, (*keys[:-1], packed[1])))] = None
        elif id(value) not in self._seen and len(keys) < _DEEPEST:
            self._seen.add(id(value))
            self._note_cell(value, keys)
            for key, member in _members(value):
                name = str(key)[:_LONGEST_KEY] if isinstance(key, str | int) else "?"
                self.visit(member, (*keys, name))

    def _note_cell(self, value: Any, keys: tuple[str, ...]) -> None:
        is_known = isinstance(value, Inert) and value.origin.startswith(("torch.nn.", "anyrnn."))
        state = value.state if is_known and isinstance(value.state, dict) else {}
        if state.get("nonlinearity") in ("tanh", "relu"):
            for name in ("weight_hh", "weight_hh_l0"):
                self.cells[".".join((*keys, name))] = f"rnn_{state['nonlinearity']}"


def _short_names(names: Iterable[str], outer_keys: set[tuple[str, ...]]) -> dict[str, str]:
    """Without a key such as "state_dict" that holds all the layers, and without "module."."""
    outer = "".join(f"{key}." for key in min(outer_keys)) if len(outer_keys) == 1 else ""
    short = {
        name: ".".join(key for key in name.removeprefix(outer).split(".") if key not in _WRAPPERS)
        for name in names
    }
    return short if len(set(short.values())) == len(short) else {name: name for name in short}


def _read_layer(name: str, tensors: Tensors, known: str | None, cells: dict[str, str]) -> Found:
    """The C library decides, as it does for a plain safetensors file."""
    model = Model()
    for each, read in tensors.items():
        if each.startswith(name):
            is_own = _PARAMETER.fullmatch(each.removeprefix(name).removeprefix("."))
            model.add_tensor(each, read() if is_own else _PLACEHOLDER)
    try:
        return model.layer(name, cells.get(name, known), None)
    except ValueError as failure:
        if name in cells:
            raise UnansweredError(str(failure)) from None
        if " as the cell" not in str(failure):
            raise
        if "other equations" in str(failure):
            raise ValueError(f"{failure} (--cell {name}=CELL)") from None
        if "*" not in cells:
            raise UnansweredError(f"{failure} (--cell CELL, or --cell {name}=CELL)") from None
    return model.layer(name, cells["*"], None)


def _read_tensors(path: Path, open_files: ExitStack, harvest: Harvest) -> dict[str, str]:
    """Returns the cells that the file tells, by the name of weight_hh."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[4:] == b"\0\0\0\0{"
    if not is_safetensors:
        walk = _Walk(open_checkpoint(path, open_files))
        short = _short_names(walk.tensors, walk.outer_keys)
        harvest.tensors = {short[name]: read for name, read in walk.tensors.items()}
        harvest.left_out += [f"layer '{name}': it is quantized" for name in walk.quantized]
        return {short[name]: cell for name, cell in walk.cells.items() if name in short}
    with reading(os.fspath(path)) as contents:
        if "anyrnn.format" in contents.texts:
            raise ValueError("it is an anyrnn model already")
        short = _short_names([*contents.tensors, *contents.foreign], set())
        for name in short:
            harvest.tensors[short[name]] = partial(_known_tensor, contents.tensors, name)
    return {}


def _known_tensor(tensors: dict[str, Stored], name: str) -> Stored:
    if name not in tensors:
        raise ValueError(f"tensor {name!r} is of a type that anyrnn lacks")
    return tensors[name]


def read_pytorch(path: Path, answers: Sequence[str], open_files: ExitStack) -> Harvest:
    harvest, names = Harvest(), Model()
    told = _read_tensors(path, open_files, harvest)
    for name in harvest.tensors:
        names.add_tensor(name, _PLACEHOLDER)
    cells = {k if said else "*": v for k, said, v in (each.rpartition("=") for each in answers)}
    if unknown := cells.keys() - {"*", *names.layer_names()}:
        raise ValueError(f"--cell names {min(unknown)!r}, expected one of {names.layer_names()}")
    for name in names.layer_names():
        prefixes = (f"{name}.", name)
        known = [told.get(p + each) for p in prefixes for each in ("weight_hh", "weight_hh_l0")]
        try:
            found = _read_layer(name, harvest.tensors, next(filter(None, known), None), cells)
        except UnansweredError as question:
            raise ValueError(question) from None
        except ValueError as failure:
            harvest.left_out.append(
                f"layer '{name}': {str(failure).removeprefix(f'layer {name!r}: ')}"
            )
            continue
        harvest.add(Converted(name, found))
        for prefix in prefixes:
            for each in found.parameters:
                harvest.tensors.pop(prefix + each, None)
                harvest.tensors.pop(prefix + each.removesuffix("_l0"), None)
    return harvest
