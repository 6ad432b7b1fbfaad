"""Finds the recurrent cells in the JSON that describes a Keras model."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

_CELLS = {"LSTM": "lstm", "GRU": "gru", "SimpleRNN": "rnn_tanh"}
_MODELS = ("Sequential", "Functional", "Model")
_NOTHING_IN_INFERENCE = ("InputLayer", "Dropout", "SpatialDropout1D")


@dataclass
class Cell:
    """One direction of one layer."""

    name: str
    kind: str  # ours; empty if only the weights tell
    config: dict[str, Any] | None
    path: str = ""  # of its weights in a .keras file
    scopes: tuple[str, ...] = ()  # the names of the nested models and the layer that hold it
    is_trainable: bool = True
    is_reversed: bool = False
    notes: list[str] = field(default_factory=list)
    forward_twin: "Cell | None" = None  # of a Bidirectional layer's second half
    fed_by: "Cell | None" = None


def _class_of(layer: dict[str, Any]) -> str:
    """A user's class can have the name of one of Keras's."""
    is_keras = "keras" in (layer.get("module", "keras") or "")
    return layer["class_name"] if is_keras else f"{layer['class_name']} (custom)"


def _with_paths(members: list[Any], folder: str) -> Iterator[tuple[Any, str]]:
    """Keras files a member under its class in snake case, numbered from the second on."""
    seen: Counter[str] = Counter()
    for member in members:
        words = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", member["class_name"])
        stem = re.sub(r"([a-z])([A-Z])", r"\1_\2", words).lower()
        yield member, f"{folder}/{stem}_{seen[stem]}" if seen[stem] else f"{folder}/{stem}"
        seen[stem] += 1


class Outline:
    def __init__(self, model: dict[str, Any] | None) -> None:
        self.cells: list[Cell] = []
        self.others: list[str] = []
        self.names: dict[str, str] = {}  # of the other layers, by path
        if model and _class_of(model) in _MODELS:
            self._visit_model(model, "layers", ())

    def _visit_model(self, model: dict[str, Any], folder: str, scopes: tuple[str, ...]) -> None:
        config, below = model["config"], None
        for layer, path in _with_paths(
            config if isinstance(config, list) else config["layers"], folder
        ):
            kind, own = _class_of(layer), (*scopes, layer["config"].get("name", ""))
            if kind in _NOTHING_IN_INFERENCE:
                continue
            cells = self._cells_in(layer, Cell(".".join(own), "", None, path, own))
            self.cells += cells
            if kind in _MODELS:
                self._visit_model(layer, f"{path}/layers", own)
            elif not cells:
                self.others.append(f"layer '{'.'.join(own)}': {kind}")
                self.names[path] = ".".join(own)
            if cells and model["class_name"] == "Sequential" and not cells[0].is_reversed:
                cells[0].fed_by = below
            is_plain = cells and not any(each.notes for each in cells)
            below = (cells[-1].forward_twin or cells[-1]) if is_plain else None

    def _cells_in(self, layer: dict[str, Any], place: Cell) -> list[Cell]:
        kind, config = _class_of(layer), layer["config"]
        place = replace(place, is_trainable=place.is_trainable and config.get("trainable", True))
        if kind == "Bidirectional":
            return self._both_directions(config, place)
        place.is_reversed, place.notes = bool(config.get("go_backwards")), []
        if place.is_reversed:
            place.notes.append("Keras gives its output in reverse order, and anyrnn in the input's")
        if not config.get("return_sequences", True):
            place.notes.append("Keras keeps only the last step's output: the final hidden state")
        place.path += "/cell"
        if kind.removeprefix("CuDNN") in _CELLS:
            return [replace(place, kind=_CELLS[kind.removeprefix("CuDNN")], config=config)]
        return self._stack_of(config["cell"], place) if kind == "RNN" else []

    def _stack_of(self, cell: dict[str, Any], place: Cell) -> list[Cell]:
        members = [(cell, place.path)]
        if _class_of(cell) == "StackedRNNCells":
            members = list(_with_paths(cell["config"]["cells"], f"{place.path}/cells"))
        cells: list[Cell] = []
        for member, path in members:
            kind = _CELLS.get(_class_of(member).removesuffix("Cell"))
            if kind is None:
                return []
            name = f"{place.name}.{len(cells)}" if cells else place.name
            cells.append(replace(place, name=name, kind=kind, config=member["config"], path=path))
            cells[-1].fed_by = cells[-2] if len(cells) > 1 else None
        return cells

    def _both_directions(self, config: dict[str, Any], place: Cell) -> list[Cell]:
        first = config["layer"]
        turned = first["config"] | {"go_backwards": not first["config"].get("go_backwards")}
        second = config.get("backward_layer") or first | {"config": turned}
        halves = [
            self._cells_in(layer, replace(place, name=name, path=f"{place.path}/{side}_layer"))
            for layer, side, name in (
                (first, "forward", place.name),
                (second, "backward", f"{place.name}.backward"),
            )
        ]
        if not all(halves):
            return []
        forward, backward = halves[0][-1], halves[1][-1]
        if len(halves[0] + halves[1]) == 2 and not forward.is_reversed:
            backward.forward_twin, backward.notes = forward, []
        else:
            forward.notes.append("Keras joins it with the backward half, flipping that in time")
        if config.get("merge_mode", "concat") != "concat":
            forward.notes.append(
                f"Keras's merge_mode is {config['merge_mode']}; here the halves lie side by side"
            )
        return halves[0] + halves[1]
