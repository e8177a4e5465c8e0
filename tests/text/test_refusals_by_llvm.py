"""What only LLVM or ptxas can check is still refused at the line that holds it."""

import pytest

import mlirun

from helpers import fuzz_subjects, support

GOOD = """%good = llvm.call_intrinsic "llvm.ctpop"(%x) : (i32) -> i32
%f = arith.sitofp %good : i32 to f32"""
ON_THE_HOST = {
    "invalid intrinsic signature": 'llvm.call_intrinsic "llvm.ctpop"(%f) : (f32) -> i32',
    "unknown intrinsic": 'llvm.call_intrinsic "llvm.nothing"(%good) : (i32) -> i32',
    "Cannot select": 'llvm.call_intrinsic "llvm.nvvm.activemask"() : () -> i32',
    "incorrect argument type": "llvm.call @llvm.bswap.i32(%f) : (f32) -> i32",
    "instruction mnemonic": 'llvm.inline_asm "bogus $0, $1", "=r,r" %good : (i32) -> i32',
    "number of input constraints": 'llvm.inline_asm "", "=r" %good : (i32) -> i32',
    "cannot go from f32 to i64": "llvm.bitcast %f : f32 to i64\n%z = llvm.trunc %y : i64 to i32",
}


def assert_refused(kind, text, words):
    with pytest.raises(mlirun.CompileError, match=words) as caught:
        fuzz_subjects.compile_for(kind, text)
    assert caught.value.where.shown_at.line == support.line_of(text, "HERE")


def in_kernel(line, buffers=""):
    body = f"{GOOD}\n%y = {line}\nmemref.store %y, %m[] : memref<i32>"
    return support.function("%x: i32, %m: memref<i32>", support.launch(body, buffers=buffers))


@pytest.mark.parametrize("words", ON_THE_HOST)
def test_on_the_host(words):
    line, _, rest = ON_THE_HOST[words].partition("\n")
    body = GOOD, f"%y = {line} // HERE", rest
    text = support.function("%x: i32", *body, results="i32", returned="%z" if rest else "%y")
    declaration = "llvm.func @llvm.bswap.i32(f32) -> i32" * ("bswap" in line)
    assert_refused("cpu", text + declaration, words)


@pytest.mark.parametrize("kind", ["cuda", "rocm"])
def test_an_intrinsic_of_another_target(kind):
    line = 'llvm.call_intrinsic "llvm.x86.rdpid"() : () -> i32 // HERE'
    assert_refused(kind, in_kernel(line), "Cannot select")


def test_an_instruction_that_ptxas_does_not_know():
    support.need_cuda_file("bin/ptxas")
    text = in_kernel('llvm.inline_asm "bogus $0, $1;", "=r,r" %good : (i32) -> i32 // HERE')
    command = "mlirun", "compile", "-", "--target", "sm_90", "--emit", "binary", "-o", "/dev/null"
    said = support.call(*command, stdin=text, status=1).stderr
    assert said.startswith(f"<stdin>:{support.line_of(text, 'HERE')}:")
    assert "'bogus'" in said.splitlines()[0]


def test_more_workgroup_memory_than_an_amd_chip_has():
    type = "memref<30000xi32, 3>"
    line = f"memref.atomic_rmw addi %x, %w[%tx] : (i32, {type}) -> i32"
    with pytest.raises(mlirun.CompileError, match=r"120,000 bytes of workgroup memory.*65,536"):
        fuzz_subjects.compile_for("rocm", in_kernel(line, f"workgroup(%w: {type})"))


def test_an_nvvm_op_on_the_host():
    text = support.function("", "nvvm.wgmma.fence.aligned // HERE")
    assert_refused("cuda", text, "must stand inside a kernel")


@pytest.mark.parametrize("name", ["mlirun.construct", "mgpuLaunchKernel"])
def test_a_global_with_a_name_of_the_runtime(name):
    body = f"""%g = memref.get_global @{name} : memref<i32>
    memref.store %x, %g[] : memref<i32>
    {support.launch("memref.store %x, %m[] : memref<i32>")}"""
    text = support.function("%x: i32, %m: memref<i32>", body)
    text += f"memref.global @{name} : memref<i32> = dense<1> // HERE"
    assert_refused("cpu", text, f"the runtime needs the name '@{name}'")
