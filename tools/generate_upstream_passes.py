"""Write the names of upstream's passes, by which mlirun tells one that it lacks from a typo.

python tools/generate_upstream_passes.py
"""

import re
import subprocess
from pathlib import Path

NAMES = Path(__file__).parents[1] / "src/mlirun/passes/manager/upstream_passes.txt"


def listed_passes(tool: str = "mlir-opt-22") -> dict[str, list[str]]:
    """Each pass and pipeline in the tool's help, with its options."""
    text = subprocess.run([tool, "--help"], capture_output=True, text=True, check=True).stdout
    entries = re.findall(r"^ {6}--([\w-]+)(.*?)(?=^ {0,6}-|\Z)", text, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r"^ {8}--?([\w-]+)", rest, re.MULTILINE) for name, rest in entries}


if __name__ == "__main__":
    NAMES.write_text("".join(f"{name}\n" for name in sorted(listed_passes())))
