"""Trials that run in PyTorch on a GPU: eager layers, and a compiled loop's graph replay."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence

import anyrnn.torch
from gpu_results import COMPILED, CONVERTED, EAGER, FAILED, TIMED, TORCH, Trial
from shapes import Shape
from timing import median_call_seconds
from torch_face import NormedCell
from torch_peer import forward_of, new_input, new_module, normed_forward, whole_call

DEVICE = "cuda"
TYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16}
EAGER_LIMIT_SECONDS = 30
COMPILE_LIMIT_SECONDS = 120
MOST_RESTARTS = 4

# In a worker process: the graph that it captured, and the call whose tensors that reads.
captured: list[tuple[torch.cuda.CUDAGraph, Callable[[], object]]] = []


def new_gpu_input(shape: Shape, precision: str) -> Tensor:
    """Also sets this process's use of TF32."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    with torch.device(DEVICE):
        return new_input(shape).to(TYPES.get(precision, torch.float32))


def eager_forward(
    shape: Shape, x: Tensor, contender: str
) -> tuple[Callable[[], Tensor], list[Tensor]]:
    """Returns the call, and what it reads: the input, then the parameters."""
    if not shape.standard:
        traced = anyrnn.torch.Recurrent(NormedCell(shape).to(x))
        zeros = x.new_zeros(shape.batch, shape.hidden)
        return lambda: traced(x, (zeros, zeros))[0], [x, *traced.parameters()]
    with torch.device(DEVICE):
        stock = new_module(shape).to(x.dtype)
    module = anyrnn.torch.convert(stock) if contender == CONVERTED else stock
    if shape.ragged:  # packed beforehand, at no cost
        sequence = pack_padded_sequence(x, sorted(shape.lengths, reverse=True))
        return lambda: module(sequence)[0].data, [sequence.data, *module.parameters()]
    return forward_of(module, shape, x), [x, *module.parameters()]


def awaited_seconds(call: Callable[[], object], seconds: float) -> float:
    def call_and_wait() -> None:
        call()
        torch.cuda.synchronize()

    call_and_wait()  # this one compiles
    return median_call_seconds(call_and_wait, seconds)


def time_eager(shape: Shape, precision: str, contender: str, seconds: float) -> float:
    call = whole_call(shape, *eager_forward(shape, new_gpu_input(shape, precision), contender))
    with torch.inference_mode(not shape.training):
        return awaited_seconds(call, seconds)


def capture_loop(shape: Shape, precision: str) -> float:
    # A few small kernels compile sooner than a pool of compilers starts.
    from torch._inductor import config

    config.compile_threads = 1
    # Autograd runs on the stream of the forward pass, so everything is made on that of the capture.
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = new_gpu_input(shape, precision)
        forward, parts = normed_forward(shape, x, compiled=True)
        call = whole_call(shape, forward, [x, *parts.parameters()])
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        call()
    captured.append((graph, call))
    return 0


def time_captured(seconds: float) -> float:
    """Queues several replays for each wait, as the native program hides their launches too."""
    graph, _ = captured[-1]
    replays = 8
    return awaited_seconds(lambda: [graph.replay() for _ in range(replays)], seconds) / replays


def new_process() -> ProcessPoolExecutor:
    """Not forked: CUDA would fail in it if anything had touched CUDA before."""
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


def attempt(job: Callable[[], float], limit_seconds: int) -> float | str:
    """The job's result, or why it failed. Ends the process if it hangs or leaves CUDA unusable."""
    signal.alarm(limit_seconds)
    try:
        result: float | str = job()
    except Exception as failure:
        result = f"{type(failure).__name__}: {failure}".partition("\n")[0]
    try:
        torch.cuda.synchronize()
    except RuntimeError as failure:
        raise BrokenProcessPool(str(failure).partition("\n")[0]) from failure
    finally:
        signal.alarm(0)
    return result


def outcome_of(future: Future[float | str]) -> tuple[float | str, bool]:
    """The result of an attempt, and whether its process can take another."""
    try:
        return future.result(), True
    except BrokenProcessPool as failure:
        return f"crashed or ran past the time limit: {failure}", False


def trial_of(shape: Shape, precision: str, contender: str, way: str, result: float | str) -> Trial:
    if isinstance(result, str):
        return Trial(shape.name, precision, contender, way, FAILED, note=result)
    return Trial(shape.name, precision, contender, way, TIMED, seconds=result)


def eager_trials(shapes: list[Shape], precisions: list[str], seconds: float) -> Iterator[Trial]:
    """In one process for as long as it lives, since starting CUDA takes longer than a trial."""
    waiting = [
        (shape, precision, contender)
        for shape in shapes
        for precision in precisions
        for contender in ((TORCH, CONVERTED) if shape.standard else (CONVERTED,))
    ]
    for _ in range(1 + MOST_RESTARTS):
        with new_process() as process:
            alive = True
            while waiting and alive:
                case = waiting.pop(0)
                job = partial(time_eager, *case, seconds)
                result, alive = outcome_of(process.submit(attempt, job, EAGER_LIMIT_SECONDS))
                yield trial_of(*case, EAGER, result)
    yield from (trial_of(*case, EAGER, "skipped after too many crashes") for case in waiting)


def loop_trials(shapes: list[Shape], precisions: list[str], seconds: float) -> Iterator[Trial]:
    """Compiles in a process for each precision, all at once, then times them one by one."""
    cases = [(shape, each) for shape in shapes if not shape.standard for each in precisions]
    with ExitStack() as stack:
        processes = [stack.enter_context(new_process()) for _ in cases]
        futures = [
            process.submit(attempt, partial(capture_loop, *case), COMPILE_LIMIT_SECONDS)
            for process, case in zip(processes, cases, strict=True)
        ]
        captures = [outcome_of(future)[0] for future in futures]
        for process, case, result in zip(processes, cases, captures, strict=True):
            if not isinstance(result, str):
                job = partial(time_captured, seconds)
                result, _ = outcome_of(process.submit(attempt, job, EAGER_LIMIT_SECONDS))
            yield trial_of(*case, TORCH, COMPILED, result)


def describe_machine() -> dict[str, str]:
    return {"card": torch.cuda.get_device_name(), TORCH: str(torch.__version__).partition("+")[0]}
