"""The kernel of a `Turn`."""

from __future__ import annotations

from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.spaces import Space
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Nest, runs_of
from mlirun.passes.schedule.nests.sizes import Size, least, parts
from mlirun.passes.schedule.plans.model import Turn


def launch_turn(code: Code, nest: Nest, plan: Turn) -> None:
    *runs, last = runs_of(nest.parallel, nest.sizes, nest.accesses)
    [turned] = [run for run in runs if run.axis == plan.axis]
    others = Space([run for run in runs if run is not turned])
    down, across, width = Space([turned]), Space([last]), plan.width
    squares = parts(turned.size, width), parts(last.size, width)
    tiles = [parts(count, taken) for count, taken in zip(squares, plan.squares, strict=True)]

    def kernel(block: Size, thread: Size) -> None:
        values = Evaluator(code, nest)
        rest = others.point(block // (tiles[0] * tiles[1]), is_inside=True)
        top = block // tiles[1] % tiles[0] * plan.squares[0]
        left = block % tiles[1] * plan.squares[1]

        def square(row: Size, column: Size) -> None:
            vector = rest | across.point(column * width, width)
            rows = [vector | down.point(row * width + at) for at in range(width)]
            written = [value for _, value in nest.writes]
            values.turn(written, rows, down.point(row * width, width))
            values.preload(written, rows)
            for point in rows:
                values.store(nest.writes, point)

        def strip(row: Size, _: Values) -> None:
            end = least(left + plan.squares[1], squares[1])
            code.loop(left, end, lambda column, _: square(row, column), unroll=1)

        if plan.threads == 1:
            code.loop(top, least(top + plan.squares[0], squares[0]), strip, unroll=1)
        else:
            square(top + thread // plan.squares[1], left + thread % plan.squares[1])

    code.launch(others.count * tiles[0] * tiles[1], plan.threads, plan, kernel)
