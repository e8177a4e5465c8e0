"""A pass's options, which are the fields of its dataclass, to and from their text."""

from __future__ import annotations

from dataclasses import Field, field, fields
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

_T = TypeVar("_T")

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def only(default: _T) -> _T:
    """The field of an option of upstream's whose other values mlirun cannot obey."""
    return field(default=default, metadata={"is_fixed": True})


def with_underscores(default: _T) -> _T:
    """The field of one of the few options that upstream spells so."""
    return field(default=default, metadata={"keeps_underscores": True})


def options_of(kind: Any) -> dict[str, Field[Any]]:
    """Those of a pass or pipeline, by upstream's spelling."""
    return {
        each.name if "keeps_underscores" in each.metadata else each.name.replace("_", "-"): each
        for each in fields(kind)
    }


def can_obey(option: Field[Any], value: object) -> bool:
    return "is_fixed" not in option.metadata or value == option.default


def value_of(kind: type, option: Field[Any], words: list[str] | None) -> Any:
    """`words` are the parts of the text between commas. Raises ValueError with what is expected."""
    type = get_type_hints(kind)[option.name]
    if get_origin(type) is UnionType:
        type = get_args(type)[0]
    if get_origin(type) is tuple and words is not None:
        return tuple(_scalar(get_args(type)[0], word) for word in words if word)
    return _scalar(type, None if words is None else ",".join(words))


def _scalar(type: Any, text: str | None) -> Any:
    if type is bool:
        if (value := _BOOLEANS.get((text or "true").lower())) is None:
            raise ValueError("true or false")
        return value
    if get_origin(type) is Literal and text not in get_args(type):
        raise ValueError(f"one of {', '.join(get_args(type))}")
    if type is int and not (text and text.removeprefix("-").isdecimal() and len(text) < 22):
        raise ValueError("an integer")
    if text is None:
        raise ValueError("a value")
    return int(text) if type is int else text


def options_text(step: Any) -> str:
    """Those that differ from their defaults."""
    values = {name: (getattr(step, x.name), x.default) for name, x in options_of(step).items()}
    return " ".join(f"{name}={_text(x)}" for name, (x, default) in values.items() if x != default)


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"{{{text}}}" if " " in text else text
