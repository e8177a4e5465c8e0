"""Leaving large constants out of printed IR, which then serves only for reading."""

from __future__ import annotations

from typing import Any

from mlirun.ir.attributes import ArrayAttr, DenseAttr, DictAttr, ResourceAttr
from mlirun.ir.core import Operation
from mlirun.syntax.resources import ELIDED


class _Elided(DenseAttr):
    def __str__(self) -> str:
        return f"dense_resource<{ELIDED}> : {self.type}"


def without_large_constants(module: Operation, most_elements: int) -> Operation:
    def shortened(item: Any) -> Any:
        match item:
            case DenseAttr() if not isinstance(item, ResourceAttr) and not item.is_splat:
                return _Elided(item.type, item.data) if item.count > most_elements else item
            case ArrayAttr() | DictAttr():
                return type(item)(shortened(item.items))
        return tuple(map(shortened, item)) if type(item) is tuple else item

    copy = module.clone({})
    for op in copy.walk():
        for entries in (op.props, op.attrs):
            entries.update({name: shortened(value) for name, value in entries.items()})
    return copy
