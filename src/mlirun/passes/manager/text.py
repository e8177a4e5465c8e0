"""Upstream's text for passes: `builtin.module(cse,gpu.module(some-pass{option=1 flag}))`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import mlirun.dialects  # noqa: F401  It makes the ops findable.
from mlirun.ir.definition import REGISTRY
from mlirun.passes.manager import registry
from mlirun.passes.manager.base import Nested, Pass, Pipeline, Step
from mlirun.passes.manager.registry import PipelineError
from mlirun.support.errors import suggestion
from mlirun.targets.target import DEFAULT, Target

_STEP = re.compile(r"\s*([\w.-]+)\s*(?:\((.*)\)|\{(.*)\})?\s*", re.DOTALL)
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_DEEPEST_NESTING = 32


def parse_pipeline(text: str) -> list[Step]:
    """The steps to run on the top module."""
    steps = _parse_steps(text, 0)
    match steps:
        case [Nested("builtin.module" | "any", inner)]:
            return list(inner)
    raise PipelineError(f"wrap the pipeline in the op that it runs on: 'builtin.module({text})'")


def make_step(name: str, options: str = "") -> Pass | Pipeline:
    """A pass or pipeline from its name, and options such as `chip=sm_90 fast`."""
    kind = registry.find(name)
    known = {field.name.replace("_", "-"): field for field in fields(kind)}
    values = {}
    for word in filter(None, _split(_unquoted(options), " \t\n")):
        option, equals, text = word.partition("=")
        option = option.replace("_", "-")  # Upstream spells a few options with underscores.
        if option not in known:
            listed = f"; it takes {', '.join(known)}" if known else ""
            hint = suggestion(option, known) or listed
            raise PipelineError(f"'{name}' has an unknown or unsupported option '{option}'{hint}")
        field = known[option]
        try:
            values[field.name] = _value(str(field.type), _unquoted(text) if equals else None)
        except (KeyError, ValueError):
            raise PipelineError(f"option '{option}' of '{name}' cannot be '{text}'") from None
    try:
        return kind(**values)
    except ValueError as error:
        raise PipelineError(f"'{name}' {error}") from None


def pipeline_text(steps: Sequence[Step], target: Target = DEFAULT) -> str:
    """The inverse of `parse_pipeline`, with named pipelines spelt out."""
    return f"builtin.module({','.join(_texts(steps, target))})"


def _texts(steps: Sequence[Step], target: Target) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Pipeline):
            yield from _texts(step.steps(target), target)
        elif isinstance(step, Nested):
            yield f"{step.anchor}({','.join(_texts(step.inner, target))})"
        else:
            options = " ".join(
                f"{field.name.replace('_', '-')}={_value_text(getattr(step, field.name))}"
                for field in fields(step)
                if getattr(step, field.name) != field.default
            )
            yield step.name + (f"{{{options}}}" if options else "")


def _value_text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"{{{text}}}" if " " in text else text


def _value(type: str, text: str | None) -> Any:
    if type.startswith("bool"):
        return True if text is None else _BOOLEANS[text.lower()]
    if text is None:
        raise ValueError
    if type.startswith("tuple"):
        return tuple(_value(type[len("tuple[") :], each) for each in _split(text, ",") if each)
    return int(text) if type.startswith("int") else text


def _unquoted(text: str) -> str:
    is_wrapped = len(text) > 1 and text[0] + text[-1] in ('""', "''", "{}")
    return text[1:-1] if is_wrapped else text


def _parse_steps(text: str, depth: int) -> list[Step]:
    if depth > _DEEPEST_NESTING:
        raise PipelineError("the pipeline is nested too deeply")
    steps: list[Step] = []
    for part in _split(text, ",") if text.strip() else ():
        match = _STEP.fullmatch(part)
        if match is None:
            raise PipelineError(f"expected a pass in the pipeline, but found '{part.strip()}'")
        name, inner, options = match.groups()
        if inner is None:
            steps.append(make_step(name, options or ""))
        elif name == "any" or REGISTRY.find(name):
            steps.append(Nested(name, _parse_steps(inner, depth + 1)))
        else:
            raise PipelineError(f"cannot nest passes under the unknown op '{name}'")
    return steps


def _split(text: str, separators: str) -> list[str]:
    """`text` cut at each separator that is outside all brackets and quotes."""
    parts, start = [], 0
    awaited: list[str] = []
    for at, char in enumerate(text):
        if awaited and char == awaited[-1]:
            awaited.pop()
        elif awaited and awaited[-1] in "'\"":
            continue
        elif char in _CLOSERS or char in "'\"":
            awaited.append(_CLOSERS.get(char, char))
        elif char in _CLOSERS.values():
            raise PipelineError(f"unexpected '{char}' in '{text}'")
        elif char in separators and not awaited:
            parts.append(text[start:at])
            start = at + 1
    if awaited:
        raise PipelineError(f"missing '{awaited[-1]}' in '{text}'")
    return [*parts, text[start:]]
