"""Times anyrnn on a GPU beside cuDNN and PyTorch. Run it with `make bench [ROWS="tts lm"]`.

The sections are cudnn (graph replays of anyrnn and cuDNN), plain (those of anyrnn without clusters
as well), eager (anyrnn.torch and torch.nn) and loop (a compiled PyTorch loop, for custom cells).
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from time import perf_counter

import chart
import gpu_report
from gpu_results import CUDNN, DEFAULT, NO_CLUSTERS, PRECISIONS, Results, Trial
from shapes import output_of, read_shapes

SECTIONS = ("cudnn", "plain", "eager", "loop")


def cudnn_version(program: str, environment: dict[str, str]) -> list[int]:
    """Empty if the program can't start in that environment."""
    answer = subprocess.run([program, "--version"], env=environment, capture_output=True)
    return [int(part) for part in answer.stdout.split(b".")] if answer.returncode == 0 else []


def with_newest_cudnn(program: str) -> dict[str, str]:
    """An environment that finds the cuDNN beside PyTorch, if that is newer than the system's."""
    wheels = importlib.util.find_spec("nvidia")
    environments = [dict(os.environ)]
    for folder in (wheels and wheels.submodule_search_locations) or []:
        paths = [f"{folder}/cudnn/lib", os.environ.get("LD_LIBRARY_PATH")]
        environments.append(os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, paths))})
    return max(environments, key=lambda environment: cudnn_version(program, environment))


def native_trials(options: argparse.Namespace, results: Results) -> Iterator[Trial]:
    command = [options.gpu, *options.rows, "--warm", "--json", "--schedules", DEFAULT]
    command += ["--precisions", ",".join(options.precisions)]
    if "plain" in options.sections:
        command += ["--schedules", NO_CLUSTERS]
    environment = with_newest_cudnn(options.gpu)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as program:
        for line in program.stdout or []:
            if line.startswith('{"card"'):
                results.describe_machine(json.loads(line))
            elif line.startswith('{"row"'):
                yield Trial(**json.loads(line))
            else:
                print(line, end="", file=sys.stderr)
    if program.returncode != 0:
        raise subprocess.CalledProcessError(program.returncode, command)


def collect(title: str, trials: Iterator[Trial], results: Results, saved: Path | None) -> None:
    """Shows progress, and saves after each row, so that an interrupted run loses little."""
    start = perf_counter()
    print(f"{title}:", end=" ", file=sys.stderr, flush=True)
    for row, trials_of_row in groupby(trials, lambda trial: trial.row):
        print(row, end=" ", file=sys.stderr, flush=True)
        for trial in trials_of_row:
            results.add(trial)
        if saved:
            results.save(saved)
    print(f"({perf_counter() - start:.0f} s)", file=sys.stderr)


def measure(options: argparse.Namespace, results: Results) -> None:
    names = output_of(options.gpu, "--list", *options.rows).split()
    shapes = read_shapes(Path(options.anyrnn), names)
    results.shapes |= {shape.name: shape for shape in shapes}
    if {"cudnn", "plain"} & {*options.sections}:
        collect("Beside cuDNN", native_trials(options, results), results, options.save)
    if not {"eager", "loop"} & {*options.sections}:
        return

    import gpu_torch  # only here, so that the rest needs neither PyTorch nor the package

    results.describe_machine(gpu_torch.describe_machine())
    work = (shapes, options.precisions, options.seconds)
    if "eager" in options.sections:
        collect("Beside torch.nn", gpu_torch.eager_trials(*work), results, options.save)
    if "loop" in options.sections:
        collect("Beside a compiled loop", gpu_torch.loop_trials(*work), results, options.save)


def draw(results: Results, path: Path) -> None:
    shapes = gpu_report.shapes_of(results, standard=True)
    speedups = {
        precision: gpu_report.speedups(shapes, precision, results.ours, results.cudnn)
        for precision in results.precisions
    }
    if not shapes or not speedups or any(len(each) < len(shapes) for each in speedups.values()):
        print(f"Left {path} alone: some rows have no result", file=sys.stderr)
        return
    device = f"{gpu_report.describe_machine(results, CUDNN)}, CUDA graph replays"
    path.write_text(chart.gpu_svg(shapes, speedups, device), encoding="utf-8")
    print(f"Drew {path}", file=sys.stderr)


def names_from(known: tuple[str, ...], text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if not names or not {*names} <= {*known}:
        raise argparse.ArgumentTypeError(f"got '{text}', expected some of {', '.join(known)}")
    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="names from shapes.tsv (default: the GPU rows)")
    for program in ("anyrnn", "gpu"):
        parser.add_argument(f"--{program}", type=os.path.abspath, help="the built program")
    parser.add_argument("--sections", type=partial(names_from, SECTIONS), default=SECTIONS)
    parser.add_argument(
        "--precisions", type=partial(names_from, PRECISIONS), default="float32,float16,bfloat16"
    )
    parser.add_argument("--seconds", type=float, default=0.08, help="of sampling in PyTorch")
    parser.add_argument("--chart", type=Path, help="where to draw the SVG, if no rows are named")
    parser.add_argument("--save", type=Path, help="where to write the raw results, as JSON")
    parser.add_argument(
        "--load",
        type=Path,
        action="append",
        default=[],
        help="saved results to start from; without the programs, nothing more is measured",
    )
    options = parser.parse_args()
    if bool(options.anyrnn) != bool(options.gpu) or not (options.gpu or options.load):
        parser.error("give --anyrnn and --gpu, or --load, or all three")
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    return options


def main() -> None:
    options = parse_options()
    results = Results()
    for path in options.load:
        results.load(path)
    try:
        if options.gpu:
            measure(options, results)
    finally:  # what was measured before a failure is still worth having
        if options.save:
            results.save(options.save)
        if results.trials:
            print(f"\n{gpu_report.markdown(results)}")
    if options.chart and not options.rows:
        draw(results, options.chart)
    if faults := gpu_report.faults(results):
        sys.exit(f"{len(faults)} trials failed or gave wrong results")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:  # the program has said why
        sys.exit(f"{failure.cmd[0]} ended with status {failure.returncode}")
