"""Times an LSTM on a GPU at sizes that are not in the suite, beside cuDNN's fastest algorithm.

Run it with `make bench-gpu-sizes`.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import gpu_report
from gpu_compare import collect, names_from, native_trials
from gpu_results import PRECISIONS, Results, Trial
from shapes import OTHER_SIZES, opencl_seconds, read_shapes
from tables import microseconds, sizes_table


def seconds_of(trials: list[Trial | None]) -> list[float]:
    return [trial.seconds if trial else float("nan") for trial in trials]


def print_table(title: str, ours: list[float], theirs: list[float]) -> None:
    ratios = [peer / own for own, peer in zip(ours, theirs, strict=True)]
    cells = (f"{microseconds(own)}, {ratio:.2f}x" for own, ratio in zip(ours, ratios, strict=True))
    print(f"\n{sizes_table(title, cells)}\n\nGeometric mean: {geometric_mean(ratios):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for program in ("anyrnn", "gpu", "opencl"):
        parser.add_argument(f"--{program}", type=Path, required=True, help="the built program")
    parser.add_argument(
        "--precisions", type=partial(names_from, PRECISIONS), default="float32,float16"
    )
    parser.set_defaults(rows=OTHER_SIZES, sections=["cudnn"])
    options = parser.parse_args()

    shapes = read_shapes(options.anyrnn, OTHER_SIZES)
    results = Results(shapes={shape.name: shape for shape in shapes})
    collect("Beside cuDNN", native_trials(options, results), results, None)
    for line in gpu_report.wrong_results(results, persistent=True):
        print(f"Timed despite its results: {line}")
    print("Microseconds, and speed against cuDNN's fastest algorithm, by hidden size")
    for precision in options.precisions:
        theirs = seconds_of([results.cudnn(shape, precision) for shape in shapes])
        ours = seconds_of([results.ours(shape, precision) for shape in shapes])
        print_table(f"CUDA, {precision}", ours, theirs)
        if precision == "float32":
            print_table("OpenCL, float32", opencl_seconds(options.opencl, 0.05, shapes), theirs)
    if faults := gpu_report.faults(results):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
