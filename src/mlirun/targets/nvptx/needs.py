"""The oldest chip and PTX version that have an instruction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mlirun.ir.core import Operation


class Need(NamedTuple):
    pattern: str
    chip: int
    ptx: int
    is_exact: bool = False  # Only that chip has it, with the suffix `a`.


_NEEDS = (
    Need(r"\bwgmma\.", 90, 80, is_exact=True),
    Need(r"\bsetmaxnreg\.", 90, 80),
    Need(r"\bfence\.proxy\.tensormap", 90, 83),
    Need(r"\.cp_mask", 100, 86),
    Need(r"\bcp\.async\.bulk(\.tensor\.\dd)?\.shared::cta\.global", 90, 86),
    Need(r"\bmbarrier\.[\w.]*relaxed", 90, 87),
    Need(r"async\.bulk|\bmbarrier\.(try_wait|[\w.]*_tx)|\belect\.|\.tensormap|\bmapa\b", 90, 80),
    Need(r"\.n?cluster|::cluster|\bfence\.proxy\.async|\bstmatrix|\bgriddepcontrol", 90, 80),
    Need(r"\bmma\.sync\.aligned\.m16n8k\d+\.\w+\.\w+\.f64", 90, 78),
    Need(r"\bmma\.sync[\w.]*\.e[45]m", 89, 87),
    Need(r"\.e[45]m[23]x2", 89, 81),
    Need(r"\bmbarrier\.|\bcp\.async|\bmma\.sp|\.and\.popc|::evict_", 80, 74),
    Need(r"mma\.[\w.]*\.(tf32|bf16|f64)|\bmma\.sync\.aligned\.m16n8k(16|32|64|128|256)", 80, 70),
    Need(r"\bfence\.proxy\.alias", 70, 75),
    Need(r"\bldmatrix|\bmma\.sync\.aligned\.(?!m8n8k4)", 75, 65),
    Need(r"wmma\.[\w.]*\.[su](8|32)", 72, 63),
    Need(r"mma\.", 70, 64),
)


def _text(op: Operation) -> str:
    if op.name.startswith("nvvm.wmma"):
        return f"{op.name}.{op.props.get('eltype') or op['eltypeA']}"
    if op.name.startswith("nvvm.read") and "cluster" in op.name:
        return op.name
    return str(op.props.get("asm_string") or op.props.get("intrin", ""))


def needs_of(module: Operation) -> Iterator[tuple[Operation, str, Need]]:
    """For each kind of special instruction: an op that has it, its name, and what it needs."""
    found = {text: op for op in reversed(module.walk()) if (text := _text(op))}
    for text, op in found.items():
        for word in re.findall(r"[a-z][\w:]*(?:\.[\w:]+)+", text):
            for need in _NEEDS:
                if re.search(need.pattern, word):
                    yield op, word, need
