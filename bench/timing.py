"""How the Python peers are timed: as in cli/timing.c, and each turn in a process of its own."""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

WARM_CALLS = 2
WARM_SHARE = 0.4
FEWEST_SAMPLES = 3
MOST_SAMPLES = 255

Result = TypeVar("Result")


@dataclass(frozen=True)
class Turn:
    """What one contender measured in one round."""

    seconds: float
    version: str
    kept_bytes: int = 0  # from forward to backward


def median_call_seconds(call: Callable[[], object], seconds: float) -> float:
    warm_calls = 0
    start = perf_counter()
    while warm_calls < WARM_CALLS or perf_counter() - start < WARM_SHARE * seconds:
        call()
        warm_calls += 1
    estimate = (perf_counter() - start) / warm_calls
    repeats = 1 + int(seconds / MOST_SAMPLES / estimate)

    samples: list[float] = []
    start = perf_counter()
    while len(samples) < FEWEST_SAMPLES or (
        len(samples) < MOST_SAMPLES and perf_counter() - start < seconds
    ):
        before = perf_counter()
        for _ in range(repeats):
            call()
        samples.append((perf_counter() - before) / repeats)
    return statistics.median(samples)


def in_new_process(job: Callable[[], Result]) -> Result:
    """Returns once the process has ended, so none of its threads spins into the next turn."""
    context = multiprocessing.get_context("forkserver")
    # Not anyrnn.torch itself: loaded before a fork, it would keep off PyTorch's threads.
    context.set_forkserver_preload(["torch", "torch._dynamo", "onnx", "onnxruntime"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(job).result()
