"""The kinds of plan. Each prints as the splits of its axes, and what it stages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from mlirun.passes.schedule.nests.sizes import Size

# What multiplies two tiles: the threads of a block, or tensor cores through one of their ops.
Unit: TypeAlias = Literal["threads", "subgroup_mma", "mma.sync", "wgmma"]

_TEAM = {"threads": 1, "subgroup_mma": 32, "mma.sync": 32, "wgmma": 128}


def _split(axes: str, **roles: Size) -> str:
    listed = ", ".join(f"{role} {size}" for role, size in roles.items() if size != 1)
    return f"split({axes}: {listed})" if listed else ""


def _listed(kind: str, *entries: str) -> str:
    return " ".join(filter(None, (kind, *entries)))


@dataclass(frozen=True)
class Sweep:
    """For elementwise work and reductions: threads go along the axes, a vector at a time."""

    threads: int
    width: int = 1  # Of a vector.
    along_inner: bool = False  # Whether vectors, and neighbouring threads, lie along inner axes.
    repeat: int = 1  # How many vectors of the parallel axes a thread has in flight.
    serial: Size = 1  # How many of them a block of one thread takes, one after another.
    lanes: Size = 1  # How many threads share a reduction. It is a power of two.
    unroll: int = 1  # How many vectors of the inner axes a thread has in flight.
    parts: Size = 1  # How many blocks share a reduction.
    blocks_together: int = 1  # How many must fit on one multiprocessor.
    is_literal: bool = False  # Whether reductions are computed just as they are written.
    # Whether the repeated vectors are neighbours in the next run out, which share windows' loads.
    is_stacked: bool = False
    has_whole_vectors: bool = False  # A `Choice` has made sure that the width divides the rows.

    def __str__(self) -> str:
        outer, inner = (1, self.width) if self.along_inner else (self.width, 1)
        side = self.threads // self.lanes
        return _listed(
            "sweep",
            _split("parallel", block=side, serial=self.serial, register=self.repeat, vector=outer),
            _split("inner", grid=self.parts, group=self.lanes, register=self.unroll, vector=inner),
        )


@dataclass(frozen=True)
class Turn:
    """For elementwise work whose input runs along `axis`, and whose output along another.

    Squares of `width` are turned in registers. A block has `squares` of them along each of the two.
    """

    axis: int
    width: int
    squares: tuple[int, int]
    threads: int

    def __str__(self) -> str:
        role = "block" if self.threads > 1 else "serial"
        splits = (
            _split(f"along the {side}", **{role: count, "vector": self.width})
            for side, count in zip(("input", "output"), self.squares, strict=True)
        )
        return _listed("turn", *splits)


@dataclass(frozen=True)
class Tiles:
    """For products. A block computes `rows` by `columns` sums, `depth` terms at a time."""

    unit: Unit
    rows: int
    columns: int
    depth: int
    share: tuple[int, int]  # The rows and columns that a thread or a team holds in registers.
    stages: int = 2
    blocks_together: int = 1  # How many must fit on one multiprocessor.
    parts: Size = 1  # How many blocks share the depth.
    widest: int = 16  # The most elements that a thread loads at once.

    @property
    def teams(self) -> tuple[int, int]:
        return self.rows // self.share[0], self.columns // self.share[1]

    @property
    def threads(self) -> int:
        """Those that multiply."""
        return self.teams[0] * self.teams[1] * _TEAM[self.unit]

    def __str__(self) -> str:
        role = "block" if self.unit == "threads" else "team"
        splits = (
            _split(name, **{role: teams, "register": share})
            for name, teams, share in zip(("rows", "columns"), self.teams, self.share, strict=True)
        )
        depth = _split("depth", grid=self.parts, stage=self.depth)
        return _listed(f"tiles({self.unit})", *splits, depth, f"stage(factors: {self.stages})")


@dataclass(frozen=True)
class Panels:
    """For products on the CPU. A core packs its factors, and multiplies a share at a time."""

    rows: Size  # These three have an upper bound, and are multiples of the share or the width.
    columns: Size
    depth: Size
    share: tuple[int, int]
    width: int  # Of a vector.
    parts: Size = 1

    def __str__(self) -> str:
        return _listed(
            "panels",
            _split("rows", serial=self.rows // self.share[0], register=self.share[0]),
            _split("columns", serial=self.columns // self.share[1], vector=self.share[1]),
            _split("depth", grid=self.parts, stage=self.depth),
            "stage(factors: 1)",
        )


@dataclass(frozen=True)
class Passes:
    """For an attention. Each warp of a block takes 16 rows, and goes along them `keys` at a time.

    It multiplies the scores anew for each pass of a row, unless one tile has them all. A weight
    that is wider than the values is multiplied as a sum of `pieces` narrow ones.
    """

    rows: int
    keys: int
    pieces: int

    def __str__(self) -> str:
        rows = _split("rows", team=self.rows // 16, register=16)
        return _listed("attention(mma.sync)", rows, _split("keys", stage=self.keys))


Plan: TypeAlias = Sweep | Turn | Tiles | Panels


@dataclass(frozen=True)
class Choice:
    """`then` if `size` is at least `least` at the launch."""

    size: Size
    least: int
    then: Plan
    otherwise: Plan | Choice
