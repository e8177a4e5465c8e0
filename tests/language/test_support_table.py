import re

from helpers import support_table
from helpers.support_table import PAGE

STALE = "run tools/generate_support_table.py"


def test_the_page_lists_the_registrys_ops():
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#)", PAGE.read_text(), re.M | re.S))
    assert list(sections) == support_table.PORTABLE, STALE
    for dialect, text in sections.items():
        listed = sorted(f"{dialect}.{name}" for name in re.findall(r"`(.*?)`", text))
        assert listed == support_table.ops_of(dialect), STALE
    assert support_table.other_dialects() in PAGE.read_text(), STALE


def test_the_page_gives_the_tested_bounds():
    assert support_table.bounds() in PAGE.read_text(), STALE
