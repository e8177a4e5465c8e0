"""The charts of docs/performance.md: each kernel's speed over its peer's, from the page's tables.

Run as a module, this redraws them from the page as it is.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import cases, harness, linalg_cases, model_cases, report

IMAGES = report.PAGE.with_name("images")
TOP, PANEL, LINE, MARGIN = 52, 250, 22, 44
BLUE, GREEN, ORANGE = "#0072b2", "#009e73", "#d55e00"


class Chart(NamedTuple):
    path: Path
    names: list[str]
    left: int  # The room for the names.
    # The title, the benchmark, what its rows end in, perhaps before a colon, and the colour.
    panels: list[tuple[str, str, str, str]]
    mean: str | None = harness.MEAN


KERNELS = Chart(
    IMAGES / "kernels.svg",
    list(cases.MAKERS),
    120,
    [
        ("cpu", "cpu", "", BLUE),
        ("CUDA", "kernels", " on CUDA", GREEN),
        ("Vulkan", "kernels", " on Vulkan", ORANGE),
    ],
)
LINALG = Chart(
    IMAGES / "linalg.svg",
    linalg_cases.MAIN,
    230,
    [("CUDA", "linalg", " on CUDA", GREEN), ("cpu", "linalg", " on cpu", BLUE)],
    f"{harness.MEAN} of the f32 cases",
)
MODELS = Chart(
    IMAGES / "models.svg",
    list(model_cases.MODELS),
    110,
    [
        ("f16", "models", " in f16 on CUDA: a call", GREEN),
        ("f16", "models", " in f16 on CUDA: a call, beside `torch.compile`", GREEN),
        ("f32", "models", " in f32 on CUDA: a call, beside `torch.compile`", GREEN),
        ("f32", "models", " in f32 on cpu: a call", BLUE),
    ],
    None,
)


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words.replace("`", "")}</text>'


def _panel(
    left: int, lines: int, title: str, rows: dict[int, list[str]], colour: str
) -> Iterator[str]:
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
    yield f'<path d="M{even:.1f} {TOP - 4}v{LINE * lines + 2}" stroke="#444"/>'


def drawn(page: str, chart: Chart = KERNELS) -> str:
    labels = [*(f"`{name}`" for name in chart.names), *filter(None, [chart.mean])]
    left = chart.left
    width, height = left + PANEL * len(chart.panels), TOP + LINE * len(labels) + 28
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(_text(left - 8, TOP + at * LINE + 12, label, "end") for at, label in enumerate(labels)),
        _text(width / 2, height - 8, "Times as fast as the peer: longer to the right is better"),
    ]
    for place, (title, benchmark, ending, colour) in enumerate(chart.panels):
        lines = map(report.cells, report.lines_of(page, benchmark))
        table = {x: cells for cells in lines for x in (cells[0], cells[0].partition(":")[0])}
        wanted = enumerate(label + ending for label in labels)
        if rows := {at: table[what] for at, what in wanted if what in table}:
            parts += _panel(left + place * PANEL, len(labels), title, rows, colour)
    return "\n".join([*parts, "</svg>\n"])


def charts_of(page: str) -> list[Chart]:
    """Those for which the page has a table."""
    every = KERNELS, LINALG, MODELS
    return [x for x in every if any(report.lines_of(page, name) for _, name, _, _ in x.panels)]


def write(page: str) -> None:
    for chart in charts_of(page):
        chart.path.write_text(drawn(page, chart))


if __name__ == "__main__":
    write(report.PAGE.read_text())
