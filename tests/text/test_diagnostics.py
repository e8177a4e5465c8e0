import pytest

import mlirun

from helpers import support

BODIES = {
    "did you mean 'arith.addi'": "%y = arith.adi %x, %x : i32 // HERE",
    "'%z'": "%y = arith.addi %x, %z : i32 // HERE",
    "f32": "%y = arith.addf %x, %x : f32 // HERE",
    "'%x'": "%x = arith.constant 1 : i32 // HERE",
    "did you mean '@f'": "func.call @ff(%x) : (i32) -> () // HERE",
    "dominate": "%y = arith.addi %z, %x : i32 // HERE\n%z = arith.addi %x, %x : i32",
    "such as '%x', but found '0'": "%m = memref.alloc() : memref<2xi32>\n"
    "memref.store %x, %m[0] : memref<2xi32> // HERE",
    "each dimension of memref<2x2xi32>, but got 1": "%m = memref.alloc() : memref<2x2xi32>\n"
    "memref.store %x, %m[%c0] : memref<2x2xi32> // HERE",
    "step of zero": "scf.for %i = %c0 to %c4 step %c0 { // HERE\n}",
    "'else'": "%p = arith.constant true\n%y = scf.if %p -> i32 { // HERE\nscf.yield %x : i32 }",
    "has a format for 2 values": support.launch('gpu.printf "%d %d", %x : i32 // HERE'),
    "cannot print i32 with '%f'": support.launch('gpu.printf "%f", %x : i32 // HERE'),
    "cannot print '%n'": support.launch('gpu.printf "%n", %x : i32 // HERE'),
    "65,536 elements": '%m = ub.poison : !gpu.mma_matrix<1024x1024xf16, "COp"> // HERE',
    "cannot hold a token": "%s = llvm.mlir.poison : !llvm.struct<(token)> // HERE",
    "a vector cannot hold": "%s = llvm.mlir.poison : vector<2x!llvm.struct<(i8)>> // HERE",
    "that has a size": "%p = llvm.alloca %x x memref<3xi32> : (i32) -> !llvm.ptr // HERE",
    "cannot work on i32": "%p = llvm.mlir.zero : !llvm.ptr\n"
    "%y = llvm.atomicrmw fadd %p, %x monotonic : !llvm.ptr, i32 // HERE",
    "cannot update i24": "%m = memref.alloc() : memref<i24>\n%v = arith.trunci %x : i32 to i24\n"
    "%y = memref.atomic_rmw addi %v, %m[] : (i24, memref<i24>) -> i24 // HERE",
    "this launch has blocks of 2048 threads": support.launch("", block=(64, 32)).replace(
        "%gz = %size_02)", "%gz = %size_02) // HERE"
    ),
}


@pytest.mark.parametrize("words", BODIES)
def test_a_mistake_is_shown_at_its_line(words):
    text = support.function("%x: i32", BODIES[words])
    with pytest.raises(mlirun.CompileError) as caught:
        mlirun.compile(text, "cpu")
    head, line, caret = str(caught.value).splitlines()[:3]
    assert head.startswith(f"<string>:{support.line_of(text, 'HERE')}:")
    assert " error: " in head
    assert words in head
    assert "HERE" in line
    assert caret.strip() == "^"
    assert len(caret) == int(head.split(":")[2])


def test_a_kernel_cannot_see_its_surroundings():
    text = """module attributes {gpu.container_module} {
      %outer = arith.constant 1 : i32
      gpu.module @m { gpu.func @k() kernel {
        %y = arith.addi %outer, %outer : i32
        gpu.return
      } }
    }"""
    assert support.call("mlirun-opt", stdin=text, status=1).stderr.startswith("<stdin>:4:")


def test_a_missing_file_is_named(tmp_path):
    done = support.call("mlirun", "run", tmp_path / "none.mlir", status=1)
    assert "none.mlir" in done.stderr
    assert not done.stdout


def test_a_missing_symbol_is_shown_at_its_use():
    text = "func.func private @printMemrefF23(i32)\n" + support.function(
        "", "%x = arith.constant 1 : i32", "call @printMemrefF23(%x) : (i32) -> ()", name="main"
    )
    error = support.run_error(text)
    assert error.startswith(f"<stdin>:{support.line_of(text, 'call @')}:")
    assert "'printMemrefF23'; did you mean 'printMemrefF32'" in error


def test_a_missing_library_is_named():
    text = support.function("", name="main")
    assert "'libnone.so'" in support.run_error(text, "cpu", "--shared-libs", "libnone.so")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mlirun"], "choose a command"),
        (["mlirun", "rn"], "did you mean 'run'"),
        (["mlirun", "run", "-", "--device", "cdua"], "did you mean 'cuda'"),
        (["mlirun", "run", "-", "--devcie", "cpu"], "did you mean '--device'"),
        (["mlirun", "compile", "-", "--target", "tpu"], "unknown target 'tpu'"),
        (["mlirun-opt", "--convert-scf-to-fc"], "did you mean 'convert-scf-to-cf'"),
        (["mlirun-opt", "--nvvm-attach-target=chp=sm_90"], "did you mean 'chip'"),
        (["mlirun-opt", "--nvvm-attach-target=O=high"], "option 'O'"),
        (["mlirun-opt", "--gpu-to-cubin"], "'gpu-module-to-binary'"),
        (["mlirun-opt", "--pass-pipeline=builtin.module(cse"], "missing ')'"),
        (["mlirun-opt", "--pass-pipeline=cse"], "builtin.module(cse)"),
        (["mlirun-runner", "--enable-gdb-listener"], "'--enable-gdb-listener'"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, words):
    assert words in support.call(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"func.func"() <{sym_visibility = "own"}> ({}) : () -> ()', '"private" or "nested"'),
        ("func.func private @f(memref<f32, -1>)", "an address space must be from 0"),
        (support.function("", "memref.alloca() {alignment = 4294967296} : memref<f32>"), "2^30"),
        (support.function("", '"memref.distinct_objects"() : () -> ()'), "at least one memref"),
        (
            support.function("%m: memref<f32>", "memref.assume_alignment %m, -8 : memref<f32>"),
            "power of two",
        ),
        (
            """gpu.module @m { "gpu.func"() <{function_type = () -> ()}> ({ gpu.return })
            {sym_name = "k", workgroup_attributions = -1} : () -> () }""",
            "a wrong number in 'workgroup_attributions'",
        ),
        (
            "llvm.func @f(%x: !llvm.array<99999999 x i8>) { llvm.return }",
            "a value of more than 32,768 parts",
        ),
    ],
)
def test_a_value_that_nothing_could_honour_is_refused(text, words):
    with pytest.raises(mlirun.CompileError) as caught:
        mlirun.compile(text, "cpu")
    assert words in caught.value.message
