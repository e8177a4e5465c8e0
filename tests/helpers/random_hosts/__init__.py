"""Random host programs, which pass buffers around between launches, copies and host accesses.

Each comes with its results from NumPy. It uses a random few of the ops that the registry declares
to carry or touch memory, since one op that defeats an analysis would hide that analysis's faults.
"""

import random
from functools import cache

import numpy as np

import mlirun.dialects
from mlirun.ir.definition import REGISTRY

from helpers.random_hosts import routes, statements
from helpers.random_hosts.elements import READS, VISITS, WRITES
from helpers.random_hosts.statements import DIGEST, PLAIN, SOURCES, STATEMENTS
from helpers.random_hosts.writer import LENGTH, Buffer, Window, Writer

_TABLES = (routes.ROUTES, READS, WRITES, VISITS, SOURCES, STATEMENTS)
_DIALECTS = "affine arith async builtin cf func gpu linalg memref scf vector".split()
_COMMON = ["func.call", "scf.if", "scf.for", "memref.alloca"]
_CALLS = 2  # Globals and device copies outlast a call.


def _carries_memory(definition):
    effects = definition.effects
    if definition.flow or definition.call or definition.successors != 0 or callable(effects):
        return True
    return bool(effects and (effects.allocates or any(effects._replace(inspects="").operands)))


@cache
def declared_ops():
    """The ops to draw from, each with whether there is a way to write it."""
    for dialect in _DIALECTS:
        REGISTRY.load(dialect)
    names = {name for table in _TABLES for name in table} | {
        name
        for name, definition in REGISTRY.ops.items()
        if name.partition(".")[0] in _DIALECTS and _carries_memory(definition)
    }
    for name in names:
        if not any(name in table for table in _TABLES) and (recipe := routes.by_declaration(name)):
            routes.ROUTES[name] = recipe
    return {name: any(name in table for table in _TABLES) for name in sorted(names)}


class _Writer(Writer):
    statements = statements.statements


class Program:
    def __init__(self, seed):
        rng = random.Random(seed)
        share = rng.choice([0.1, 0.2, 0.4])
        self.ops = [
            op for op, is_ready in declared_ops().items() if is_ready and rng.random() < share
        ]
        self.ops += _COMMON
        w = _Writer(rng, self.ops)
        given = Buffer("%given", LENGTH, "", frozenset(["%given"]), is_writable=False)
        with w.nested([given, Buffer("%data", LENGTH, "", frozenset(["%data"]))]) as self._body:
            w.statements(4, 8)
            statements.observe_some(w)
        self._globals = w.globals
        self.text = "\n".join(
            [
                "module attributes {gpu.container_module} {",
                f'memref.global "private" {DIGEST} : memref<i32> = dense<0>',
                *(
                    f'memref.global "private" {x} : {PLAIN} = dense<{y}>'
                    for x, y in w.globals.items()
                ),
                *w.members,
                f"func.func @f(%one: index, %given: {PLAIN}, %data: {PLAIN}) -> i32 {{",
                str(self._body),
                f"%cell = memref.get_global {DIGEST} : memref<i32>",
                "%digest = memref.load %cell[] : memref<i32>",
                "return %digest : i32\n}\n}",
            ]
        )

    def expected(self):
        values = {name: Window(np.array(x, np.int32)) for name, x in self._globals.items()}
        values[DIGEST] = 0

        def model(one, given, data):
            values.update({"%given": Window(given), "%data": Window(data)})
            self._body.run(values)
            return values[DIGEST]

        return outcome(model)

    def run(self, device, **options):
        return outcome(mlirun.compile(self.text, device, **options).f)


def outcome(function):
    given, data = np.arange(LENGTH, dtype=np.int32) ** 2, np.arange(LENGTH, dtype=np.int32) - 9
    return [
        (function(1, given, data) % 2**32, data.tolist(), given.tolist()) for _ in range(_CALLS)
    ]
