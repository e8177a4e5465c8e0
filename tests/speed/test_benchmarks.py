"""The benchmark's kernels at ragged sizes, and the page that it writes."""

from xml.etree import ElementTree

import pytest

import mlirun
from benchmarks import cases, chart, linalg, linalg_cases, linalg_compile, report

from helpers import support


@pytest.mark.slow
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


SMALL_LINALG = [
    linalg_cases.product("batch", 5, 6, 7, batch=2),
    linalg_cases.product("transposed", 5, 6, 7, "bf16", transposed=True),
    linalg_cases.product("integers", 17, 8, 16, "i8"),
    linalg_cases.dense_layer("dense", 9),
    linalg_cases.with_vector("vecmat", 9),
    linalg_cases.convolution("strided", 2, 3, 4, 3, 2, 5, "f16", "nhwc_fhwc"),
    linalg_cases.convolution("grouped", 2, 4, 6, 3, 1, 5, "f32", "ngchw_gfchw", 2, dilation=2),
    linalg_cases.convolution("depthwise", 2, 4, 4, 3, 1, 5, "f32", "nhwc_hwc", 4),
    linalg_cases.max_pool("pool", 2, 3, 4),
    linalg_cases.sums("total", (5, 7), 0, 1),
    linalg_cases.argmax("argmax", (5, 7)),
    linalg_cases.layer_norm("norm", (5, 7)),
    linalg_cases.strided_copy("copy", 6),
    linalg_cases.transpose("permute", (2, 3, 4, 5), (0, 2, 3, 1)),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", SMALL_LINALG, ids=lambda case: case.key)
def test_a_linalg_case_and_its_peer_do_the_same_work(case):
    support.need_module("torch")
    tensors = linalg.arguments(case, "cpu")
    linalg.check(case, tensors, linalg.our_call(case, tensors, "cpu", dynamic=True))
    with pytest.raises(linalg.WrongResult):
        linalg.check(case, tensors, lambda: None)


def test_the_linalg_sections_name_cases_that_exist():
    on_cpu, on_gpu = (set(linalg_cases.cases(on_gpu)) for on_gpu in (False, True))
    assert {*linalg.DYNAMIC, *linalg_compile.KEYS} <= on_cpu <= on_gpu
    assert {*linalg.VULKAN, *linalg_cases.MAIN} <= on_gpu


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


def test_the_linalg_chart_takes_only_rows_against_torch():
    whats = "`matmul` on CUDA: large", "`matmul` on CUDA with dynamic sizes: large"
    page = report.updated("", "linalg", [line(whats[0], 0.5, "A"), line(whats[1], 0.25, "A")])
    assert chart.charts_of(page) == [chart.LINALG]
    words = {element.text for element in ElementTree.fromstring(chart.drawn(page, chart.LINALG))}
    assert "2.00" in words and "4.00" not in words


def test_the_charts_show_the_page():
    page = report.PAGE.read_text()
    for each in chart.charts_of(page):
        assert each.path.read_text() == chart.drawn(page, each)
