"""The barriers of the amdgpu dialect."""

from __future__ import annotations

from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Attribute
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define
from mlirun.syntax.properties import Property

_ATTRIBUTE, _NEWER_ATTRIBUTE = "amdgpu.sched_barrier_opt", "rocdl.sched_group_mask"
# The kinds of instruction that may be moved across a scheduling barrier, from the lowest bit up.
_KINDS = (
    "non_mem_non_sideffect", "valu", "salu", "mfma_wmma", "all_vmem", "vmem_read", "vmem_write",
    "all_ds", "ds_read", "ds_write", "transcendental",
)  # fmt: skip


def _mask(text: str) -> int | None:
    words = {word.strip().replace("sideeffect", "sideffect") for word in text.split("|")} - {"none"}
    return sum(1 << _KINDS.index(word) for word in words) if words <= set(_KINDS) else None


class _Allowed(Property):
    """`<valu|salu>`, as a mask. Later releases leave out the brackets, and use it in rocdl too."""

    def decode(self, attribute: Attribute) -> int | None:
        if isinstance(attribute, DialectAttr) and attribute.name in (_ATTRIBUTE, _NEWER_ATTRIBUTE):
            return _mask(attribute.body or "")
        return None

    def encode(self, value: int) -> Attribute:
        return DialectAttr(_ATTRIBUTE, self.text(value)[1:-1])

    def parse(self, parser: AttributeParser) -> int:
        start = parser.start
        text = parser.verbatim() if parser.token == "<" else parser.keyword(self.description)
        while parser.accept("|"):
            text += f"|{parser.keyword()}"
        mask = _mask(text)
        if mask is None:
            raise parser.error(f"expected {self.description}", start)
        return mask

    def text(self, value: int) -> str:
        return f"<{'|'.join(x for at, x in enumerate(_KINDS) if value >> at & 1) or 'none'}>"


ALLOWED = _Allowed(f"<none>, or some of <{'|'.join(_KINDS)}>")

define("amdgpu.lds_barrier", "", "attrs")
define(
    "amdgpu.sched_barrier",
    "",
    "allow = $opts attrs",
    props={"opts": ALLOWED},
)
