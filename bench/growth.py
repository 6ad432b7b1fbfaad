"""Time and memory at ten times the steps and at ten times the batch.

Run it after `make`. The three sizes alternate, and each gets its best round.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from shapes import Shape, read_shapes
from tables import table

FACTOR = 10
ROWS = ("serve", "ocr", "sentiment", "tagger", "normed")
MIB = 1 << 20


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    own_bytes: int  # scratch and tape, as the library reports them
    peak_bytes: int  # of the whole process, as the system saw it


def measure(anyrnn: Path, name: str, steps: int, batch: int, seconds: float) -> Cost:
    sizes = [f"--steps={steps}", f"--batch={batch}", f"--seconds={seconds}"]
    command = [str(anyrnn), "bench", "--json", name, *sizes]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    found = json.loads(printed)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(found["seconds"], found["scratch_bytes"] + found["tape_bytes"], peak)


def cells_of(values: list[float], unit: float) -> list[str]:
    return [f"{values[0] / unit:,.1f}", *(f"{value / values[0]:.1f}x" for value in values[1:])]


def row_of(shape: Shape, options: argparse.Namespace) -> list[str]:
    steps, batch = shape.steps, shape.batch
    sizes = [(steps, batch), (FACTOR * steps, batch), (steps, FACTOR * batch)]
    rounds = [
        [measure(options.anyrnn, shape.name, *size, options.seconds) for size in sizes]
        for _ in range(options.rounds)
    ]
    costs = [min(each) for each in zip(*rounds, strict=True)]
    return [
        shape.name,
        *cells_of([cost.seconds for cost in costs], 1e-3),
        *cells_of([cost.own_bytes for cost in costs], MIB),
        *cells_of([cost.peak_bytes for cost in costs], MIB),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help="of shapes.tsv")
    parser.add_argument("--anyrnn", type=Path, default=Path("build/anyrnn"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each size in a round")
    options = parser.parse_args()
    head = ["Shape"]
    for quantity in ("Time, ms", "Scratch and tape, MiB", "Process, MiB"):
        head += [quantity, f"Steps x{FACTOR}", f"Batch x{FACTOR}"]
    shapes = read_shapes(options.anyrnn, options.rows)
    print(table(head, [row_of(shape, options) for shape in shapes]))


if __name__ == "__main__":
    main()
