"""The benchmark's kernels at ragged sizes, and the page that it writes."""

from xml.etree import ElementTree

import pytest

import mlirun
from benchmarks import cases, chart, report


@pytest.mark.parametrize("name", cases.MAKERS)
def test_a_kernel_gives_numpys_answer(name, device):
    case = cases.MAKERS[name](*cases.RAGGED[name])
    output = case.output()
    try:
        program = mlirun.compile(case.path(), device)
    except mlirun.CompileError as error:
        if name == "scan" and device == "vulkan" and "spans 32 lanes" in str(error):
            pytest.skip("no Vulkan device with subgroups of 32")
        raise
    program[name](*case.inputs, output)
    case.check(output)


def line(what, ratio, hardware):
    return f"| {what} | 1 ms | Peer | 1 ms | {ratio} | {hardware} |\n"


def test_a_run_replaces_only_its_own_rows():
    add, scan, new = line("`add`", 1, "A"), line("`scan`", 1, "A"), line("`add`", 0.5, "B")
    page = "# Title\n\n## `cpu`\n\nProse.\n\n## `other`\n\nMore.\n"
    page = report.updated(report.updated(page, "cpu", [add, scan]), "other", [add])
    page = report.updated(report.updated(page, "cpu", [new]), "last", [scan])
    assert page == (
        f"# Title\n\n## `cpu`\n\nProse.\n\n{report.HEADER}{new}{scan}\n"
        f"## `other`\n\nMore.\n\n{report.HEADER}{add}\n## `last`\n\n{report.HEADER}{scan}"
    )
    words = {element.text for element in ElementTree.fromstring(chart.drawn(page))}
    assert {"cpu against Peer", "2.00", "1.00"} <= words


def test_the_chart_shows_the_page():
    assert chart.PATH.read_text() == chart.drawn(report.PAGE.read_text())
