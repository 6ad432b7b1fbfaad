"""The benchmark's results, and their Markdown tables."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from floor import CORES, Limits
from shapes import Shape
from tables import microseconds, table
from timing import Turn
from torch_face import CONVERTED, EXTRAS, FROZEN, PLAIN

OURS = "anyrnn"
PEERS = ("oneDNN", "ONNX Runtime", "PyTorch")


@dataclass
class Entry:
    """One way in which a contender runs a shape, and its turns so far."""

    contender: str
    threads: int
    take_turn: Callable[[], Turn]
    packed: bool = False
    turns: list[Turn] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return min(turn.seconds for turn in self.turns)

    @property
    def spread(self) -> float:
        """How much slower than the best round the median one was."""
        return statistics.median(turn.seconds for turn in self.turns) / self.seconds - 1


@dataclass
class Row:
    shape: Shape
    entries: list[Entry]

    def of(self, *contenders: str) -> list[Entry]:
        """Their entries, fastest first."""
        chosen = (entry for entry in self.entries if entry.contender in contenders)
        return sorted(chosen, key=lambda entry: entry.seconds)

    def is_hopeless(self, entry: Entry) -> bool:
        """Whether it is slow to time, and after two rounds far behind its contender's best."""
        if len(entry.turns) < 2 or entry.seconds < 0.01:
            return False
        return entry.seconds > 1.5 * self.of(entry.contender)[0].seconds

    @property
    def best_peer(self) -> Entry:
        return self.of(*PEERS)[0]

    @property
    def speedup(self) -> float:
        return self.best_peer.seconds / self.of(OURS)[0].seconds


def mean_speedup(rows: list[Row]) -> float:
    return statistics.geometric_mean(row.speedup for row in rows)


def time_cell(entries: list[Entry]) -> str:
    if not entries:
        return ""
    best = entries[0]
    return f"{microseconds(best.seconds)} ({best.threads}{'p' * best.packed}, {best.spread:.0%})"


def speed_table(rows: list[Row], limits: Limits) -> str:
    head = ["shape", "job", OURS, *PEERS, "floor", "of floor", "vs best peer"]
    body = [
        [
            row.shape.name,
            "train" if row.shape.training else "infer",
            *(time_cell(row.of(contender)) for contender in (OURS, *PEERS)),
            microseconds(limits.floor(row.shape)),
            f"{limits.floor(row.shape) / row.of(OURS)[0].seconds:.0%}",
            f"{row.speedup:.2f}x",
        ]
        for row in rows
    ]
    mean = ["geometric mean", *[""] * (len(head) - 2), f"{mean_speedup(rows):.2f}x"]
    return table(head, [*body, mean])


def memory_table(rows: list[Row]) -> str:
    body = []
    for row in rows:
        ours, theirs = (
            min(entry.turns[0].kept_bytes for entry in row.of(name)) for name in (OURS, "PyTorch")
        )
        body.append(
            [row.shape.name, f"{ours / 1e6:.1f}", f"{theirs / 1e6:.1f}", f"{ours / theirs:.2f}"]
        )
    return table(["kept for backward, MB", OURS, "PyTorch", "ratio"], body)


def torch_table(rows: list[Row]) -> str:
    ratios = [row.of("PyTorch")[0].seconds / row.of(CONVERTED)[0].seconds for row in rows]
    contenders = ("PyTorch", CONVERTED, FROZEN)
    body = [
        [row.shape.name, *(time_cell(row.of(name)) for name in contenders), f"{ratio:.2f}x"]
        for row, ratio in zip(rows, ratios, strict=True)
    ]
    mean = ["geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}x"]
    return table(["from PyTorch", *contenders, "not frozen, vs PyTorch"], [*body, mean])


def extras_table(row: Row) -> str:
    plain = row.of(PLAIN)[0].seconds
    names = {PLAIN: PLAIN, CONVERTED: "the traced cell"} | {each: f"with {each}" for each in EXTRAS}
    body = [
        [name, time_cell(row.of(way)), f"{row.of(way)[0].seconds / plain:.2f}"]
        for way, name in names.items()
    ]
    return table([f"at the size of {row.shape.name}", CONVERTED, "ratio"], body)


def legend(rows: list[Row], limits: Limits) -> str:
    entries = [entry for row in rows for entry in row.entries]
    versions = {
        entry.contender: entry.turns[0].version
        for entry in entries
        if entry.contender in (OURS, *PEERS)
    }
    rounds = max(len(entry.turns) for entry in entries)
    bandwidths = [rate / 1e9 for rate in limits.bandwidth.values()]
    return (
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}; float32.\n"
        f"Microseconds a call, the best of {rounds} rounds' medians. In brackets: "
        "the better thread count (p: packed\nsequences), and how much slower the median round was. "
        "Floor: the matrix products at peak\n"
        f"({limits.flops[1] / 1e9:.1f} GFLOP/s on one core, {limits.flops[CORES] / 1e9:.1f} on "
        f"{CORES}), or reading the weights once ({min(bandwidths):.0f} to {max(bandwidths):.0f} "
        "GB/s)."
    )


def markdown(rows: list[Row], limits: Limits, device: str) -> str:
    sections = [f"{device}\n{legend(rows, limits)}", speed_table(rows, limits)]
    if training := [row for row in rows if row.shape.training]:
        sections.append(memory_table(training))
    sections += [torch_table(rows), *(extras_table(row) for row in rows if row.of(PLAIN))]
    return "\n\n".join(sections) + "\n"
