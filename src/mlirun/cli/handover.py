"""The shell pipe that has upstream's `mlir-opt` take the steps which mlirun lacks."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby

from mlirun.passes.manager.base import Foreign, Nested, Step
from mlirun.passes.manager.text import pipeline_text


def _leaves(steps: Sequence[Step]) -> Iterator[tuple[Step, Step]]:
    """Each pass, and that pass alone inside the same nesting."""
    for step in steps:
        if isinstance(step, Nested):
            yield from ((x, Nested(step.anchor, [nested])) for x, nested in _leaves(step.inner))
        else:
            yield step, step


def refusal(steps: Sequence[Step], flags: Sequence[str], file: str, output: str) -> str | None:
    """`flags` are those that name the steps, unless a `--pass-pipeline` did."""
    leaves = list(_leaves(steps))
    lacking = [step.lacking for step, _ in leaves if isinstance(step, Foreign)]
    if not lacking:
        return None
    commands = []
    for is_foreign, group in groupby(enumerate(leaves), lambda x: isinstance(x[1][0], Foreign)):
        chosen = {at: nested for at, (_, nested) in group}
        whole = f"--pass-pipeline={pipeline_text(list(chosen.values()), None)}"
        words = [flags[at] for at in chosen] if flags else [whole]
        commands.append(["mlir-opt" if is_foreign else "mlirun-opt", *words])
    commands[0][1:1] = [file] * (file != "-")
    commands[-1] += ["-o", output] * (output != "-")
    pipe = " | ".join(map(shlex.join, commands))
    return f"mlirun does not have {' or '.join(dict.fromkeys(lacking))}; use this pipe:\n  {pipe}"
