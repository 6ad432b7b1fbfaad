"""Times an LSTM at sizes that are not in the suite, to show any cliff between neighbours.

Run it with `make bench-sizes`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import contest
from report import OURS, Row, mean_speedups
from shapes import Shape, read_shapes
from tables import table

HIDDEN = (100, 200, 300, 500, 1000)
BATCHES = (3, 24, 100)
JOBS = ("infer", "train")
STEPS = 32


def shape_of(anyrnn: Path, job: str, batch: int, hidden: int) -> Shape:
    sizes = {"input": hidden, "hidden": hidden, "steps": STEPS, "batch": batch}
    flags = [f"--{job}", *(f"--{name}={size}" for name, size in sizes.items())]
    return replace(read_shapes(anyrnn, flags)[0], name=f"{job}-{batch}-{hidden}")


def cell_of(row: Row) -> str:
    return f"{row.shape.flops / row.of(OURS)[0].seconds / 1e9:.0f}, {row.speedup:.2f}x"


def main() -> None:
    options = contest.parse_options(argparse.ArgumentParser(description=__doc__), rounds=2)
    lines = [(job, batch) for job in JOBS for batch in BATCHES]
    shapes = [shape_of(options.anyrnn, *line, hidden) for line in lines for hidden in HIDDEN]
    rows = contest.enter(shapes, options)
    contest.run_rounds(rows, options.rounds)

    cells = map(cell_of, rows)
    body = [[f"{job}, batch {batch}", *(next(cells) for _ in HIDDEN)] for job, batch in lines]
    print(f"\nGFLOP/s, and speed against the best peer, for {STEPS} steps\n")
    print(table(["Hidden and input size", *map(str, HIDDEN)], body))
    print("\nGeometric mean: {}, and {} by the median rounds".format(*mean_speedups(rows)))


if __name__ == "__main__":
    main()
