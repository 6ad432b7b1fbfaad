"""Converts the recurrent layers of Keras's .h5 and .keras files, with h5py and without Keras."""

import json
import re
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from .._model import Found, Stored
from ._harvest import Converted, Harvest, from_layout, stored
from ._keras_config import Cell, Outline

_GATES = {"rnn_tanh": 1, "gru": 3, "lstm": 4}
_ACTIVATIONS = {
    **{name: name for name in ("sigmoid", "tanh", "relu", "softsign", "softplus")},
    "linear": ("affine", 1.0, 0.0),
    "elu": ("elu", 1.0),
    "leaky_relu": ("leaky_relu", 0.2),
    "keras2_hard_sigmoid": ("hard_sigmoid", 0.2, 0.5),
    "keras3_hard_sigmoid": ("hard_sigmoid", 1 / 6, 0.5),
}
_OLD_LAYERS = "_layer_checkpoint_dependencies"  # what Keras 2.13 calls "layers"
_LARGEST_CONFIG = 256 << 20
_BEST_COMPRESSION = 1100  # deflate's is 1032


class _File(NamedTuple):
    weights: Any
    config: dict[str, Any] | None
    version: str  # of Keras; empty if unknown


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _open_hdf5(source: Any, open_files: ExitStack) -> Any:
    try:
        return open_files.enter_context(h5py.File(source, "r"))
    except OSError as failure:
        raise ValueError(f"its HDF5 is truncated or damaged: {failure}") from None


def _open(path: Path, open_files: ExitStack) -> _File:
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        weights = _open_hdf5(path, open_files)
        config = json.loads(_text(weights.attrs.get("model_config", "null")))
        return _File(weights, config, _text(weights.attrs.get("keras_version", "")))
    with zipfile.ZipFile(path) as archive:
        if "model.weights.h5" not in archive.namelist():
            raise ValueError("it has no model.weights.h5, expected Keras's default weights format")
        texts = [archive.getinfo(name) for name in ("config.json", "metadata.json")]
        if any(each.file_size > _LARGEST_CONFIG for each in texts):
            raise ValueError("its JSON has over 256 MiB, expected less")
        config, metadata = (json.loads(archive.read(each)) for each in texts)
        copy = open_files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with archive.open("model.weights.h5") as member:
            shutil.copyfileobj(member, copy)
    return _File(_open_hdf5(copy, open_files), config, metadata["keras_version"])


def _read(dataset: Any) -> NDArray[Any]:
    if dataset.external or dataset.is_virtual:
        raise ValueError(f"{dataset.name} lies in another file, expected in this one")
    if dataset.nbytes > _BEST_COMPRESSION * dataset.id.get_storage_size():
        raise ValueError(f"{dataset.name} claims the shape {dataset.shape}, and lacks the data")
    if dataset.dtype.kind not in "fiub":
        raise ValueError(f"{dataset.name} has dtype {dataset.dtype}, expected numbers")
    return np.asarray(dataset[()])


def _read_stored(dataset: Any) -> Stored:
    return stored(_read(dataset))


def _names_in(group: Any, attribute: str) -> list[str]:
    """A long list is cut into numbered parts."""
    parts = takewhile(group.attrs.__contains__, (f"{attribute}{n}" for n in count()))
    keys = [attribute] if attribute in group.attrs else parts
    return [_text(name) for key in keys for name in group.attrs[key]]


class _Weights:
    """`cells` has the kernel, recurrent kernel and any bias of each cell, in the file's order."""

    def __init__(self, file: Any) -> None:
        root = file.get("model_weights", file)
        self.datasets: dict[str, Any] = {}
        root.visititems(self._note)
        layers = _names_in(root, "layer_names")
        self.is_by_name = bool(layers)
        names = [f"{top}/{name}" for top in layers for name in _names_in(root[top], "weight_names")]
        if missing := set(names) - self.datasets.keys():
            raise ValueError(f"it lacks {min(missing)}, which it lists among its weights")
        folders: dict[str, list[str]] = {}
        for name in names or self.datasets:
            folders.setdefault(name.rpartition("/")[0], []).append(name)
        self.cells = {
            folder.removesuffix("/vars"): members
            for folder, members in folders.items()
            if self._is_cell(folder, members)
        }

    def _note(self, name: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and not name.startswith(("optimizer/", "metrics/")):
            self.datasets[name.replace("\\", "/")] = member  # Keras 2.13 on Windows

    def _is_cell(self, folder: str, members: list[str]) -> bool:
        own = [name.rpartition("/")[2].partition(":")[0] for name in members]
        has_names = own in (["kernel", "recurrent_kernel"], ["kernel", "recurrent_kernel", "bias"])
        has_place = own in (["0", "1"], ["0", "1", "2"]) and "cell" in folder.split("/")
        return (has_names or has_place) and self.datasets[members[0]].ndim == 2

    def claim(self, cells: list[Cell]) -> dict[int, list[str]]:
        """Takes the weights of the described cells out of `cells`, and gives them by their id."""
        if not self.is_by_name:
            folders = {k.replace(_OLD_LAYERS, "layers"): k for k in self.cells}
            return {id(c): self.cells.pop(folders[c.path]) for c in cells if c.path in folders}
        claimed: dict[int, list[str]] = {}
        # Within a nested model the order tells, unless some layers are frozen: those come last.
        for depth in (1, None):
            for scopes in dict.fromkeys(each.scopes[:depth] for each in cells):
                own = [c for c in cells if c.scopes[:depth] == scopes and id(c) not in claimed]
                inside = [k for k in self.cells if k.startswith(f"{scopes[0]}/")]
                inside = [k for k in inside if f"/{scopes[-1]}/" in f"/{k}/"]
                if len(own) == len(inside) and len({each.is_trainable for each in own}) == 1:
                    claimed |= {id(c): self.cells.pop(k) for c, k in zip(own, inside, strict=True)}
        return claimed


def _undescribed(folders: list[str]) -> list[Cell]:
    """Cells of a user's own layers, or of a file that has only weights."""
    note = "with no config, go_backwards and merge_mode are taken to be Keras's defaults"
    cells: list[Cell] = []
    by_name: dict[str, Cell] = {}
    for folder in sorted(folders, key=lambda folder: "/backward_" in folder):
        layer = re.split(r"/(?:forward|backward)_|/(?:\w+_)?cell(?:_\d+)?$", folder)[0]
        name = ".".join(dict.fromkeys(key for key in layer.split("/") if key != "layers"))
        if "/backward_" in folder:
            cells.append(Cell(f"{name}.backward", "", None, folder, is_reversed=True))
            cells[-1].forward_twin = by_name.pop(name, None)
        else:
            by_name[name] = Cell(name, "", None, folder, notes=[note])
            cells.append(by_name[name])
    return cells


def _activation(given: Any, version: str) -> Any:
    if given == "hard_sigmoid":
        if not version:
            raise ValueError(
                "hard_sigmoid differs between Keras 2 and 3, and the file doesn't say which wrote "
                "it: pass keras2_hard_sigmoid or keras3_hard_sigmoid"
            )
        given = "keras2_hard_sigmoid" if version[:2] in ("1.", "2.") else "keras3_hard_sigmoid"
    if not isinstance(given, str) or given not in _ACTIVATIONS:
        raise ValueError(f"its activation is {given}, expected one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[given]


def _from_cudnn(arrays: list[NDArray[Any]], gates: int) -> list[NDArray[Any]]:
    """Each gate's block holds cuDNN's [H, width] matrix, poured row by row into [width, H]."""
    hidden = len(arrays[1])
    matrices = [
        np.hstack([block.reshape(hidden, -1).T for block in np.hsplit(matrix, gates)])
        for matrix in arrays[:2]
    ]
    biases = arrays[2].reshape(2, -1)
    return [*matrices, biases if gates == 3 else biases.sum(0, dtype=biases.dtype)]


class _Half(NamedTuple):
    """One direction, in Keras's usual layout."""

    kind: str
    sizes: tuple[int, int]
    options: dict[str, Any]
    activations: list[Any]
    arrays: list[NDArray[Any]]


def _read_half(
    cell: Cell, arrays: list[NDArray[Any]], given: dict[str, Any], version: str
) -> _Half:
    shapes = [each.shape for each in arrays]
    size, hidden = shapes[0][0], shapes[1][0]
    kind = cell.kind or next((k for k, n in _GATES.items() if n * hidden == shapes[0][1]), "lstm")
    width, config = _GATES[kind] * hidden, cell.config or {}
    biases = [
        [],
        [(width,)],
        *[[(2 * width,)]] * (kind != "rnn_tanh"),
        *[[(2, width)]] * (kind == "gru"),
    ]
    has_bias = len(arrays) == 3
    if (
        shapes[:2] != [(size, width), (hidden, width)]
        or shapes[2:] not in biases
        or (config.get("units", hidden), config.get("use_bias", has_bias)) != (hidden, has_bias)
    ):
        raise ValueError(f"its weights have the shapes {shapes}, which don't fit its {kind}")
    if shapes[2:] == [(2 * width,)]:
        arrays = _from_cudnn(arrays, _GATES[kind])
        config = {"activation": "tanh", "recurrent_activation": "sigmoid"}
    elif cell.config is None:
        config = given
        if not given["activation"] or (kind != "rnn_tanh" and not given["recurrent_activation"]):
            raise ValueError(
                "no config describes it: pass --config, or --activation and --recurrent-activation"
            )
        if kind == "gru" and not has_bias:
            raise ValueError(
                "without a bias, only a config can tell its reset_after: pass --config"
            )
    resets_after = arrays[2].ndim == 2 if has_bias else config.get("reset_after", False)
    if kind == "gru" and config.get("reset_after", resets_after) != resets_after:
        raise ValueError(f"its bias has shape {shapes[2]}, which contradicts its reset_after")
    names = ["recurrent_activation", "activation", "activation"][: _GATES[kind] - 1] or [
        "activation"
    ]
    options = {"bias": has_bias, "reset_before": kind == "gru" and not resets_after}
    activations = [_activation(config[name], version) for name in names]
    return _Half(kind, (size, hidden), options, activations, arrays)


def _found(halves: list[_Half], is_reversed: bool) -> Found:
    first, last = halves[0].activations, halves[-1].activations
    options = halves[0].options | {
        "reverse": is_reversed,
        "bidirectional": len(halves) == 2,
        "activations": first + last if len(halves) == 2 else first,
    }
    arrays = [array for half in halves for array in half.arrays]
    return from_layout("Keras", halves[0].kind, halves[0].sizes, options, arrays)


def _gather(cells: list[Cell], halves: dict[int, _Half], harvest: Harvest) -> None:
    """The halves of a Bidirectional layer become one layer if they are alike."""
    made: dict[int, Converted] = {}
    for cell in (each for each in cells if id(each) in halves):
        half, twin = halves[id(cell)], halves.get(id(cell.forward_twin))
        if twin and twin[:3] == half[:3]:
            made[id(cell.forward_twin)].found = _found([twin, half], False)
            continue
        notes = cell.notes + ["it is the backward half of a Bidirectional layer"] * bool(
            cell.forward_twin
        )
        made[id(cell)] = Converted(cell.name, _found([half], cell.is_reversed), notes)
        made[id(cell)].fed_by = made.get(id(cell.fed_by))
        harvest.add(made[id(cell)])


def read_keras(
    path: Path, config: Path | None, activations: dict[str, Any], open_files: ExitStack
) -> Harvest:
    file = _open(path, open_files)
    if config:
        if file.config:
            raise ValueError("it has a config of its own, expected no --config")
        try:
            described = json.loads(config.read_bytes())
            described["class_name"]
        except (ValueError, LookupError, TypeError):
            raise ValueError(
                f"--config {config} is not a model's to_json(), expected that"
            ) from None
        version = described.get("keras_version", "3." if "module" in described else "")
        file = _File(file.weights, described, file.version or version)
    outline, weights = Outline(file.config), _Weights(file.weights)
    harvest, halves = Harvest(left_out=outline.others), {}
    claimed = weights.claim(outline.cells)
    further = _undescribed(list(weights.cells))
    claimed |= {id(cell): weights.cells[cell.path] for cell in further}
    for cell in outline.cells + further:
        try:
            if id(cell) not in claimed:
                raise ValueError("its weights are missing, or can't be told from another layer's")
            arrays = [_read(weights.datasets[name]) for name in claimed[id(cell)]]
            halves[id(cell)] = _read_half(cell, arrays, activations, file.version)
            for name in claimed[id(cell)]:
                del weights.datasets[name]
        except ValueError as failure:
            harvest.left_out.append(f"layer '{cell.name}': {failure}")
    _gather(outline.cells + further, halves, harvest)
    for name, dataset in weights.datasets.items():
        folder, _, own = name.removesuffix(":0").partition("/vars/")
        keys = [*outline.names.get(folder, folder).split("/"), own]
        short = ".".join(
            key for i, key in enumerate(keys) if key and key not in keys[i + 1 : i + 2]
        )
        harvest.tensors[name if short in harvest.tensors else short] = partial(
            _read_stored, dataset
        )
    return harvest
