"""The benchmark's results, and their Markdown tables."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from floor import CORES, THREAD_COUNTS, Limits
from shapes import Shape
from tables import microseconds, table
from timing import Turn
from torch_face import CONVERTED, EXTRAS, FROZEN, PLAIN

OURS = "anyrnn"
PEERS = ("oneDNN", "ONNX Runtime", "PyTorch")
FAR_BEHIND = 1.5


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
    def usual_seconds(self) -> float:
        return statistics.median(turn.seconds for turn in self.turns)

    @property
    def spread(self) -> float:
        """How much slower than the best round the median one was."""
        return self.usual_seconds / self.seconds - 1


def leaders(ranked: list[Entry]) -> list[Entry]:
    return [entry for entry in ranked if entry.seconds <= FAR_BEHIND * ranked[0].seconds]


@dataclass
class Row:
    shape: Shape
    entries: list[Entry]

    def of(self, *contenders: str) -> list[Entry]:
        """Their entries, fastest first."""
        chosen = (entry for entry in self.entries if entry.contender in contenders)
        return sorted(chosen, key=lambda entry: entry.seconds)

    def hopefuls(self) -> list[Entry]:
        """All but those that are slow to time, and after two rounds far behind their contender."""
        return [
            entry
            for entry in self.entries
            if len(entry.turns) < 2
            or entry.seconds < 0.01
            or entry.seconds <= FAR_BEHIND * self.of(entry.contender)[0].seconds
        ]

    def finalists(self) -> list[Entry]:
        """Those that may yet be our best or the best peer, and anyrnn.torch if PyTorch is one."""
        peers = leaders(self.of(*PEERS))
        has_torch = any(entry.contender == "PyTorch" for entry in peers)
        return leaders(self.of(OURS)) + peers + leaders(self.of(CONVERTED) if has_torch else [])

    @property
    def best_peer(self) -> Entry:
        return self.of(*PEERS)[0]

    @property
    def speedup(self) -> float:
        return self.best_peer.seconds / self.of(OURS)[0].seconds

    @property
    def usual_speedup(self) -> float:
        """The same by the median rounds, which other load on the machine has a part in."""
        ours, theirs = (
            min(entry.usual_seconds for entry in self.finalists() if entry.contender in side)
            for side in ((OURS,), PEERS)
        )
        return theirs / ours


def mean_speedups(rows: list[Row]) -> list[str]:
    both = ([row.speedup for row in rows], [row.usual_speedup for row in rows])
    return [f"{statistics.geometric_mean(speedups):.2f}x" for speedups in both]


def time_cell(entries: list[Entry]) -> str:
    if not entries:
        return ""
    best = entries[0]
    return f"{microseconds(best.seconds)} ({best.threads}{'p' * best.packed}, {best.spread:.0%})"


def speed_table(rows: list[Row], limits: Limits) -> str:
    head = ["shape", "job", OURS, *PEERS, "floor", "of floor", "vs best peer", "by medians"]
    body = [
        [
            row.shape.name,
            "train" if row.shape.training else "infer",
            *(time_cell(row.of(contender)) for contender in (OURS, *PEERS)),
            microseconds(limits.floor(row.shape)),
            f"{limits.floor(row.shape) / row.of(OURS)[0].seconds:.0%}",
            f"{row.speedup:.2f}x",
            f"{row.usual_speedup:.2f}x",
        ]
        for row in rows
    ]
    mean = ["geometric mean", *[""] * (len(head) - 3), *mean_speedups(rows)]
    return table(head, [*body, mean])


def threads_table(rows: list[Row]) -> str:
    body = []
    for row in rows:
        entries = sorted(row.of(OURS), key=lambda entry: entry.threads)
        body.append([row.shape.name, *(microseconds(entry.seconds) for entry in entries)])
    return table([f"{OURS}, by threads", *map(str, THREAD_COUNTS)], body)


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
        f"Microseconds a call, the best of up to {rounds} rounds' medians. In brackets: "
        "the best thread count (p: packed\nsequences), and how much slower the median round was. "
        "Floor: the matrix products at peak\n"
        f"({limits.flops[1] / 1e9:.1f} GFLOP/s on one core, {limits.flops[CORES] / 1e9:.1f} on "
        f"{CORES}), or reading the weights once ({min(bandwidths):.0f} to {max(bandwidths):.0f} "
        "GB/s)."
    )


def markdown(rows: list[Row], limits: Limits, device: str) -> str:
    sections = [f"{device}\n{legend(rows, limits)}", speed_table(rows, limits)]
    sections.append(threads_table(rows))
    if training := [row for row in rows if row.shape.training]:
        sections.append(memory_table(training))
    sections += [torch_table(rows), *(extras_table(row) for row in rows if row.of(PLAIN))]
    return "\n\n".join(sections) + "\n"
