"""The emitter's entrance: a nest, and a way to choose plans, become launches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from mlirun.passes.schedule.emitter.code import Code
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.nests.amounts import amount_of
from mlirun.passes.schedule.nests.model import Nest
from mlirun.passes.schedule.nests.products import Product, product_of
from mlirun.passes.schedule.nests.sizes import Size
from mlirun.passes.schedule.plans.model import Choice, Panels, Plan, Sweep, Tiles, Turn
from mlirun.targets.target import Target

Planner: TypeAlias = Callable[[Nest, Target], Plan | Choice]
_Launch: TypeAlias = Callable[[Plan], None]


def emit_nest(code: Code, planner: Planner, nest: Nest) -> None:
    """Packing a factor, and combining the parts of a reduction, are nests in their turn."""
    if nest.writes or nest.effects:
        schedule, choice = partial(emit_nest, code, planner), planner(nest, code.target)
        outer, code.amount = code.amount, amount_of(nest)
        first = choice.then if isinstance(choice, Choice) else choice
        if isinstance(first, Tiles) and first.unit == "wgmma":
            _on_hopper(code, _product(nest), choice, schedule)
        elif isinstance(first, Sweep):
            _sweep(code, nest, choice, first.parts, schedule)
        else:
            _choose(code, choice, partial(_launch, code, nest, schedule))
        code.amount = outer


def _choose(code: Code, choice: Plan | Choice, launch: _Launch) -> None:
    if not isinstance(choice, Choice):
        launch(choice)
        return
    is_large = code.less(choice.least - 1, choice.size)
    code.when(
        is_large, lambda: launch(choice.then), lambda: _choose(code, choice.otherwise, launch)
    )


def _product(nest: Nest) -> Product:
    product = product_of(nest)
    assert product is not None
    return product


def _sweep(
    code: Code, nest: Nest, choice: Plan | Choice, parts: Size, schedule: Callable[[Nest], None]
) -> None:
    """All plans of the choice have as many parts."""
    from mlirun.passes.schedule.emitter.sweeps import Sweeper

    def launch(plan: Plan) -> None:
        assert isinstance(plan, Sweep)
        Sweeper(code, nest, plan, partials).launch()

    partials = Partials(code, nest, parts)
    _choose(code, choice, launch)
    partials.gather(schedule)


def _launch(code: Code, nest: Nest, schedule: Callable[[Nest], None], plan: Plan) -> None:
    if isinstance(plan, Turn):
        from mlirun.passes.schedule.emitter.turns import launch_turn

        launch_turn(code, nest, plan)
        return
    product = _product(nest)
    partials = Partials(code, product.nest, plan.parts)
    if isinstance(plan, Panels):
        from mlirun.passes.schedule.emitter.panels import launch_panels

        launch_panels(code, product, plan, partials)
    elif isinstance(plan, Tiles):
        from mlirun.passes.schedule.emitter.staged import launch_staged

        launch_staged(code, product, plan, partials)
    partials.gather(schedule)


def _on_hopper(
    code: Code, product: Product, choice: Plan | Choice, schedule: Callable[[Nest], None]
) -> None:
    """All plans of the choice read the same arrays."""
    from mlirun.passes.schedule.emitter.hopper import Source, launch_hopper
    from mlirun.passes.schedule.emitter.packing import Packer

    def run() -> None:
        packer = Packer(code, schedule)
        sources = [Source(packer, product, factor) for factor in product.factors]

        def launch(plan: Plan) -> None:
            assert isinstance(plan, Tiles)
            partials = Partials(code, product.nest, plan.parts)
            launch_hopper(code, sources, plan, partials)
            partials.gather(schedule)

        _choose(code, choice, launch)
        packer.free()

    code.when(code.less(0, product.nest.count(product.nest.parallel)), run)
