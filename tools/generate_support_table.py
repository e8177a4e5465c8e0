"""Write docs/support.md: which op compiles for which device, and each device's error bounds.

python tools/generate_support_table.py
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from helpers import support_table  # noqa: E402

if __name__ == "__main__":
    support_table.PAGE.write_text(support_table.page(support_table.compiled_places()))
