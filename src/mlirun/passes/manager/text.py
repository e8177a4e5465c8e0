"""Upstream's text for passes: `builtin.module(cse,gpu.module(some-pass{option=1 flag}))`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import mlirun.dialects  # noqa: F401  It makes the ops findable.
from mlirun.ir.definition import REGISTRY
from mlirun.passes.manager import registry
from mlirun.passes.manager.base import Foreign, Nested, Pass, Pipeline, Step
from mlirun.passes.manager.options import can_obey, options_of, options_text, value_of
from mlirun.passes.manager.registry import PipelineError
from mlirun.support.errors import suggestion
from mlirun.targets.target import DEFAULT, Target

_STEP = re.compile(r"\s*([\w.-]+)\s*(?:\((.*)\)|\{(.*)\})?\s*", re.DOTALL)
_DUMP_HEADING = re.compile(r"\A\s*Pass Manager with \d+ passes:")
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_DEEPEST_NESTING = 32


def parse_pipeline(text: str) -> list[Step]:
    """The steps to run on the top module."""
    match parse_steps(_DUMP_HEADING.sub("", text)):
        case [Nested("builtin.module" | "any", inner)]:
            return list(inner)
    raise PipelineError(f"wrap the pipeline in the op that it runs on: 'builtin.module({text})'")


def make_step(name: str, options: str = "") -> Pass | Pipeline:
    """A pass or pipeline from its name, and options such as `chip=sm_90 fast`."""
    options = _unquoted(options)
    if registry.is_only_upstream(name):
        return Foreign(name, options, f"upstream's pass '{name}'")
    kind = registry.find(name)
    known, values = options_of(kind), dict[str, Any]()
    for word in filter(None, _split(options, " \t\n")):
        spelt, equals, text = word.partition("=")
        option = known.get(spelt) or known.get(spelt.replace("_", "-"))
        option = option or known.get(spelt.replace("-", "_"))
        if option is None:
            listed = f"; it takes {', '.join(known)}" if known else ""
            hint = suggestion(spelt, known) or listed
            raise PipelineError(f"'{name}' has an unknown option '{spelt}'{hint}")
        try:
            value = value_of(kind, option, _split(_unquoted(text), ",") if equals else None)
        except ValueError as wanted:
            message = f"option '{spelt}' of '{name}' cannot be '{text}'; it needs {wanted}"
            raise PipelineError(message) from None
        if not can_obey(option, value):
            return Foreign(name, options, f"the option '{word}' of '{name}'")
        is_repeated = isinstance(value, tuple) and option.name in values
        values[option.name] = values[option.name] + value if is_repeated else value
    try:
        return kind(**values)
    except ValueError as error:
        raise PipelineError(f"'{name}' {error}") from None


def pipeline_text(steps: Sequence[Step], target: Target | None = DEFAULT) -> str:
    """The inverse of `parse_pipeline`. Named pipelines are spelt out for a `target`."""
    return f"builtin.module({','.join(_texts(steps, target))})"


def _texts(steps: Sequence[Step], target: Target | None) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Pipeline) and target:
            yield from _texts(step.steps(target), target)
        elif isinstance(step, Nested):
            yield f"{step.anchor}({','.join(_texts(step.inner, target))})"
        elif isinstance(step, Foreign):
            yield step.text
        else:
            options = options_text(step)
            yield step.name + (f"{{{options}}}" if options else "")


def _unquoted(text: str) -> str:
    is_wrapped = len(text) > 1 and text[0] + text[-1] in ('""', "''", "{}")
    return text[1:-1] if is_wrapped else text


def parse_steps(text: str, depth: int = 0) -> list[Step]:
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
            steps.append(Nested(name, parse_steps(inner, depth + 1)))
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
