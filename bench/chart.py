"""The README's chart: each shape's speed relative to the best peer, as SVG."""

from html import escape

from report import Row, mean_speedup

WIDTH = 640
LINE = 20
TOP = 50
BARS_LEFT = 240
LONGEST_BAR = 255

# Mid tones on no background, so that light and dark pages both suit them.
INK = "#768390"
COLOURS = {False: "#3987e5", True: "#d9772f"}  # by whether the shape trains

CELLS = {"lstm": "LSTM", "gru": "GRU", "layernorm_lstm": "layer-norm LSTM"}


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def describe(row: Row) -> str:
    shape = row.shape
    stack = f"{shape.layers} x " if shape.layers > 1 else ""
    cell = "bi" * (shape.directions - 1) + CELLS.get(shape.cell, "RNN")
    return f"{stack}{cell} {shape.hidden}, batch {shape.batch}"


def bar(row: Row, y: float, unit: float) -> list[str]:
    length = row.speedup * unit
    label = BARS_LEFT + max(length, unit) + 6
    return [
        text(0, y + 11, row.shape.name, ' font-weight="600"'),
        text(BARS_LEFT - 8, y + 11, describe(row), ' text-anchor="end" font-size="11"'),
        f'<rect x="{BARS_LEFT}" y="{y}" width="{length:.1f}" height="14" rx="2" '
        f'fill="{COLOURS[row.shape.training]}"/>',
        text(label, y + 11, f"{row.speedup:.2f}x", ' font-weight="600"'),
        text(label + 42, y + 11, row.best_peer.contender, ' font-size="11"'),
    ]


def svg(rows: list[Row], device: str) -> str:
    unit = LONGEST_BAR / max(1, *(row.speedup for row in rows))
    bottom = TOP + LINE * len(rows)
    peer = BARS_LEFT + unit
    title = f"Speed relative to the fastest peer: {mean_speedup(rows):.2f}x in geometric mean"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 20}" '
        f'viewBox="0 0 {WIDTH} {bottom + 20}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="12" fill="{INK}">',
        f"<title>{title}</title>",
        text(0, 15, title, ' font-size="15" font-weight="600"'),
        text(0, 34, f"{device}, float32", ' font-size="11"'),
        text(WIDTH - 150, 34, "■ inference", f' fill="{COLOURS[False]}"'),
        text(WIDTH - 70, 34, "■ training", f' fill="{COLOURS[True]}"'),
    ]
    for index, row in enumerate(rows):
        parts += bar(row, TOP + LINE * index, unit)
    parts += [
        f'<path d="M{peer:.1f} {TOP - 5}V{bottom}" stroke="{INK}" stroke-width="1.5"/>',
        text(peer, bottom + 14, "fastest peer", ' text-anchor="middle" font-size="11"'),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
