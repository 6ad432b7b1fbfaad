"""How the CPU's contenders take turns.

A turn is a new process, which warms up, takes a median and ends before the next one starts. In a
round, each contender has a turn at each shape and thread count. Finals follow, between the fastest
entries alone: on a shared machine, it takes many turns before each has had a quiet one.
"""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onednn_peer
import onnxruntime_peer
import torch_peer
from floor import THREAD_COUNTS
from report import OURS, Entry, Row
from shapes import Shape, output_of
from timing import Turn, in_new_process

FINALS_FOR_EACH_ROUND = 2


def parse_options(parser: argparse.ArgumentParser, rounds: int) -> argparse.Namespace:
    parser.add_argument("--anyrnn", type=Path, required=True, help="the built program")
    parser.add_argument("--onednn", type=Path, help="the built program, or else it is left out")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seconds", type=float, default=0.2, help="of sampling in a turn")
    options = parser.parse_args()
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    return options


def our_turn(anyrnn: Path, shape: Shape, threads: int, seconds: float) -> Turn:
    flags = ("--json", "--threads", threads, "--seconds", seconds)
    result = json.loads(output_of(anyrnn, "bench", *shape.flags, *flags))
    version = output_of(anyrnn, "--version").split()[-1]
    return Turn(result["seconds"], version, result["tape_bytes"])


def entries_for(shape: Shape, threads: int, options: argparse.Namespace) -> list[Entry]:
    work = (shape, threads, options.seconds)
    entries = [Entry(OURS, threads, partial(our_turn, options.anyrnn, *work))]
    if shape.standard and options.onednn:
        native = partial(onednn_peer.take_turn, options.onednn, *work)
        entries.append(Entry("oneDNN", threads, native))
    if onnxruntime_peer.supports(shape):
        job = partial(onnxruntime_peer.take_turn, *work)
        entries.append(Entry("ONNX Runtime", threads, partial(in_new_process, job)))
    for packed in {False, shape.ragged}:
        job = partial(torch_peer.take_turn, *work, packed)
        entries.append(Entry("PyTorch", threads, partial(in_new_process, job), packed))
    return entries


def check_peers(shapes: list[Shape], onednn: Path | None) -> None:
    """Makes sure that the peers are asked for the same work."""
    for shape in shapes:
        if shape.standard and onednn:
            onednn_peer.check(onednn, shape)
        if onnxruntime_peer.supports(shape):
            onnxruntime_peer.check(shape)


def enter(shapes: list[Shape], options: argparse.Namespace) -> list[Row]:
    print("Checking the peers' results against PyTorch's", file=sys.stderr)
    in_new_process(partial(check_peers, shapes, options.onednn))
    return [
        Row(shape, [each for count in THREAD_COUNTS for each in entries_for(shape, count, options)])
        for shape in shapes
    ]


def run_rounds(
    rows: list[Row], rounds: int, before_row: Callable[[Shape], None] | None = None
) -> None:
    total = rounds * (1 + FINALS_FOR_EACH_ROUND)
    for number in range(1, total + 1):
        print(f"Round {number} of {total}:", end="", file=sys.stderr)
        for row in rows:
            print(f" {row.shape.name}", end="", file=sys.stderr, flush=True)
            if before_row:
                before_row(row.shape)
            entries = row.hopefuls() if number <= rounds else row.finalists()
            # Turning the order round gives nobody the same predecessor every time.
            for entry in entries if number % 2 else reversed(entries):
                entry.turns.append(entry.take_turn())
        print(file=sys.stderr)
