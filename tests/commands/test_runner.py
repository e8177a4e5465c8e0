import re
from pathlib import Path

import pytest

from helpers import support
from helpers.support import function

ELEMENTS = {
    "I8": "i8", "I16": "i16", "I32": "i32", "I64": "i64", "Ind": "index", "F16": "f16",
    "BF16": "bf16", "F32": "f32", "F64": "f64",
}  # fmt: skip
C = "attributes {llvm.emit_c_interface}"


def returning(type, value, name="main"):
    return f"""llvm.func @{name}() -> {type} {{
      %0 = llvm.mlir.constant({value} : {type}) : {type}
      llvm.return %0 : {type}
    }}"""


def runner(text, *flags, **options):
    return support.call("mlirun-runner", *flags, stdin=text, **options)


@pytest.mark.parametrize(
    ("text", "flags", "output"),
    [
        (returning("f32", 4.5), [], "4.500000e+00\n"),
        (returning("i32", -7), ["-entry-point-result=i32", "-O3"], "-7\n"),
        (
            returning("i64", 2**40, "go"),
            ["-", "-e", "go", "--entry-point-result", "i64", "--O0"],
            f"{2**40}\n",
        ),
    ],
)
def test_the_result_is_printed(text, flags, output):
    assert runner(text, *flags).stdout == output


def test_the_entry_must_suit_the_flags():
    assert "--entry-point-result=i32" in runner(returning("i32", 1), status=1).stderr
    assert "did you mean 'main'" in runner(returning("f32", 1.0), "-e", "mian", status=1).stderr


def test_an_unlowered_op_names_its_pass():
    text = support.opt((support.ROOT / "examples/saxpy.mlir").read_text(), "--convert-func-to-llvm")
    error = runner(text, "--entry-point-result=void", status=1).stderr
    assert re.match(r"<stdin>:\d+:\d+: error: '\w+\.\w+' has not been lowered; the pass '", error)


def test_other_libraries_are_loaded_and_share_the_output(tmp_path):
    (tmp_path / "own.c").write_text(
        '#include <stdio.h>\nvoid greet(int n) { printf("C %d\\n", n); }'
    )
    support.call(
        support.need_tool("cc"), "-shared", "-fPIC", "own.c", "-o", "libown.so", cwd=tmp_path
    )
    text = "func.func private @greet(i32)\n" + function(
        "",
        "%n = arith.constant 5 : i32",
        "vector.print %c1 : index",
        "call @greet(%n) : (i32) -> ()",
        "vector.print %c2 : index",
        name="main",
    )
    flags = (
        "--entry-point-result=void",
        "--shared-libs=/none/libmlir_c_runner_utils.so.22,libown.so",
    )
    assert (
        runner(support.opt(text, "--convert-to-llvm"), *flags, cwd=tmp_path).stdout == "1\nC 5\n2\n"
    )


def test_constructors_and_destructors_run_by_priority():
    def printing(name, value):
        return f"""llvm.func @{name}() {{
          %0 = llvm.mlir.constant({value} : i64) : i64
          llvm.call @printI64(%0) : (i64) -> ()
          llvm.return
        }}"""

    both = "priorities = [9 : i32, 1 : i32], data = [#llvm.zero, #llvm.zero]"
    text = f"""llvm.func @printI64(i64)
      {printing("a", 1)} {printing("b", 2)} {printing("main", 3)}
      llvm.mlir.global_ctors ctors = [@b, @a], {both}
      llvm.mlir.global_dtors dtors = [@b, @a], {both}"""
    assert runner(text, "--entry-point-result=void").stdout == "12321"


def test_what_compile_emits_runs_in_the_runner(device):
    target = {"cuda": "sm_75", "rocm": "gfx90a"}.get(device, device)
    path = support.ROOT / "examples/reduction.mlir"
    lowered = support.call("mlirun", "compile", path, "--target", target).stdout
    assert runner(lowered, "--entry-point-result=void").stdout == f"{sum(range(50000))}\n"


def utilities_program():
    declarations, body = [], []

    def call(name, operands, types, result="", attributes=C):
        declaration = f"func.func private @{name}({types}) -> ({result}) {attributes}"
        declarations.extend([declaration] * (declaration not in declarations))
        value = f"%r{len(body)}"
        body.append(
            f"{value} = " * bool(result) + f"call @{name}({operands}) : ({types}) -> ({result})"
        )
        if result in ("i64", "index"):
            body.append(f"vector.print {value} : {result}")
        return value

    def constant(name, type, values):
        declarations.append(f'memref.global "private" @{name} : {type} = dense<{values}>')
        body.append(f"%{name} = memref.get_global @{name} : {type}")
        unranked = re.sub(r"<(\d+x)*", "<*x", type, count=1)
        body.append(f"%{name}_u = memref.cast %{name} : {type} to {unranked}")
        return unranked

    for name, type in ELEMENTS.items():
        numbers = [0.5, -1024.0, 3.14159, 1.0e-4] if "f" in type else [65, 66, 100, 122]
        last = {"i8": 33, "index": 2**40}.get(type, "0.0" if "f" in type else -9)
        a, b = ([[[*numbers[:3]], [*numbers[1:]]]] * 2 for _ in "ab")
        cube = f"memref<2x2x3x{type}>"
        unranked = constant(f"a{name}", cube, str(a).replace("0.0001", "1.0e-4"))
        constant(f"b{name}", cube, str(b).replace(str(numbers[3]), str(last)))
        constant(f"s{name}", f"memref<{type}>", numbers[0])
        for each in "as":
            call(f"printMemref{name}", f"%{each}{name}_u", unranked)
        call(f"verifyMemRef{name}", f"%a{name}_u, %b{name}_u", f"{unranked}, {unranked}", "i64")
        if name not in ("I16", "F16", "BF16"):
            call(f"printMemrefShape{name}", f"%a{name}_u", unranked)
            constant(f"v{name}", f"memref<2x{type}>", numbers[:2])
            call(f"printMemref1d{name}", f"%v{name}", f"memref<2x{type}>")
        body.append(f"%l{name} = vector.load %a{name}[%c1, %c1, %c0] : {cube}, vector<3x{type}>")
        body.append(f"vector.print %l{name} : vector<3x{type}>")
    view = "memref<2x2xf32, strided<[6, 2], offset: 3>>"
    body += [
        f"%view = memref.subview %aF32[0, 1, 0] [2, 1, 2] [1, 1, 2] : memref<2x2x3xf32> to {view}",
        "%dense = memref.alloc() : memref<2x2xf32>",
        f"memref.copy %view, %dense : {view} to memref<2x2xf32>",
        "%odd = arith.constant dense<[0x7F800000, 0xFFC00000, -0.0, 1.0e20]> : vector<4xf32>",
        "vector.print %odd : vector<4xf32>",
        "%bits = arith.constant dense<[true, false]> : vector<2xi1>",
        "vector.print %bits : vector<2xi1> punctuation <comma>",
        'vector.print str "text\\n"',
        "%most = arith.constant 1000 : index",
        "%order = memref.alloc() : memref<9xindex>",
    ]
    call("printMemref3dF32", "%aF32", "memref<2x2x3xf32>")
    call("printMemref2dF32", "%dense", "memref<2x2xf32>")
    call("printMemref0dF32", "%sF32", "memref<f32>")
    generator = call("rtsrand", "%c3", "index", "!llvm.ptr", "")
    for _ in range(3):
        call("rtrand", f"{generator}, %most", "!llvm.ptr, index", "index", "")
    call("shuffle", f"%order, {generator}", "memref<9xindex>, !llvm.ptr")
    body.append("%shuffled = vector.load %order[%c0] : memref<9xindex>, vector<9xindex>")
    body.append("vector.print %shuffled : vector<9xindex>")
    call("rtdrand", generator, "!llvm.ptr", "", "")
    call("stdSortF32", "%c2, %vF32", "index, memref<2xf32>")
    call("printMemref1dF32", "%vF32", "memref<2xf32>")
    return "\n".join(declarations) + "\n" + function("", *body, name="main")


def test_utilities_print_what_upstream_s_do():
    upstream = Path(support.upstream("mlir-runner"))
    folder = upstream.resolve().parents[1] / "lib"
    libraries = ",".join(str(next(folder.glob(f"libmlir_{x}runner_utils.so*"))) for x in ("", "c_"))
    lowered = support.opt(utilities_program(), "--convert-to-llvm", "--reconcile-unrealized-casts")
    flags = "--entry-point-result=void", f"--shared-libs={libraries}"
    ours, theirs = runner(lowered, *flags), support.call(str(upstream), *flags, stdin=lowered)
    assert re.sub(r"0x\w+", "", ours.stdout) == re.sub(r"0x\w+", "", theirs.stdout)
    assert ours.stderr == theirs.stderr


def test_an_entry_and_its_callee_may_have_a_calling_convention():
    text = """llvm.func coldcc @three() -> i32 {
      %three = llvm.mlir.constant(3 : i32) : i32
      llvm.return %three : i32
    }
    llvm.func fastcc @main() -> i32 {
      %result = llvm.call coldcc @three() : () -> i32
      llvm.return %result : i32
    }"""
    assert support.call("mlirun-runner", "--entry-point-result=i32", stdin=text).stdout == "3\n"
