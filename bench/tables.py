"""Markdown tables, and the numbers in them."""

from collections.abc import Iterator

from shapes import HIDDEN_SIZES, JOBS_AND_BATCHES


def table(head: list[str], body: list[list[str]]) -> str:
    """Padded, so that it also reads well on a terminal. Only the first column is left-aligned."""
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    lines = []
    for cells in (head, rule, *body):
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)


def sizes_table(title: str, cells: Iterator[str]) -> str:
    """A cell for each of shapes.OTHER_SIZES."""
    body = [
        [f"{job}, batch {batch}", *(next(cells) for _ in HIDDEN_SIZES)]
        for job, batch in JOBS_AND_BATCHES
    ]
    return table([title, *map(str, HIDDEN_SIZES)], body)


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"
