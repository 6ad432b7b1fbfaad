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

    @property
    def flags(self) -> list[str]:
        """What describes it to the anyrnn program."""
        sizes = ("cell", "input", "hidden", "layers", "steps", "batch")
        switches = {
            "--bidirectional": self.directions == 2,
            "--ragged": self.ragged,
            "--train": self.training,
            "--carry": self.carried,
        }
        given = [f"--{size}={getattr(self, size)}" for size in sizes]
        return given + [switch for switch, is_on in switches.items() if is_on]

    def layer_input(self, layer: int) -> int:
        return self.directions * self.hidden if layer else self.input


# Sizes that are not in the suite: one LSTM layer of 32 steps, as wide as its input.
HIDDEN_SIZES = (100, 200, 300, 500, 1000)
JOBS_AND_BATCHES = [(job, batch) for job in ("infer", "train") for batch in (3, 24, 100)]
OTHER_SIZES = [f"{job}-{batch}-{size}" for job, batch in JOBS_AND_BATCHES for size in HIDDEN_SIZES]


def output_of(*command: object) -> str:
    """Runs a command and returns what it printed."""
    return subprocess.check_output([str(word) for word in command], text=True)


def read_shapes(anyrnn: Path, names: list[str]) -> list[Shape]:
    """The rows with these names, or the shape with these flags, or else every CPU row."""
    lines = output_of(anyrnn, "bench", "--list", "--json", *names).splitlines()
    return [Shape(**json.loads(line)) for line in lines]


def opencl_seconds(program: Path, seconds: float, shapes: list[Shape]) -> list[float]:
    """Each shape's time in the program of opencl.c."""
    lines = output_of(program, seconds, *(shape.name for shape in shapes)).splitlines()
    return [float(line.split()[1]) for line in lines]
