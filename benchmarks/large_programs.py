"""Programs of any size, each large in one way. No part of them is dead or can be folded."""

import random
from collections.abc import Callable

BUFFER = "memref<?xf32>"


def _function(body: str) -> str:
    return f"""func.func @f(%m: {BUFFER}, %x: f32) {{
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c32 = arith.constant 32 : index
%n = memref.dim %m, %c0 : {BUFFER}
{body}
return
}}
"""


def _launch(body: str) -> str:
    return f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {{
%i = gpu.global_id x
{body}
gpu.terminator
}}"""


def in_kernel(body: str) -> str:
    return _function(_launch(body))


def on_host(body: str) -> str:
    return _function(f"%i = arith.subi %n, %c1 : index\n{body}")


def ops(count: int) -> str:
    """Straight code, ten ops at a time: an address, a load, arithmetic and a store."""
    text = "%v0 = arith.addf %x, %x : f32\n"
    return text + "".join(
        f"""%k{k} = arith.constant {k} : index
%at{k} = arith.addi %i, %k{k} : index
%a{k} = memref.load %m[%at{k}] : {BUFFER}
%w{k} = arith.constant {k}.5 : f32
%b{k} = arith.mulf %a{k}, %w{k} : f32
%d{k} = arith.addf %b{k}, %v{k - 1} : f32
%p{k} = arith.cmpf olt, %d{k}, %x : f32
%e{k} = arith.subf %d{k}, %a{k} : f32
%v{k} = arith.select %p{k}, %d{k}, %e{k} : f32
memref.store %v{k}, %m[%at{k}] : {BUFFER}
"""
        for k in range(1, count // 10 + 1)
    )


def blocks(count: int) -> str:
    """A chain of branches, each of which may skip a store."""
    chain = "".join(
        f"""^test{k}(%v{k}: f32):
%k{k} = arith.constant {k} : index
%at{k} = arith.addi %i, %k{k} : index
%a{k} = memref.load %m[%at{k}] : {BUFFER}
%p{k} = arith.cmpf olt, %a{k}, %v{k} : f32
cf.cond_br %p{k}, ^store{k}, ^test{k + 1}(%v{k} : f32)
^store{k}:
memref.store %v{k}, %m[%at{k}] : {BUFFER}
cf.br ^test{k + 1}(%a{k} : f32)
"""
        for k in range(count // 2)
    )
    return f"cf.br ^test0(%x : f32)\n{chain}^test{count // 2}(%last: f32):"


def conditions(count: int) -> str:
    """The same chain as `blocks`, but structured."""
    return "%v0 = arith.addf %x, %x : f32\n" + "".join(
        f"""%k{k} = arith.constant {k} : index
%at{k} = arith.addi %i, %k{k} : index
%a{k} = memref.load %m[%at{k}] : {BUFFER}
%p{k} = arith.cmpf olt, %a{k}, %v{k} : f32
%v{k + 1} = scf.if %p{k} -> f32 {{
memref.store %v{k}, %m[%at{k}] : {BUFFER}
scf.yield %a{k} : f32
}} else {{
scf.yield %v{k} : f32
}}
"""
        for k in range(count // 2)
    )


def kernels(count: int) -> str:
    """Launches in one function, with the host reading the buffer after every tenth."""
    parts = []
    for k in range(count):
        scale = f"""%w = arith.constant {k}.5 : f32
%a = memref.load %m[%i] : {BUFFER}
%b = arith.mulf %a, %w : f32
memref.store %b, %m[%i] : {BUFFER}"""
        parts.append(_launch(scale))
        if k % 10 == 9:
            parts.append(f"%seen{k} = memref.load %m[%c0] : {BUFFER}")
            parts.append(f"memref.store %seen{k}, %m[%c1] : {BUFFER}")
    return _function("\n".join(parts))


def functions(count: int) -> str:
    return "".join(on_host(ops(10)).replace("@f(", f"@f{k}(") for k in range(count))


def constant(size: int) -> str:
    """A table of `size` bytes that a kernel reads."""
    type = f"memref<{size // 4}xf32>"
    digits = random.Random(0).randbytes(size).hex()
    read = f"""%table = memref.get_global @table : {type}
%a = memref.load %table[%i] : {type}
memref.store %a, %m[%i] : {BUFFER}"""
    table = f'memref.global "private" constant @table : {type} = dense<"0x{digits}">\n'
    return table + in_kernel(read)


SHAPES: dict[str, Callable[[int], str]] = {
    "ops in a kernel": lambda count: in_kernel(ops(count)),
    "ops on the host": lambda count: on_host(ops(count)),
    "blocks in a kernel": lambda count: in_kernel(blocks(count)),
    "blocks on the host": lambda count: on_host(blocks(count)),
    "`scf.if` blocks in a kernel": lambda count: in_kernel(conditions(count)),
    "kernels": kernels,
    "functions": functions,
    "constant bytes": constant,
}
