"""Times whole ONNX models with and without anyrnn's provider: generated ones, and any named.

python bench/onnx_models.py vad.onnx --input input=1x576 --input sr=16000
"""

import argparse
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from tables import microseconds, table
from timing import median_call_seconds

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
NUMBERS = {"float": "float32", "double": "float64"}
TURN_SECONDS = 0.005
FEWEST_TURNS = 3

Feeds = dict[str, Any]


@dataclass(frozen=True)
class Stack:
    """Recurrent nodes one after another, each with its states as inputs and outputs."""

    operator: str
    hidden: int
    steps: int = 1
    batch: int = 1
    nodes: int = 1
    directions: int = 1
    fed_weights: bool = False
    dense: int = 0  # the width of a product after each node, which wakes the runtime's threads
    dtype: str = "float32"

    def __str__(self) -> str:
        words = [f"{'Bi' * (self.directions - 1)}{self.operator} {self.hidden}"]
        words += [f"{self.nodes} nodes"] * (self.nodes > 1)
        words += [f"{self.steps} steps"] * (self.steps > 1)
        words += [f"batch {self.batch}"] * (self.batch > 1)
        words += ["run-time weights"] * self.fed_weights + ["dense layers"] * (self.dense > 0)
        return ", ".join(words + [self.dtype] * (self.dtype != "float32"))


STACKS = [
    *(Stack(operator, hidden) for operator in GATES for hidden in (4, 16)),
    Stack("LSTM", 8, batch=4),
    Stack("GRU", 8, directions=2),
    Stack("RNN", 4, batch=2, directions=2),
    Stack("RNN", 4, batch=64),
    Stack("LSTM", 8, fed_weights=True),
    Stack("RNN", 4, fed_weights=True),
    Stack("RNN", 4, nodes=100),
    Stack("GRU", 8, nodes=100),
    Stack("LSTM", 16, nodes=100),
    Stack("GRU", 8, batch=33, nodes=16, directions=2),
    Stack("RNN", 256),
    Stack("LSTM", 128),
    Stack("LSTM", 256),
    Stack("LSTM", 512),
    Stack("LSTM", 128, dtype="float16"),
    Stack("LSTM", 128, fed_weights=True),
    Stack("LSTM", 128, batch=16, fed_weights=True),
    Stack("LSTM", 128, batch=64, fed_weights=True),
    Stack("GRU", 512, fed_weights=True),
    Stack("LSTM", 32, steps=512),
    Stack("GRU", 192, steps=100),
    Stack("LSTM", 512, steps=50, dense=512),
    Stack("LSTM", 128, steps=50, batch=8, fed_weights=True),
    Stack("LSTM", 128, steps=50, nodes=2, directions=2, dense=256),
    Stack("LSTM", 256, steps=50, batch=16, nodes=2, directions=2, dense=512),
]


def generate(stack: Stack) -> tuple[bytes, Feeds]:
    random = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return (random.uniform(-1, 1, shape) / shape[-1] ** 0.5).astype(stack.dtype)

    directions, hidden = stack.directions, stack.hidden
    width, rows = directions * hidden, GATES[stack.operator] * hidden
    feeds = {"x0": draw(stack.steps, stack.batch, width)}
    constants = {"joined": np.array([stack.steps, stack.batch, width])}
    nodes, outputs = [], [f"x{stack.nodes}"]
    for k in range(stack.nodes):
        weights = {
            f"W{k}": draw(directions, rows, width),
            f"R{k}": draw(directions, rows, hidden),
            f"B{k}": draw(directions, 2 * rows),
        }
        (feeds if stack.fed_weights else constants).update(weights)
        states = [f"{kind}{k}" for kind in ("hc" if stack.operator == "LSTM" else "h")]
        feeds |= {name: draw(directions, stack.batch, hidden) for name in states}
        finals = [f"next_{name}" for name in states]
        outputs += finals
        nodes.append(
            helper.make_node(
                stack.operator,
                [f"x{k}", *weights, "", *states],
                [f"y{k}", *finals],
                hidden_size=hidden,
                direction="bidirectional" if directions == 2 else "forward",
            )
        )
        after: list[tuple[str, list[str], dict[str, Any]]] = [("Reshape", ["joined"], {})]
        if directions == 2:
            after.insert(0, ("Transpose", [], {"perm": [0, 2, 1, 3]}))
        if stack.dense:
            constants |= {f"U{k}": draw(width, stack.dense), f"V{k}": draw(stack.dense, width)}
            after += [("MatMul", [f"U{k}"], {}), ("Relu", [], {}), ("MatMul", [f"V{k}"], {})]
        names = [f"y{k}", *(f"y{k}_{i}" for i in range(len(after) - 1)), f"x{k + 1}"]
        for i, (operator, operands, attributes) in enumerate(after):
            nodes.append(
                helper.make_node(operator, [names[i], *operands], [names[i + 1]], **attributes)
            )
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(stack.dtype))
    graph = helper.make_graph(
        nodes,
        "stack",
        [helper.make_tensor_value_info(name, kind, array.shape) for name, array in feeds.items()],
        [helper.make_tensor_value_info(name, kind, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString(), feeds


def shared_threads() -> Any:
    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    return options


def feeds_for(path: Path, given: dict[str, str]) -> Feeds:
    random = np.random.default_rng(0)
    feeds = {}
    for each in onnxruntime.InferenceSession(path, shared_threads()).get_inputs():
        name = each.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(NUMBERS.get(name, name))
        if not each.shape:
            feeds[each.name] = np.array(float(given.get(each.name, 1))).astype(dtype)
            continue
        shape = [size if isinstance(size, int) else 1 for size in each.shape]
        if each.name in given:
            shape = [int(size) for size in given[each.name].split("x")]
        feeds[each.name] = random.uniform(0, 0.5, shape).astype(dtype)
    return feeds


def compare(model: bytes | Path, feeds: Feeds, threads: int, seconds: float) -> list[str]:
    """The two take brief turns, so that both meet the same noise."""
    import anyrnn.onnxruntime  # not before the pool is sized, since this starts the runtime

    options = shared_threads()
    ours = [(anyrnn.onnxruntime.PROVIDER, {"threads": threads})]
    sessions = (
        onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]),
        anyrnn.onnxruntime.InferenceSession(model, options, ours),
    )
    for wanted, got in zip(*(session.run(None, feeds) for session in sessions), strict=True):
        tolerance = 2e-3 if got.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)

    calls = [partial(session.run, None, feeds) for session in sessions]
    turns: list[list[float]] = []
    start = perf_counter()
    while len(turns) < FEWEST_TURNS or perf_counter() - start < seconds:
        turns.append([median_call_seconds(call, TURN_SECONDS) for call in calls])
    before, after = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(stock / own for stock, own in turns)
    return [microseconds(before), microseconds(after), f"{ratio:.2f}"]


def name_of(source: Path | Stack) -> str:
    return source.name if isinstance(source, Path) else str(source)


def compare_all(
    sources: list[Path | Stack], given: dict[str, str], threads: int, seconds: float
) -> list[list[str]]:
    """The sessions share their threads, or one's would spin into the other's turn. A process can
    size that pool only once."""
    onnxruntime.set_global_thread_pool_sizes(threads, 1)
    rows = []
    for source in sources:
        model, feeds = (
            (source, feeds_for(source, given)) if isinstance(source, Path) else generate(source)
        )
        rows.append(compare(model, feeds, threads, seconds))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL.onnx")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=2x3",
        help="an input's shape, or a scalar's value; free sizes are otherwise 1",
    )
    parser.add_argument("--only", default="", help="only the models whose names hold this")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    arguments = parser.parse_args()
    given = dict(each.split("=", 1) for each in arguments.input)
    sources = [each for each in [*arguments.models, *STACKS] if arguments.only in name_of(each)]

    head, body = ["Model"], [[name_of(source)] for source in sources]
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            rows = process.submit(compare_all, sources, given, threads, arguments.seconds).result()
        head += [f"Stock, {threads} thread{'s' * (threads > 1)}", "anyrnn", "Ratio"]
        body = [left + right for left, right in zip(body, rows, strict=True)]
    print(f"Microseconds for each run, on ONNX Runtime {onnxruntime.__version__}\n")
    print(table(head, body))


if __name__ == "__main__":
    main()
