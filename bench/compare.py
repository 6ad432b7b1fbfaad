"""Times anyrnn beside oneDNN, ONNX Runtime and PyTorch.

Run it with `make bench [ROWS="amp vad"]`.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

import chart
import contest
import torch_face
from floor import CORES, Limits
from report import Entry, markdown
from shapes import Shape, output_of, read_shapes
from timing import in_new_process


def entries_through_torch(shape: Shape, seconds: float) -> list[Entry]:
    turn = partial(torch_face.take_turn, shape)
    return [
        Entry(way, threads, partial(in_new_process, partial(turn, threads, seconds, way)))
        for threads in {1, CORES}
        for way in torch_face.ways_to_run(shape)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="names from shapes.tsv (default: the CPU rows)")
    parser.add_argument("--machine", type=Path, required=True, help="the built program")
    parser.add_argument("--chart", type=Path, help="where to draw the SVG, if no rows are named")
    options = contest.parse_options(parser, rounds=5)

    rows = contest.enter(read_shapes(options.anyrnn, options.rows), options)
    for row in rows:
        row.entries += entries_through_torch(row.shape, options.seconds)
    limits = Limits(options.machine)
    contest.run_rounds(rows, options.rounds, limits.measure)

    device = output_of(options.anyrnn, "devices", "--threads", CORES).splitlines()[0]
    print(f"\n{markdown(rows, limits, device)}")
    if options.chart and not options.rows:
        bars = [(row.shape, row.speedup, row.best_peer.contender) for row in rows]
        options.chart.write_text(chart.svg(bars, device), encoding="utf-8")
        print(f"Drew {options.chart}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:  # the program has said why
        sys.exit(f"{failure.cmd[0]} ended with status {failure.returncode}")
