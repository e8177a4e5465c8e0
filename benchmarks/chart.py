"""The chart of docs/performance.md: each kernel's speed over its peer's, from the page's tables."""

import math
from collections.abc import Iterator

from benchmarks import cases, harness, report

PATH = report.PAGE.with_suffix(".svg")
# The title, the benchmark, what its rows end in, and the colour.
PANELS = (
    ("cpu", "cpu", "", "#0072b2"),
    ("CUDA", "kernels", " on CUDA", "#009e73"),
    ("Vulkan", "kernels", " on Vulkan", "#d55e00"),
)
LABELS = [*(f"`{name}`" for name in cases.MAKERS), harness.MEAN]
LEFT, TOP, PANEL, LINE, MARGIN = 120, 52, 250, 22, 44
WIDTH, HEIGHT = LEFT + PANEL * len(PANELS), TOP + LINE * len(LABELS) + 28


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words.replace("`", "")}</text>'


def _panel(left: int, title: str, rows: dict[int, list[str]], colour: str) -> Iterator[str]:
    """Bars from a line at equal speed, on a logarithmic scale."""
    speeds = {at: 1 / float(cells[4]) for at, cells in rows.items()}
    logs = [math.log(speed) for speed in (0.8, 1.25, *speeds.values())]
    scale = (PANEL - 2 * MARGIN) / (max(logs) - min(logs))
    even = left + MARGIN - min(logs) * scale
    _, _, peer, _, _, hardware = next(iter(rows.values()))
    yield _text(left + PANEL / 2, 18, f"{title} against {peer}")
    yield _text(left + PANEL / 2, 36, hardware)
    for at, speed in speeds.items():
        end, y = even + math.log(speed) * scale, TOP + at * LINE
        box = f'x="{min(even, end):.1f}" y="{y}" width="{abs(end - even):.1f}" height="{LINE - 6}"'
        yield f'<rect {box} fill="{colour}"/>'
        yield _text(max(even, end) + 4, y + 12, f"{speed:.2f}", "start")
    yield f'<path d="M{even:.1f} {TOP - 4}v{LINE * len(LABELS) + 2}" stroke="#444"/>'


def drawn(page: str) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(_text(LEFT - 8, TOP + at * LINE + 12, label, "end") for at, label in enumerate(LABELS)),
        _text(WIDTH / 2, HEIGHT - 8, "Times as fast as the peer: longer to the right is better"),
    ]
    for place, (title, benchmark, ending, colour) in enumerate(PANELS):
        table = {cells[0]: cells for cells in map(report.cells, report.lines_of(page, benchmark))}
        wanted = enumerate(label + ending for label in LABELS)
        if rows := {at: table[what] for at, what in wanted if what in table}:
            parts += _panel(LEFT + place * PANEL, title, rows, colour)
    return "\n".join([*parts, "</svg>\n"])
