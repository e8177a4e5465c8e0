"""Changes to a finished kernel that keep PoCL 7.1 from going wrong at its barriers.

In a block whose size along x is 1, it runs some code twice wherever a barrier is skipped. That
includes the barriers that it puts into loops by itself.
"""

from __future__ import annotations

from mlirun.support.errors import RunError
from mlirun.targets.spirv import words
from mlirun.targets.spirv.editing import Editor, enum, make


def with_volatile_loads(code: bytes) -> bytes:
    """It may do any other load again behind a barrier. The built-in ids never change."""
    module, volatile = Editor(code), enum("MemoryAccess", "Volatile")
    built_in = _built_in_ids(module)
    for at, each in enumerate(module.functions):
        if each.name.endswith("AccessChain") and each.operands[2] in built_in:
            built_in.add(each.operands[1])
        elif each.name == "Load" and each.operands[2] not in built_in:
            access, *rest = each.operands[3:] or (0,)
            module.functions[at] = make("Load", *each.operands[:3], access | volatile, *rest)
    return module.finish()


def for_lone_threads(code: bytes) -> bytes:
    """Without barriers. PoCL adds none behind a test of the thread's id."""
    module = Editor(code)
    number, place = module.type("Int", 64, 0), enum("Decoration", "BuiltIn")
    triple, wanted = module.type("Vector", number, 3), (place, enum("BuiltIn", "LocalInvocationId"))
    decorated = (x.operands for x in module.globals if x.name == "Decorate")
    ids = next((x[0] for x in decorated if tuple(x[1:]) == wanted), None)
    if ids is None:
        ids = module.define(
            "Variable", module.pointer("Input", triple), enum("StorageClass", "Input")
        )
        module.decorations.append(make("Decorate", ids, *wanted))
    zero, entries = module.define("Constant", number, 0, 0), set()
    for at, each in enumerate(module.head):
        if each.name == "EntryPoint":
            entries.add(each.operands[1])
            if (
                ids
                not in each.operands[2 + len(words.string(words.read_string(each.operands[2:]))) :]
            ):
                module.head[at] = make("EntryPoint", *each.operands, ids)
    listing, module.functions, is_due, body = module.functions, [], False, 0
    for each in listing:
        if each.name == "Function":
            is_due = each.operands[1] in entries
        elif is_due and each.name == "Label":  # Later blocks may name it, so it goes on the body.
            body, each = each.operands[0], make("Label", module.fresh())
        elif is_due and each.name not in ("FunctionParameter", "Variable", "Line"):
            own = module.value("CompositeExtract", number, module.value("Load", triple, ids), 0)
            is_first = module.value("IEqual", module.type("Bool"), own, zero)
            module.emit("BranchConditional", is_first, body, leave := module.fresh())
            module.emit("Label", leave)
            module.emit("Return")
            module.emit("Label", body)
            is_due = False
        if each.name != "ControlBarrier":
            module.functions.append(each)
    return module.finish()


def with_axis_first(code: bytes, axis: int) -> bytes:
    """For launches in which `axis` has changed places with x."""
    module, order = Editor(code), [0, 1, 2]
    order[0], order[axis] = axis, 0
    built_in = _built_in_ids(module)
    triples = {
        x.operands[0] for x in module.globals if x.name == "TypeVector" and x.operands[2] == 3
    }
    listing, module.functions = module.functions, []
    for each in listing:
        if each.name.endswith("AccessChain") and each.operands[2] in built_in:
            raise RunError("a kernel that points into a built-in id needs blocks wider than 1 here")
        if each.name == "Load" and each.operands[0] in triples and each.operands[2] in built_in:
            type, result, *rest = each.operands
            ids = module.value("Load", type, *rest)
            module.emit("VectorShuffle", type, result, ids, ids, *order)
        else:
            module.functions.append(each)
    return module.finish()


def _built_in_ids(module: Editor) -> set[int]:
    variables = (each.operands for each in module.globals if each.name == "Variable")
    return {x[1] for x in variables if x[2] == enum("StorageClass", "Input")}
