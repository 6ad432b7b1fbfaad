"""Holds Python's names and signatures to python.txt. Run this file to write that list again, and
check that its lines have only gained optional arguments.
"""

import contextlib
import enum
import importlib
import inspect
import io
import re
import runpy
from pathlib import Path

import pytest

from anyrnn import _convert, _layers, _options

PACKAGE = Path(__file__).parents[1] / "package"
MODULES = ["anyrnn", "anyrnn.torch", "anyrnn.dml", "anyrnn.onnxruntime"]
# What **options stands for.
PASSED_ON = {
    "options of a layer": _layers.Layer.__init__,
    "further options of a layer": _options.layer_options,
    "options of a call": _layers.Layer._run,
}


def spelled(parameters):
    """Without annotations. The spelling of defaults other than literals depends on versions."""
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return re.sub(r"<(?:class ')?([\w.]+)[^>]*>", r"\1", str(inspect.Signature(bare)))


def members_of(kind):
    """Not those that it has from other packages."""
    ours = [each for each in reversed(kind.__mro__) if each.__module__.startswith("anyrnn")]
    members = {name: value for each in ours for name, value in vars(each).items()}
    return {k: v for k, v in members.items() if k[0] != "_" or k in ("__init__", "__call__")}


def described(name, value):
    if inspect.isfunction(value):
        yield name + spelled(inspect.signature(value).parameters.values())
    elif isinstance(value, enum.EnumMeta):
        yield f"{name}: {' '.join(value.__members__)}"
    else:
        yield name
        for member, each in members_of(value).items() if inspect.isclass(value) else ():
            yield from described(f"{name}.{member}", each)


def interface():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for name, function in PASSED_ON.items():
        parameters = inspect.signature(function).parameters.values()
        yield f"{name}: {spelled(each for each in parameters if each.kind == each.KEYWORD_ONLY)}"
    with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
        _convert.main(["--help"])
    yield from (f"anyrnn-convert {flag}" for flag in re.findall(r"\[(--[\w-]+)", usage.getvalue()))


def test_the_names_and_signatures_are_those_listed():
    pytest.importorskip("onnxruntime")
    assert sorted(interface()) == (PACKAGE / "python.txt").read_text().splitlines()


def test_the_converter_takes_no_abbreviations(capsys):
    with pytest.raises(SystemExit):
        _convert.main(["in", "out", "--sep"])
    assert "unrecognized arguments: --sep" in capsys.readouterr().err


def test_a_new_field_in_padding_is_refused():
    misplaced = runpy.run_path(str(PACKAGE / "interface.py"))["misplaced"]
    listed = {"field a.size: size_t at 0", "field a.x: int at 8", "field a.y: double at 16"}
    listed |= {"field fixed.x: double at 0", "field fixed.y: int at 8"}
    wrong = {"field a.z: int at 12", "field fixed.z: int at 12"}
    right = {"field a.w: double at 24", "field new.x: int at 0"}
    assert set(misplaced(listed | wrong | right, listed)) == wrong


if __name__ == "__main__":
    (PACKAGE / "python.txt").write_text("".join(f"{line}\n" for line in sorted(interface())))
