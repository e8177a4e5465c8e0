"""Constants whose data stands at the end of the file, and sparse and complex ones."""

import numpy as np
import pytest

import mlirun
from mlirun.program.compile import source
from mlirun.support.blobs import BlobCutter
from mlirun.syntax.printer import print_module

from helpers import oracle, support

WEIGHTS = np.arange(1000, dtype=np.int32)


def section(**blobs):
    entries = ",\n".join(f'{x}: "0x04000000{data.hex().upper()}"' for x, data in blobs.items())
    return f"{{-#\n  dialect_resources: {{\n    builtin: {{\n{entries}\n    }}\n  }}\n#-}}\n"


BODY = """// Not the start of the section: {-# "0x00"
memref.global "private" @counts : memref<1000xi32> = dense_resource<large>
func.func @main() attributes {note = [{inside = dense_resource<small> : tensor<2xi32>}]} {
  %c7 = arith.constant 7 : index
  %t = arith.constant dense_resource<large> : tensor<1000xi32>
  %v = arith.constant dense_resource<small> : vector<2xi32>
  %m = memref.get_global @counts : memref<1000xi32>
  linalg.add ins(%m, %m : memref<1000xi32>, memref<1000xi32>) outs(%m : memref<1000xi32>)
  %doubled = memref.load %m[%c7] : memref<1000xi32>
  %at = arith.index_cast %doubled : i32 to index
  %kept = tensor.extract %t[%at] : tensor<1000xi32>
  vector.print %kept : i32
  vector.print %v : vector<2xi32>
  return
}
"""
PROGRAM = BODY + section(large=WEIGHTS.tobytes(), small=WEIGHTS[5:7].tobytes())
PRINTED = "14\n( 5, 6 )\n"


def test_resources_stand_wherever_dense_may(device):
    assert support.run(PROGRAM, device) == PRINTED


def test_the_syntax_is_upstreams():
    def meaning(text):
        return sorted(line.rstrip(",") for line in oracle.normal(text).splitlines())

    for generic in (False, True):
        assert meaning(print_module(oracle.read(PROGRAM), generic=generic)) == meaning(PROGRAM)


def test_a_compiled_program_keeps_them_and_llvm_never_sees_them(device, tmp_path):
    target = {"cuda": "sm_90", "rocm": "gfx90a"}.get(device, device)
    stored = support.call("mlirun", "compile", "-", "--target", target, stdin=PROGRAM).stdout
    runner = "mlirun-runner", "--entry-point-result=void"
    assert support.call(*runner, stdin=stored).stdout == PRINTED
    support.run(PROGRAM, device, "--dump-dir", tmp_path)
    assert "[4000 x i8] c" not in next(tmp_path.glob("*host.ll")).read_text()


def test_the_cache_tells_programs_apart_by_their_data_and_does_not_hold_it(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIRUN_CACHE_DIR", str(tmp_path))
    type = "tensor<100000xi32>"
    body = f"%t = arith.constant dense_resource<w> : {type}"
    text = support.function("", body, results=type, returned="%t")
    for first in (1, 2, 1):
        data = np.arange(first, first + 100_000, dtype=np.int32)
        program = mlirun.compile(text + section(w=data.tobytes()), "cpu")
        assert np.array_equal(program.f(), data)
    assert program._loaded.stages[0][0] == "read from the cache"
    assert max(path.stat().st_size for path in tmp_path.glob("program-*")) < data.nbytes / 4


@pytest.mark.parametrize("size", [1, 2, 3, 5, 64])
def test_the_text_may_arrive_in_any_pieces(size):
    whole, cutter = source.from_memory("f", PROGRAM), BlobCutter()
    for start in range(0, len(PROGRAM), size):
        cutter.write(PROGRAM[start : start + size])
    assert (cutter.finish(), cutter.blobs) == (whole.text, whole.blobs)
    assert [blob.data for blob in whole.blobs] == [WEIGHTS.tobytes(), WEIGHTS[5:7].tobytes()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    saved = source.from_memory("f", PROGRAM.replace("\n", "\r\n").encode(encoding))
    assert print_module(source.parse(saved)) == print_module(oracle.read(PROGRAM))


def test_blobs_have_a_limit_of_their_own(monkeypatch):
    monkeypatch.setattr(source, "MOST_FILE_BYTES", len(BODY) + 200)
    assert len(source.from_memory("f", PROGRAM).blobs) == 2
    monkeypatch.setattr(source, "MOST_BLOB_BYTES", WEIGHTS.nbytes)
    with pytest.raises(mlirun.CompileError, match="resources beyond the limit"):
        source.from_memory("f", PROGRAM)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (BODY, "@counts", "'large' is missing or was elided"),
        (PROGRAM.replace("<small> : vector", "<__elided__> : vector"), "%v =", "was elided"),
        (PROGRAM.replace("vector<2x", "vector<3x"), "%v =", "has 8 bytes, but this needs 12"),
        (PROGRAM.replace("0x0400000005", "0x04000000x5"), "small:", "hexadecimal digits"),
        (PROGRAM.replace("0x0400000005", "0x040000005"), "small:", "hexadecimal digits"),
        (PROGRAM.replace("small:", "large:"), 'large: "0x0400000005', "redefinition"),
        (PROGRAM[:-100], "large:", "no closing quote"),
    ],
    ids="missing elided size digit odd twice cut".split(),
)
def test_a_bad_resource_is_an_error_at_its_line(text, line, message):
    with pytest.raises(mlirun.CompileError, match=message) as error:
        oracle.read(text)
    assert error.value.where.position.line == support.line_of(text, line)


@pytest.mark.parametrize(
    ("constant", "message"),
    [
        ("sparse<[[0, 2]], [1]> : tensor<2x2xi8>", r"the place \[0, 2\] is outside"),
        ("sparse<[[0], [1]], [1, 2, 3]> : tensor<2xi8>", "these elements have shape"),
        ("dense<1.0> : tensor<2xcomplex<f32>>", "must be a pair"),
        ("dense<(1, 2)> : tensor<2xi8>", "must be a single number"),
        ("dense<1> : tensor<2xi8, #sparse_tensor.encoding<{}>>", "an encoding"),
    ],
)
def test_a_bad_constant_is_refused(constant, message):
    with pytest.raises(mlirun.CompileError, match=message):
        oracle.read(support.function("", f"%x = arith.constant {constant}"))


def test_complex_globals_of_any_form(device):
    types = "tensor<complex<f32>>", "tensor<3xcomplex<f32>>", "tensor<2xcomplex<f32>>"
    values = "dense<(1.0, 2.0)>", "dense<(3.0, 4.0)>", "sparse<[1], [(5.0, 6.0)]>"
    body = (f"%x{at} = arith.constant {values[at]} : {types[at]}" for at in range(3))
    text = support.function("", *body, results=", ".join(types), returned="%x0, %x1, %x2")
    results = [each.tolist() for each in mlirun.compile(text, device).f()]
    assert results == [1 + 2j, [3 + 4j] * 3, [0, 5 + 6j]]
