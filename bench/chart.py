"""The README's charts: each shape's speed relative to the best peer, as SVG."""

import statistics
from html import escape

from shapes import Shape

WIDTH = 640
LINE = 20
TOP = 50
BARS_LEFT = 240
LONGEST_BAR = 255
COLUMN = 190

# Mid tones on no background, so that light and dark pages both suit them.
INK = "#768390"
COLOURS = {False: "#3987e5", True: "#d9772f"}  # by whether the shape trains

CELLS = {"lstm": "LSTM", "gru": "GRU", "layernorm_lstm": "layer-norm LSTM"}


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def describe(shape: Shape) -> str:
    stack = f"{shape.layers} x " if shape.layers > 1 else ""
    cell = "bi" * (shape.directions - 1) + CELLS.get(shape.cell, "RNN")
    return f"{stack}{cell} {shape.hidden}, batch {shape.batch}"


def label(shape: Shape, y: float) -> list[str]:
    return [
        text(0, y + 11, shape.name, ' font-weight="600"'),
        text(BARS_LEFT - 8, y + 11, describe(shape), ' text-anchor="end" font-size="11"'),
    ]


def bar(shape: Shape, speedup: float, left: float, y: float, unit: float) -> list[str]:
    return [
        f'<rect x="{left}" y="{y}" width="{speedup * unit:.1f}" height="14" rx="2" '
        f'fill="{COLOURS[shape.training]}"/>',
        text(left + max(speedup, 1) * unit + 6, y + 11, f"{speedup:.2f}x", ' font-weight="600"'),
    ]


def peer_line(x: float, top: float, bottom: float, peer: str) -> list[str]:
    return [
        f'<path d="M{x:.1f} {top - 5}V{bottom}" stroke="{INK}" stroke-width="1.5"/>',
        text(x, bottom + 14, peer, ' text-anchor="middle" font-size="11"'),
    ]


def page(title: str, subtitle: str, width: int, height: int, body: list[str]) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="12" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        text(0, 15, title, ' font-size="15" font-weight="600"'),
        text(0, 34, subtitle, ' font-size="11"'),
        text(width - 150, 34, "■ inference", f' fill="{COLOURS[False]}"'),
        text(width - 70, 34, "■ training", f' fill="{COLOURS[True]}"'),
        *body,
        "</svg>",
    ]
    return "\n".join(parts) + "\n"


def svg(rows: list[tuple[Shape, float, str]], device: str) -> str:
    """Each row has a shape, its speed-up and the name of its fastest peer."""
    speedups = [speedup for _, speedup, _ in rows]
    unit = LONGEST_BAR / max(1, *speedups)
    bottom = TOP + LINE * len(rows)
    body = []
    for index, (shape, speedup, peer) in enumerate(rows):
        y = TOP + LINE * index
        after = BARS_LEFT + max(speedup, 1) * unit + 48
        body += label(shape, y) + bar(shape, speedup, BARS_LEFT, y, unit)
        body.append(text(after, y + 11, peer, ' font-size="11"'))
    body += peer_line(BARS_LEFT + unit, TOP, bottom, "fastest peer")
    mean = statistics.geometric_mean(speedups)
    title = f"Speed relative to the fastest peer: {mean:.2f}x in geometric mean"
    return page(title, f"{device}, float32", WIDTH, bottom + 20, body)


def gpu_svg(shapes: list[Shape], speedups: dict[str, dict[str, float]], device: str) -> str:
    """A column of bars for each precision. `speedups` is by precision, then by shape's name."""
    largest = max(1, *(max(column.values()) for column in speedups.values()))
    unit = (COLUMN - 56) / largest
    top = TOP + LINE
    bottom = top + LINE * len(shapes)
    body = [part for index, shape in enumerate(shapes) for part in label(shape, top + LINE * index)]
    for number, (precision, column) in enumerate(speedups.items()):
        left = BARS_LEFT + COLUMN * number
        mean = statistics.geometric_mean(column.values())
        body.append(text(left, top - 10, f"{precision}: {mean:.2f}x", ' font-weight="600"'))
        for index, shape in enumerate(shapes):
            body += bar(shape, column[shape.name], left, top + LINE * index, unit)
        body += peer_line(left + unit, top, bottom, "cuDNN")
    title = "Speed relative to cuDNN's fastest algorithm, with geometric means"
    return page(title, device, max(WIDTH, BARS_LEFT + COLUMN * len(speedups)), bottom + 20, body)
