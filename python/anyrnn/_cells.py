"""Finds the text of a cell written in Tile."""

import os
from ctypes import byref, c_char_p
from pathlib import Path
from typing import TypeAlias

from ._function import Function
from ._library import c, check

Cell: TypeAlias = str | os.PathLike[str] | Function


def cell_source(name: str) -> str:
    """The text of indrnn, layernorm_lstm, ligru, mingru, slstm or sru."""
    text = c_char_p()
    check(c.anyrnn_cell_source, name.encode(), byref(text))
    return (text.value or b"").decode()


def parse_cell(cell: Cell) -> Function:
    if isinstance(cell, Function):
        return cell
    if not isinstance(cell, str | os.PathLike):
        raise TypeError(
            f"cell is a {type(cell).__name__}, expected Tile text, a path, a name or a Function"
        )
    if isinstance(cell, str) and cell.isidentifier():
        return Function(cell_source(cell), file=f"{cell}.tile")
    if isinstance(cell, str) and (cell.endswith("}") or "\n" in cell or "->" in cell):
        return Function(cell)
    return Function(Path(cell).read_bytes(), file=cell)
