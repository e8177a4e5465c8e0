"""Checks that IR is well formed: types, structure, dominance, isolation and symbols."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from mlirun.ir.base import Type
from mlirun.ir.cfg import DominatorTree, edges
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.definition import Infer
from mlirun.ir.signature import Slot, group_sizes
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import element_of, i1, is_tensor, shaped_like
from mlirun.support.errors import Error, count, suggestion
from mlirun.support.text import joined


def verify(root: Operation) -> None:
    """Raise a CompileError at the first fault."""
    ops = root.walk()
    # In three rounds, so that an op's own checks can trust the shape of the ops it looks at.
    checked: set[Hashable] = set()
    for op in ops:
        signature = op.definition, op.segments, *[x.type for x in op.operands + op.results]
        if signature not in checked:
            check_signature(op)
            checked.add(signature)
        _check_structure(op)
    for op in ops:
        if op.definition.verify:
            op.definition.verify(op)
        if op.definition.infer:
            _check_inferred(op, op.definition.infer)
        if op.successors and not op.has("unknown"):
            _check_branch(op)
    symbols = Symbols()
    for op in ops:
        if op.regions and op.has("symbol_table"):
            symbols.table(op)
        if op.definition.verify_symbols:
            op.definition.verify_symbols(op, symbols)
    for region in root.regions:
        _check_dominance(region, set())


def expect_types(op: Operation, what: str, given: Sequence[Type], wanted: Sequence[Type]) -> None:
    if tuple(given) != tuple(wanted):
        raise op.error(f"has {what} ({joined(given)}), but ({joined(wanted)}) is expected")


def _per_value(slots: tuple[Slot, ...], sizes: tuple[int, ...] | None) -> Sequence[Slot]:
    if sizes is None:
        return slots
    return [slot for slot, size in zip(slots, sizes, strict=True) for _ in range(size)]


def check_signature(op: Operation) -> None:
    definition = op.definition
    result_sizes = None
    if len(op.results) != len(definition.results):
        result_sizes = group_sizes(definition.results, len(op.results))
        if result_sizes is None:
            raise op.error(f"cannot have {count(len(op.results), 'result')}")
    slots = [
        *_per_value(definition.operands, op.segments),
        *_per_value(definition.results, result_sizes),
    ]
    pairs = list(zip(slots, types_of(op.operands + op.results), strict=True))
    takes_elements = op.has("elementwise") and is_tensor(op.result.type)
    bindings: dict[str, Type] = {}
    for slot, type in pairs:
        if slot.type_class:
            if not slot.type_class.contains(element_of(type) if takes_elements else type):
                wanted = slot.type_class.description
                raise op.error(f"needs {wanted} for '{slot.name}', but got {type}")
            slot.bind(type, bindings)
    for slot, type in pairs:
        expected = slot.expected(bindings)
        if expected is not None and expected is not type:
            raise op.error(f"needs {expected} for '{slot.name}', but got {type}")
        is_alike = not takes_elements or shaped_like(type, i1) is shaped_like(op.result.type, i1)
        if not is_alike and (slot.name, type) != ("condition", i1):
            raise op.error(f"needs the shape of {op.result.type} for '{slot.name}', not {type}")


def _check_inferred(op: Operation, infer: Infer) -> None:
    try:
        expect_types(op, "results", types_of(op.results), infer(op.operands, op.props))
    except ValueError as error:
        raise op.error(str(error)) from None


def _check_structure(op: Operation) -> None:
    definition = op.definition
    if not definition.properties.issuperset(op.props):
        name = min(op.props.keys() - definition.properties)
        raise op.error(f"has no property '{name}'{suggestion(name, definition.properties)}")
    if definition.parents and (op.parent is None or op.parent.name not in definition.parents):
        raise op.error(f"must stand directly inside {' or '.join(definition.parents)}")
    if op.next is not None and "terminator" in definition.traits:
        raise op.error("must be the last op of its block")
    if definition.successors not in (None, len(op.successors)):
        raise op.error(f"cannot have {count(len(op.successors), 'successor')}")
    if not op.regions and not definition.regions:
        return
    fixed = sum(not name.endswith("*") for name in definition.regions)
    if len(op.regions) < fixed or fixed == len(definition.regions) < len(op.regions):
        raise op.error(f"needs {count(fixed, 'region')}, but has {len(op.regions)}")
    for position, region in enumerate(op.regions):
        name = definition.regions[min(position, len(definition.regions) - 1)]
        if not region.blocks and "?" not in name:
            raise op.error(f"needs a block in its region '{name.rstrip('*')}'")
        if len(region.blocks) > 1 and op.has("single_block"):
            raise op.error("allows only one block in a region")
        if not op.has("no_terminator"):
            for block in region.blocks:
                _check_terminator(op, block)


def _check_terminator(op: Operation, block: Block) -> None:
    last = block.last
    wanted = f"'{op.definition.ends_with}'" if op.definition.ends_with else "a terminator"
    if last is None:
        raise op.error(f"has an empty block, which must end with {wanted}")
    if not last.has("terminator") and not last.has("unknown"):
        raise last.error(f"ends a block of '{op.name}', which must end with {wanted}")
    if last.successors and op.has("single_block"):
        raise last.error(f"cannot branch inside '{op.name}', which holds only one block")


def _check_branch(op: Operation) -> None:
    assert op.block and op.block.region
    for block, values in edges(op):
        if block is op.block.region.blocks[0]:
            raise op.error("branches to the entry block of its region")
        expect_types(op, "branch operands", types_of(values), types_of(block.args))


def _check_dominance(region: Region, visible: set[Value]) -> None:
    """Walk down the dominator tree, keeping in `visible` the values that may be used."""
    if len(region.blocks) == 1:
        visible.difference_update(_check_block(region.blocks[0], visible))
        return
    tree = DominatorTree(region)
    defined: list[list[Value]] = []
    for block, entering in tree.traverse():
        if entering:
            defined.append(_check_block(block, visible))
        else:
            visible.difference_update(defined.pop())
    unreachable = [block for block in region.blocks if block not in tree.children]
    if unreachable:  # Every other block dominates these.
        everything = [value for block in region.blocks for value in _values_of(block)]
        visible.update(everything)
        for block in unreachable:
            visible.difference_update(_values_of(block))
            _check_block(block, visible)
        visible.difference_update(everything)


def _values_of(block: Block) -> list[Value]:
    return block.args + [result for op in block.ops() for result in op.results]


def _check_block(block: Block, visible: set[Value]) -> list[Value]:
    defined = block.args.copy()
    visible.update(defined)
    for op in block.ops():
        for value in op.operands:
            if value not in visible:
                raise _invisible(op, value)
        for region in op.regions:
            _check_dominance(region, set() if op.has("isolated") else visible)
        visible.update(op.results)
        defined += op.results
    return defined


def _invisible(op: Operation, value: Value) -> Error:
    wall = next((outer for outer in op.ancestors() if outer.has("isolated")), None)
    if wall and not wall.defines(value):
        error = op.error(f"uses a value from outside '{wall.name}', which is isolated from above")
    else:
        error = op.error("uses a value whose definition does not dominate this use")
    return error.note("the value is defined here", value.op.loc) if value.op else error
