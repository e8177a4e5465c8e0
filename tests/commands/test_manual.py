"""The snippets of the docs, their links, and the examples."""

import re
import sys

import pytest
import support

PAGES = [support.ROOT / "README.md", *sorted((support.ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.M | re.S)
    return [
        pytest.param(text, id=f"{page.stem}-{at}")
        for page in PAGES
        for at, text in enumerate(pattern.findall(page.read_text()))
    ]


@pytest.mark.parametrize("text", blocks("python"))
def test_python_snippets_pass_their_assertions(text):
    assert "assert " in text
    support.call(sys.executable, "-c", text, cwd=support.ROOT)


@pytest.mark.parametrize("text", blocks("console"))
def test_commands_print_what_is_shown(text):
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
        line = f'PATH="{sys.prefix}/bin:$PATH"; {command}'
        done = support.call("sh", "-c", line, cwd=support.ROOT, status=int("error:" in shown))
        assert done.stdout + done.stderr == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*\w|)(?:#([\w-]+))?\)", page.read_text()):
        text = (page.parent / name if name else page).read_text()
        headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
        assert not anchor or anchor in [x.replace(" ", "-") for x in headings], (name, anchor)


def test_the_numpy_example(device):
    example = support.ROOT / "examples/with_numpy.py"
    done = support.call(sys.executable, example, env={"MLIRUN_DEVICE": device})
    assert "agrees with NumPy" in done.stdout
