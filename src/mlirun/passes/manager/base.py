"""What a pass is, and how a list of them runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from mlirun.ir.core import Operation
from mlirun.support.errors import CompileError
from mlirun.targets.target import DEFAULT, Target

if TYPE_CHECKING:
    from mlirun.analysis.aliases import Aliases


@dataclass
class Context:
    """What passes may ask of their surroundings."""

    target: Target = DEFAULT
    # Told of the whole module after each pass.
    after_pass: Callable[[str, Operation], None] | None = None
    # Given each by-product of compiling a kernel module: a file name and its contents.
    keep: Callable[[str, bytes], None] | None = None
    # The chip of the NVIDIA card in this machine, if there is one.
    local_chip: Callable[[], str | None] = lambda: None
    before_pass: Callable[[str, Operation], None] | None = None
    # What `aliases_around` has found. A pass that runs on each function so finds it only once.
    aliases: dict[Operation, Aliases] = field(default_factory=dict)


@dataclass(frozen=True)
class Pass:
    """A subclass with options is a frozen dataclass, whose fields they are, with `-` for `_`."""

    name: ClassVar[str]
    anchor: ClassVar[str | None] = None  # The only kind of op that it can run on.

    def run(self, op: Operation, context: Context) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Foreign(Pass):
    """A step that only upstream's tool can take."""

    name = "foreign"

    called: str
    options: str
    lacking: str

    @property
    def text(self) -> str:
        return self.called + (f"{{{self.options}}}" if self.options else "")

    def run(self, op: Operation, context: Context) -> None:
        raise CompileError(f"mlirun does not have {self.lacking}", op.loc)


@dataclass(frozen=True)
class Pipeline:
    """A named list of passes, with options like those of a pass."""

    name: ClassVar[str]

    def steps(self, target: Target) -> Sequence[Step]:
        raise NotImplementedError


@dataclass(frozen=True)
class Nested:
    """Steps that run on each op of one kind directly inside the current op."""

    anchor: str
    inner: Sequence[Step]


Step: TypeAlias = Pass | Pipeline | Nested


def run_steps(steps: Sequence[Step], op: Operation, context: Context) -> None:
    root = [op, *op.ancestors()][-1]
    _run(steps, [op], root, context)


def _run(steps: Sequence[Step], ops: list[Operation], root: Operation, context: Context) -> None:
    for step in steps:
        if isinstance(step, Pipeline):
            _run(step.steps(context.target), ops, root, context)
        elif isinstance(step, Nested):
            _run(step.inner, _children(ops, step.anchor), root, context)
        else:
            if context.before_pass:
                context.before_pass(step.name, root)
            for op in ops:
                fits = step.anchor in (None, op.name)
                for target in [op] if fits else _children([op], step.anchor or ""):
                    step.run(target, context)
            context.aliases.clear()
            if context.after_pass:
                context.after_pass(step.name, root)


def _children(ops: list[Operation], name: str) -> list[Operation]:
    blocks = [block for op in ops for region in op.regions for block in region.blocks]
    children = [child for block in blocks for child in block.ops()]
    return [
        each for each in children if each.name == name or (name == "any" and each.has("isolated"))
    ]
