"""The GPU benchmark's Markdown tables."""

import math
import statistics
from collections.abc import Callable
from functools import partial

from gpu_results import (
    COMPILED,
    CONVERTED,
    CUDNN,
    DEFAULT,
    EAGER,
    FAILED,
    NO_CLUSTERS,
    OURS,
    TIMED,
    TORCH,
    Results,
    Trial,
)
from shapes import Shape
from tables import microseconds, table

# About ten times the relative L2 error that cuDNN itself shows against its float32 results.
TOLERANCES = {"float32": 1e-4, "tf32": 5e-3, "float16": 5e-3, "bfloat16": 4e-2}
LETTERS = {"standard": " S", "static": " P", "small_h": " H", "dynamic": " D"}

# Finds a contender's trial for a shape and a precision, if it was timed.
Finder = Callable[[Shape, str], Trial | None]


def finder(results: Results, contender: str, variant: str) -> Finder:
    return partial(results.timed, contender=contender, variant=variant)


def shapes_of(results: Results, standard: bool) -> list[Shape]:
    return [shape for shape in results.shapes.values() if shape.standard == standard]


def speedups(shapes: list[Shape], precision: str, ours: Finder, peer: Finder) -> dict[str, float]:
    pairs = {shape.name: (ours(shape, precision), peer(shape, precision)) for shape in shapes}
    return {name: b.seconds / a.seconds for name, (a, b) in pairs.items() if a and b}


def time_cell(trial: Trial | None) -> str:
    return microseconds(trial.seconds) + LETTERS.get(trial.variant, "") if trial else "-"


def mean_cell(ratios: dict[str, float], rows: int) -> str:
    if not ratios:
        return "-"
    missing = f" (of {len(ratios)})" if len(ratios) < rows else ""
    return f"{statistics.geometric_mean(ratios.values()):.2f}x{missing}"


def speed_table(
    results: Results, shapes: list[Shape], ours: Finder, peer: Finder, peer_name: str
) -> str:
    """Three columns for each precision. Empty if our side was never timed."""
    precisions = results.precisions
    if not any(ours(shape, each) for shape in shapes for each in precisions):
        return ""
    head, mean = ["shape"], ["geometric mean"]
    body = [[shape.name] for shape in shapes]
    for precision in precisions:
        ratios = speedups(shapes, precision, ours, peer)
        head += [precision, peer_name, "ratio"]
        mean += ["", "", mean_cell(ratios, len(shapes))]
        for cells, shape in zip(body, shapes, strict=True):
            cells += [time_cell(ours(shape, precision)), time_cell(peer(shape, precision))]
            cells.append(f"{ratios[shape.name]:.2f}x" if shape.name in ratios else "-")
    return table(head, [*body, mean] if len(body) > 1 else body)


def detail_table(results: Results, shapes: list[Shape], cell: Callable[[Shape, Trial], str]) -> str:
    """A column for each precision, about anyrnn's trials with its default schedules."""
    found = [[results.ours(shape, each) for each in results.precisions] for shape in shapes]
    body = [
        [shape.name, *(cell(shape, trial) if trial else "-" for trial in trials)]
        for shape, trials in zip(shapes, found, strict=True)
        if any(trials)
    ]
    return table(["shape", *results.precisions], body) if body else ""


def memory_cell(results: Results, shape: Shape, ours: Trial) -> str:
    fastest = results.cudnn(shape, ours.precision)
    if not fastest:
        return f"{ours.working_bytes / 1e6:.1f}"
    least = min(trial.working_bytes for trial in results.algorithms(shape, ours.precision))
    sizes = (ours.working_bytes, fastest.working_bytes, least)
    return f"{' / '.join(f'{size / 1e6:.1f}' for size in sizes)} ({sizes[0] / least:.2f})"


def call_cell(_: Shape, ours: Trial) -> str:
    firsts = f"{ours.warming_seconds:.2f} / {ours.first_seconds:.2f}"
    return f"{microseconds(ours.eager_seconds)}; {firsts}"


def error_cell(shape: Shape, ours: Trial) -> str:
    errors = ours.errors if shape.training else ours.errors[:1]
    return " / ".join(f"{error:.0e}" for error in errors) if ours.checked else "-"


def tolerance(shape: Shape, precision: str) -> float:
    """Rounding flips a proportional share of ReLU's slopes, so that error goes with the root."""
    flips = shape.cell == "rnn_relu" and shape.training
    return math.sqrt(TOLERANCES[precision]) if flips else TOLERANCES[precision]


def is_persistent_cudnn(trial: Trial) -> bool:
    return trial.contender == CUDNN and trial.variant != "standard"


def wrong_results(results: Results, persistent: bool) -> list[str]:
    """Those of cuDNN's persistent algorithms, which are timed all the same, or all the others."""
    found = []
    for trial in results.trials.values():
        allowed = tolerance(results.shapes[trial.row], trial.precision)
        is_wrong = trial.outcome == TIMED and not trial.worst_error <= allowed
        if is_wrong and is_persistent_cudnn(trial) == persistent:
            found.append(f"{trial}: error {trial.worst_error:.1e}, expected at most {allowed:.0e}")
    return found


def faults(results: Results) -> list[str]:
    """What failed or gave wrong results. Only cuDNN's persistent algorithms may."""
    return wrong_results(results, persistent=False) + [
        f"{trial}: {trial.note}"
        for trial in results.trials.values()
        if trial.outcome == FAILED and not is_persistent_cudnn(trial)
    ]


def unfinished(results: Results) -> list[str]:
    """cuDNN's algorithms that are missing for another reason than refusing the shape."""
    return [
        f"{trial}: {trial.note}"
        for trial in results.trials.values()
        if trial.contender == CUDNN
        and trial.outcome == FAILED
        and "NOT_SUPPORTED" not in trial.note
    ]


def describe_machine(results: Results, *libraries: str) -> str:
    machine = results.machine
    versions = [f"{name} {machine[name]}" for name in libraries if name in machine]
    return ", ".join([machine.get("card", "unknown card"), *versions])


def speed_sections(results: Results) -> dict[str, str]:
    layers, cells = shapes_of(results, standard=True), shapes_of(results, standard=False)
    default, plain = finder(results, OURS, DEFAULT), finder(results, OURS, NO_CLUSTERS)
    eager, loop = finder(results, CONVERTED, EAGER), finder(results, TORCH, COMPILED)
    speed = partial(speed_table, results)
    return {
        "Graph replays beside cuDNN's fastest algorithm: S standard, P persistent static, H that "
        "for\nsmall H, D persistent dynamic.": speed(layers, default, results.cudnn, CUDNN),
        f"The same without clusters ({NO_CLUSTERS}).": speed(layers, plain, results.cudnn, CUDNN),
        f"Eager {CONVERTED} beside eager torch.nn.": speed(
            layers, eager, finder(results, TORCH, EAGER), "torch.nn"
        ),
        "Graph replays beside a PyTorch loop whose cell is compiled.": speed(
            cells, default, loop, "loop"
        ),
        "That cell without clusters.": speed(cells, plain, loop, "loop"),
        f"That cell in eager {CONVERTED}, beside the loop's graph replay.": speed(
            cells, eager, loop, "loop"
        ),
    }


def detail_sections(results: Results) -> dict[str, str]:
    shapes = list(results.shapes.values())
    training = [shape for shape in shapes if shape.training]
    detail = partial(detail_table, results)
    return {
        "Training memory in MB, workspace plus what is kept for backward: anyrnn / cuDNN's fastest"
        "\nalgorithm / its smallest (anyrnn over the smallest).": detail(
            training, partial(memory_cell, results)
        ),
        "An eager call from C; then the first call in seconds: while filling the kernel cache, in"
        "\nparallel with other shapes / from that cache.": detail(shapes, call_cell),
        "Relative L2 difference from cuDNN's standard algorithm: output / input's gradient / worst"
        "\nparameter's gradient.": detail(shapes_of(results, standard=True), error_cell),
        "Algorithms left out:": "\n".join(f"- {line}" for line in unfinished(results)),
        "Algorithms timed despite wrong results:": "\n".join(
            f"- {line}" for line in wrong_results(results, persistent=True)
        ),
        "Faults:": "\n".join(f"- {line}" for line in faults(results)),
    }


def markdown(results: Results) -> str:
    machine = describe_machine(results, OURS, CUDNN, TORCH)
    sections = speed_sections(results) | detail_sections(results)
    parts = [f"{machine}.\nMedian microseconds a call. A column named for a precision is anyrnn's."]
    parts += [f"{title}\n\n{body}" for title, body in sections.items() if body]
    return "\n\n".join(parts) + "\n"
