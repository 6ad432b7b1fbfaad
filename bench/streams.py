"""Times streams beside the float32 peers and ONNX Runtime's int8 LSTM, all on one thread.

Run it with `make bench-streams`. Contenders alternate as in compare.py.
"""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onednn_peer
import onnxruntime_peer
import torch_peer
from shapes import Shape, output_of, read_shapes
from tables import table
from timing import Turn, in_new_process

WEIGHTS = ("float32", "float16", "int8")
FLOAT32_PEERS = ("oneDNN", "ONNX Runtime", "PyTorch")
INT8_PEER = "ONNX Runtime int8"

Times = dict[str, list[float]]  # by contender, one for each round


def peers_for(shape: Shape, options: argparse.Namespace) -> dict[str, Callable[[], Turn]]:
    work = (shape, 1, options.seconds)
    jobs = {
        "ONNX Runtime": partial(onnxruntime_peer.take_turn, *work),
        "PyTorch": partial(torch_peer.take_turn, *work, False),
    }
    if shape.cell == "lstm":  # it has no quantised GRU
        jobs[INT8_PEER] = partial(onnxruntime_peer.take_turn, *work, True)
    native = partial(onednn_peer.take_turn, options.onednn, *work)
    return {"oneDNN": native} | {name: partial(in_new_process, job) for name, job in jobs.items()}


def check_peers(shapes: list[Shape], onednn: Path) -> None:
    for shape in shapes:
        onednn_peer.check(onednn, shape)
        onnxruntime_peer.check(shape)
        if shape.cell == "lstm":
            onnxruntime_peer.check_int8(shape)


def run_round(shape: Shape, times: Times, options: argparse.Namespace) -> None:
    for weights in WEIGHTS:
        flags = ("--stream", weights, "--json", "--seconds", options.seconds)
        result = json.loads(output_of(options.anyrnn, "bench", shape.name, *flags))
        times[weights].append(result["seconds"])
        times[f"{weights} tail"].append(result["tail_seconds"])
    for name, take_turn in peers_for(shape, options).items():
        times[name].append(take_turn().seconds)


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.1f}"


def report(results: dict[str, Times]) -> str:
    """Everyone gets their best round's median. The percentile is that of our middle round."""
    peers = [*FLOAT32_PEERS, INT8_PEER]
    ours, theirs = [], []
    for name, times in results.items():
        best = {contender: min(each) for contender, each in times.items()}
        theirs.append([name, *(microseconds(best[p]) if p in best else "" for p in peers)])
        for weights in WEIGHTS:
            tail = statistics.median(times[f"{weights} tail"])
            ratio = min(best[peer] for peer in FLOAT32_PEERS) / best[weights]
            cells = [microseconds(best[weights]), microseconds(tail), f"{ratio:.2f}x"]
            ours.append([f"{name}, {weights}", *cells])
    head = ["Shape, weights", "Median", "99.9th percentile", "Against the best float32 peer"]
    return f"{table(head, ours)}\n\n{table(['Shape', *peers], theirs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="of shapes.tsv; only streaming ones are timed")
    for program in ("anyrnn", "onednn"):
        parser.add_argument(f"--{program}", type=Path, required=True, help="the built program")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="of sampling in a turn")
    options = parser.parse_args()
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")

    shapes = [shape for shape in read_shapes(options.anyrnn, options.rows) if shape.carried]
    if not shapes:
        return
    in_new_process(partial(check_peers, shapes, options.onednn))
    results: dict[str, Times] = {shape.name: defaultdict(list) for shape in shapes}
    for number in range(1, options.rounds + 1):
        print(f"Streams, round {number} of {options.rounds}", file=sys.stderr)
        for shape in shapes:
            run_round(shape, results[shape.name], options)
    device = output_of(options.anyrnn, "devices", "--threads", 1).splitlines()[0]
    print(f"\nStreams, in microseconds a call, on {device}\n\n{report(results)}")


if __name__ == "__main__":
    main()
