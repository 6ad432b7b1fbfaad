"""The benchmark's shapes, as the anyrnn program reads them from shapes.tsv."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Shape:
    name: str
    cell: str
    input: int
    hidden: int
    layers: int
    directions: int
    steps: int
    batch: int
    training: bool
    carried: bool
    flops: int
    weight_bytes: int
    lengths: list[int]

    @property
    def ragged(self) -> bool:
        return min(self.lengths) < self.steps

    @property
    def standard(self) -> bool:
        """Whether vendor libraries have the cell."""
        return self.cell != "layernorm_lstm"

    @property
    def gates(self) -> int:
        return {"lstm": 4, "layernorm_lstm": 4, "gru": 3}.get(self.cell, 1)

    def layer_input(self, layer: int) -> int:
        return self.directions * self.hidden if layer else self.input


def output_of(*command: object) -> str:
    """Runs a command and returns what it printed."""
    return subprocess.check_output([str(word) for word in command], text=True)


def read_shapes(anyrnn: Path, names: list[str]) -> list[Shape]:
    """The rows with these names, or every CPU row if there are none."""
    lines = output_of(anyrnn, "bench", "--list", "--json", *names).splitlines()
    return [Shape(**json.loads(line)) for line in lines]
