"""Times anyrnn beside oneDNN, ONNX Runtime and PyTorch. Run it with `make bench [ROWS="amp vad"]`.

Each round gives every contender a turn at every shape, with 1 thread and with all. A turn is a new
process, which warms up, takes a median and ends before the next one starts.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import chart
import onednn_peer
import onnxruntime_peer
import torch_face
import torch_peer
from floor import CORES, Limits
from report import OURS, Entry, Row, markdown
from shapes import Shape, output_of, read_shapes
from timing import Turn, in_new_process


def our_turn(anyrnn: Path, shape: Shape, threads: int, seconds: float) -> Turn:
    flags = ("--json", "--threads", threads, "--seconds", seconds)
    result = json.loads(output_of(anyrnn, "bench", shape.name, *flags))
    version = output_of(anyrnn, "--version").split()[-1]
    return Turn(result["seconds"], version, result["tape_bytes"])


def entries_for(shape: Shape, threads: int, options: argparse.Namespace) -> list[Entry]:
    work = (shape, threads, options.seconds)
    entries = [Entry(OURS, threads, partial(our_turn, options.anyrnn, *work))]
    if shape.standard:
        native = partial(onednn_peer.take_turn, options.onednn, *work)
        entries.append(Entry("oneDNN", threads, native))
    if onnxruntime_peer.supports(shape):
        job = partial(onnxruntime_peer.take_turn, *work)
        entries.append(Entry("ONNX Runtime", threads, partial(in_new_process, job)))
    for packed in {False, shape.ragged}:
        job = partial(torch_peer.take_turn, *work, packed)
        entries.append(Entry("PyTorch", threads, partial(in_new_process, job), packed))
    for way in torch_face.ways_to_run(shape):
        job = partial(torch_face.take_turn, *work, way)
        entries.append(Entry(way, threads, partial(in_new_process, job)))
    return entries


def check_peers(shapes: list[Shape], onednn: Path) -> None:
    """Makes sure that the peers are asked for the same work."""
    for shape in shapes:
        if shape.standard:
            onednn_peer.check(onednn, shape)
        if onnxruntime_peer.supports(shape):
            onnxruntime_peer.check(shape)


def run_round(rows: list[Row], limits: Limits, number: int) -> None:
    limits.measure_flops()
    for row in rows:
        print(f" {row.shape.name}", end="", file=sys.stderr, flush=True)
        limits.measure_bandwidth(row.shape)
        entries = [entry for entry in row.entries if not row.is_hopeless(entry)]
        # Turning the order round gives nobody the same predecessor every time.
        for entry in entries if number % 2 else reversed(entries):
            entry.turns.append(entry.take_turn())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="names from shapes.tsv (default: the CPU rows)")
    for program in ("anyrnn", "onednn", "machine"):
        parser.add_argument(f"--{program}", type=Path, required=True, help="the built program")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="of sampling in a turn")
    parser.add_argument("--chart", type=Path, help="where to draw the SVG, if no rows are named")
    options = parser.parse_args()
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    return options


def main() -> None:
    options = parse_options()
    shapes = read_shapes(options.anyrnn, options.rows)
    print("Checking the peers' results against PyTorch's", file=sys.stderr)
    in_new_process(partial(check_peers, shapes, options.onednn))

    rows = [
        Row(
            shape,
            [entry for threads in {1, CORES} for entry in entries_for(shape, threads, options)],
        )
        for shape in shapes
    ]
    limits = Limits(options.machine)
    for number in range(1, options.rounds + 1):
        print(f"Round {number} of {options.rounds}:", end="", file=sys.stderr)
        run_round(rows, limits, number)
        print(file=sys.stderr)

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
