"""Times the first OpenCL device in float32, beside cuDNN and cuBLAS and beside our CPU device."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from statistics import geometric_mean

import torch

from gpu_results import TORCH, Results
from gpu_torch import time_eager
from shapes import Shape, opencl_seconds, output_of, read_shapes
from tables import microseconds, table

PRODUCTS = {"large": "A B", "large-at": "A transposed", "large-bt": "B transposed"}
PRODUCT_FLOPS = 2 * 4096**3


def host_seconds(options: argparse.Namespace, device: str, shape: Shape) -> float:
    command = ["bench", "--json", "--device", device, "--seconds", options.seconds, shape.name]
    return float(json.loads(output_of(options.anyrnn, *command))["seconds"])


def ratio(ours: float, theirs: float | None) -> list[str]:
    return [microseconds(theirs), f"{theirs / ours:.2f}x"] if theirs else ["", ""]


def mean_ratio(ours: list[float], theirs: list[float | None]) -> list[str]:
    ratios = [peer / own for own, peer in zip(ours, theirs, strict=True) if peer]
    return ["", f"{geometric_mean(ratios):.2f}x" if ratios else ""]


def against_cudnn(options: argparse.Namespace, shapes: list[Shape]) -> str:
    """With all arrays on the device, and a wait after each call."""
    ours = opencl_seconds(options.opencl, options.seconds, shapes)
    eager = [
        time_eager(shape, "float32", TORCH, options.seconds)
        if shape.standard and torch.cuda.is_available()
        else None
        for shape in shapes
    ]
    results = Results()
    if options.load:
        results.load(options.load)
    replays = [trial.seconds if (trial := results.cudnn(s, "float32")) else None for s in shapes]
    body = [
        [shape.name, microseconds(own), *ratio(own, first), *ratio(own, second)]
        for shape, own, first, second in zip(shapes, ours, eager, replays, strict=True)
    ]
    body.append(["geometric mean", "", *mean_ratio(ours, eager), *mean_ratio(ours, replays)])
    return table(["Shape", "OpenCL", "Eager torch.nn", "Ratio", "cuDNN's replay", "Ratio"], body)


def against_cpu(options: argparse.Namespace, shapes: list[Shape]) -> str:
    """Training on host arrays, and so with the transfers."""
    body = []
    for shape in (shape for shape in shapes if shape.training):
        ours, cpu = (host_seconds(options, device, shape) for device in ("opencl", "cpu"))
        body.append([shape.name, microseconds(ours), *ratio(ours, cpu)])
    return table(["Shape", "OpenCL with transfers", "Our CPU device", "Ratio"], body)


def product_rates(options: argparse.Namespace, device: str) -> list[float]:
    environment = {**os.environ, "ANYRNN_DEVICE": device}
    lines = subprocess.check_output([options.contractions, *PRODUCTS], env=environment, text=True)
    return [PRODUCT_FLOPS / float(line.split()[1]) / 1e6 for line in lines.splitlines()[1:]]


def against_cublas(options: argparse.Namespace) -> str:
    rates = zip(
        PRODUCTS.values(),
        *(product_rates(options, each) for each in ("opencl", "cuda")),
        strict=True,
    )
    body = [
        [name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}x"]
        for name, ours, theirs in rates
    ]
    return table(["4096 cubed, TFLOP/s", "OpenCL", "cuBLAS", "Ratio"], body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for program in ("anyrnn", "opencl", "contractions"):
        parser.add_argument(
            f"--{program}",
            type=lambda path: Path(path).resolve(),
            required=True,
            help="that program",
        )
    parser.add_argument("--seconds", type=float, default=0.2, help="for each timing")
    parser.add_argument("--load", type=Path, help="what gpu_compare.py saved on the same card")
    parser.add_argument("rows", nargs="*", help="default: the GPU rows, and large products")
    options = parser.parse_args()
    print(output_of(options.anyrnn, "devices", "--device", "opencl"), flush=True)
    shapes = read_shapes(options.anyrnn, options.rows or ["--device", "opencl"])
    print(against_cudnn(options, shapes), end="\n\n", flush=True)
    print(against_cpu(options, shapes), end="\n\n", flush=True)
    if torch.cuda.is_available() and not options.rows:
        print(against_cublas(options))


if __name__ == "__main__":
    main()
