"""anyrnn-convert: takes the recurrent layers out of PyTorch, Keras and ONNX files."""

import argparse
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO

import numpy as np

from .._model import Model, options_of
from ._harvest import Converted, Harvest, stack_chains

_MOST_LINES = 20


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="anyrnn-convert",
        description="Writes the recurrent layers of a file as an anyrnn model, and says what it "
        "left out. No code in the file is run.",
        allow_abbrev=False,  # or a new option could break a script
    )
    add = parser.add_argument
    add("input", type=Path, help="a PyTorch checkpoint, a Keras .h5 or .keras, or an ONNX model")
    add("output", type=Path, help="the .safetensors file to write")
    add(
        "--keep",
        action="append",
        default=[],
        metavar="PATTERN",
        help="also copy the tensors that match, as in 'head.*'",
    )
    add("--separate", action="store_true", help="don't join a chain of like layers into one stack")
    add(
        "--cell",
        action="append",
        default=[],
        metavar="[LAYER=]CELL",
        help="PyTorch: rnn_tanh or rnn_relu, where the names can't tell",
    )
    add("--config", type=Path, metavar="FILE", help="Keras: to_json(), for a file of weights alone")
    add("--activation", metavar="NAME", help="Keras: such as tanh, for layers without a config")
    add(
        "--recurrent-activation",
        metavar="NAME",
        help="Keras: likewise sigmoid, keras2_hard_sigmoid or keras3_hard_sigmoid",
    )
    return parser.parse_args(words)


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, expected the file: run `git lfs pull`")
    if start.startswith(b"PK\3\4"):
        if not zipfile.is_zipfile(path):
            raise ValueError("it is truncated: a zip archive without its directory")
        with zipfile.ZipFile(path) as archive:
            return "Keras" if "config.json" in archive.namelist() else "PyTorch"
    if start.startswith(b"\x89HDF"):
        return "Keras"
    if start[4:9] == b"\0\0\0\0{" or start.startswith(b"\x80"):
        return "PyTorch"
    if start.startswith(b"\x08"):
        return "ONNX"
    raise ValueError("it is not a PyTorch checkpoint, a Keras .h5 or .keras file or an ONNX model")


def _harvest(given: argparse.Namespace, open_files: ExitStack) -> Harvest:
    """Each reader is imported only if needed, since it may need a package of its own."""
    kind = _format_of(given.input)
    owners = {"cell": "PyTorch"} | dict.fromkeys(
        ("config", "activation", "recurrent_activation"), "Keras"
    )
    for option, owner in owners.items():
        if getattr(given, option) and owner != kind:
            raise ValueError(f"--{option.replace('_', '-')} is for {owner}, and this is {kind}")
    if kind == "PyTorch":
        from ._pytorch import read_pytorch

        return read_pytorch(given.input, given.cell, open_files)
    if kind == "ONNX":
        from ._onnx import read_onnx

        return read_onnx(given.input)
    from ._keras import read_keras

    activations = {name: getattr(given, name) for name in ("activation", "recurrent_activation")}
    return read_keras(given.input, given.config, activations, open_files)


def _describe(layer: Converted) -> Iterator[str]:
    found = layer.found
    options = "".join(f", {name}={value}" for name, value in found.options.items())
    sizes = f"{found.input_size} -> {found.hidden_size}"
    yield f"found '{layer.name}': {found.cell} {sizes}, {found.dtype}{options}"
    yield from (f"  note: {note}" for note in layer.notes)


def _say(lines: Sequence[str], to: TextIO | None = None) -> None:
    for line in lines:
        print("".join(each if each.isprintable() else "?" for each in line), file=to)


def _convert(given: argparse.Namespace, open_files: ExitStack) -> None:
    if given.output.exists() and given.output.samefile(given.input):
        raise ValueError("it is also the output, expected another file for that")
    harvest, model = _harvest(given, open_files), Model()
    lines: list[str] = []
    for layer in harvest.layers if given.separate else stack_chains(harvest.layers):
        flat = np.concatenate([each.ravel() for each in layer.found.parameters.values()])
        model.add_layer(layer.name, options_of(layer.found), flat)
        lines += _describe(layer)
    for pattern in given.keep:
        if not any(fnmatchcase(name, pattern) for name in harvest.tensors):
            raise ValueError(f"--keep {pattern!r} matches none of its other tensors")
    left_out = []
    for name, read in harvest.tensors.items():
        if any(fnmatchcase(name, pattern) for pattern in given.keep):
            model.add_tensor(name, read())
            lines.append(f"kept tensor {name}")
        else:
            left_out.append(f"left out tensor {name}")
    lines += [f"left out {what}" for what in harvest.left_out] + left_out[:_MOST_LINES]
    if len(left_out) > _MOST_LINES:
        lines.append(f"left out {len(left_out) - _MOST_LINES} more tensors")
    if not harvest.layers:
        _say(lines)
        raise ValueError("it has no recurrent layer that can be converted")
    model.save(given.output)
    _say([*lines, f"wrote {given.output}"])


def main(words: Sequence[str] | None = None) -> int:
    given = _parse(words)
    try:
        with ExitStack() as open_files:
            _convert(given, open_files)
        return 0
    except ModuleNotFoundError as failure:
        cause = f"reading it needs a package: pip install {failure.name}"
    except Exception as failure:  # the readers of pickles, zips and protobufs have many kinds
        is_ours = type(failure) is ValueError or isinstance(failure, OSError | NotImplementedError)
        damage = f"it is truncated or damaged ({type(failure).__name__}: {failure})"
        cause = str(failure) if is_ours else damage
    _say([f"anyrnn-convert: {given.input}: {cause}"], sys.stderr)
    return 1
