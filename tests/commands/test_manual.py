"""The snippets of the docs, their links, and the examples."""

import re
import sys

import pytest

from helpers import support

PAGES = sorted([*support.ROOT.glob("*.md"), *(support.ROOT / "docs").rglob("*.md")])


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.M | re.S)
    return [
        pytest.param(text, id=f"{page.stem}-{at}", marks=[pytest.mark.slow] * ("torch" in text))
        for page in PAGES
        for at, text in enumerate(pattern.findall(page.read_text()))
    ]


@pytest.mark.parametrize("text", blocks("python"))
def test_python_snippets_pass_their_assertions(text):
    assert "assert " in text
    if "torch_mlir" in text or 'backend="mlirun"' in text:
        support.need_module("torch_mlir")
    support.call(sys.executable, "-c", text, cwd=support.ROOT)


@pytest.mark.slow
@pytest.mark.parametrize("text", blocks("console"))
def test_commands_print_what_is_shown(text, tmp_path):
    """A line of three dots stands for output that varies."""
    (tmp_path / "examples").symlink_to(support.ROOT / "examples")
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
        line = f'PATH="{sys.prefix}/bin:$PATH"; {command}'
        done = support.call("sh", "-c", line, cwd=tmp_path, status=None)
        if absent := re.search(r"error: no (\w+) device: (.*)", done.stderr):
            support.absent(*absent.groups())
        if "gfx" in command and "ld.lld" in done.stderr:
            support.absent("rocm-tools", done.stderr)
        pattern = "(?s:.*)".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(pattern, done.stdout + done.stderr), done.stdout + done.stderr
        assert done.returncode == int("error:" in shown)


@pytest.mark.parametrize("text", blocks("sh"))
def test_ci_runs_the_commands_that_set_things_up(text):
    commands = {line.partition("#")[0].strip() for line in text.splitlines()}
    assert commands <= set((support.ROOT / ".ci/run").read_text().splitlines())


@pytest.mark.parametrize("text", blocks("mlir"))
def test_programs_are_taken_from_the_examples(text):
    assert any(text in path.read_text() for path in (support.ROOT / "examples").glob("*.mlir"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*\w|)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        text = "" if target.is_dir() else target.read_text()
        headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
        anchors = [re.sub(r"[^\w-]", "", x.replace(" ", "-")) for x in headings]
        assert not anchor or anchor in anchors, (name, anchor)


def test_the_source_files_that_the_pages_name_exist():
    folders = [support.ROOT / name for name in ("src", "tests", "tools", "benchmarks", "examples")]
    paths = "".join(f"{path}\n" for folder in folders for path in folder.rglob("*.*"))
    names = {x for page in PAGES for x in re.findall(r"`([\w/]+\.(?:py|ll))`", page.read_text())}
    assert names and not {name for name in names if f"/{name}\n" not in paths}


def test_the_numpy_example(device):
    example = support.ROOT / "examples/with_numpy.py"
    done = support.call(sys.executable, example, env={"MLIRUN_DEVICE": device})
    assert "agrees with NumPy" in done.stdout
