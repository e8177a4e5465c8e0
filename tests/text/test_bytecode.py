"""Bytecode as users meet it: through the commands, with resources, and when it is wrong."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import mlirun
from mlirun.support.text import from_bytes

from helpers import bytecode, fuzz_subjects, support

PROGRAM = (bytecode.FOLDER / "program.mlir").read_text()
PRINTED = f"{7 * 7}\n{3 * 20}\n{2 * 3 * 4}\n( 0, 1 )\n"
STORED = sorted(bytecode.FOLDER.glob("*.mlirbc"))
OF_21 = (bytecode.FOLDER / "llvm21.mlirbc").read_bytes()


def refusal(data):
    with pytest.raises(mlirun.CompileError) as caught:
        mlirun.compile(data, "cpu")
    return str(caught.value)


def relabelled(data, producer):
    """For a file with no aligned section."""
    return data[:5] + producer.encode() + data[data.index(b"\0") :]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_what_other_releases_wrote_runs(path, capsys):
    mlirun.compile(path, "cpu").main()
    assert capsys.readouterr().out == PRINTED


@pytest.mark.slow
def test_every_command_reads_it(tmp_path):
    def piped(data, *command):
        return support.call(*command, stdin=from_bytes(data)).stdout

    path = tmp_path / "program.mlirbc"
    path.write_bytes(data := bytecode.written(PROGRAM))
    assert support.call("mlirun", "run", path, "--device", "cpu").stdout == PRINTED
    assert piped(data, "mlirun", "run", "-", "--device", "cpu", "--check") == PRINTED
    assert piped(data, "mlirun-opt", "--split-input-file") == support.opt(PROGRAM)
    assert "main" in support.call("mlirun", "bench", path, "--device", "cpu").stdout
    support.call("mlirun", "compare", path)
    assert "gpu.binary" in piped(data, "mlirun", "compile", "-", "--target", "cpu")
    four = support.function("", "vector.print %c4 : index", name="main")
    lowered = bytecode.written(
        four, "--convert-vector-to-llvm", "--convert-to-llvm", "--canonicalize"
    )
    assert piped(lowered, "mlirun-runner", "--entry-point-result=void") == "4\n"
    assert "@main(" in piped(lowered, "mlirun-translate", "--mlir-to-llvmir")


def test_an_error_names_the_text_that_it_was_made_from(tmp_path):
    text, stored = tmp_path / "f.mlir", tmp_path / "f.mlirbc"
    text.write_text('func.func @f(%ok: i1) {\n  cf.assert %ok, "no"\n  return\n}\n')
    support.call(support.upstream("mlir-opt"), text, "--emit-bytecode", "-o", stored)

    def failure():
        with pytest.raises(mlirun.RunError) as caught:
            mlirun.compile(stored, "cpu").f(False)
        return str(caught.value).splitlines()

    head, line, _ = failure()
    assert (head.partition(" error:")[0], line) == (f"{text}:2:3:", '  cf.assert %ok, "no"')
    text.write_bytes(stored.read_bytes() + b"\n" * 3)
    assert failure() == [head]
    stored.write_bytes(bytecode.written("func.func private @g(f80) loc(unknown)"))
    assert re.fullmatch(f"{stored}:0:0: error: type 'f80' is not supported.*", refusal(stored))


def with_weights(weights):
    type = f"tensor<{len(weights)}xi32>"
    body = f"%t = arith.constant dense_resource<w> : {type}\n%x = tensor.extract %t[%i] : {type}"
    blob = f'w: "0x04000000{weights.tobytes().hex()}"'
    section = "{-# dialect_resources: {builtin: {" + blob + "}} #-}"
    return support.function("%i: index", body, results="i32", returned="%x") + section


@pytest.mark.slow
def test_resources_are_used_where_the_file_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIRUN_CACHE_DIR", str(tmp_path))
    path = tmp_path / "weights.mlirbc"
    for first, stage in ((1, "parse"), (2, "parse"), (1, "read from the cache")):
        path.unlink(missing_ok=True)
        path.write_bytes(
            bytecode.written(with_weights(np.arange(first, 300_000, dtype=np.int32)[:290_000]))
        )
        program = mlirun.compile(path, "cpu")
        assert program.f(289_999) == first + 289_999
        assert program._loaded.stages[0][0].startswith(stage)
        maps = re.findall(rf"(\w+)-(\w+) .* {path}\n", Path("/proc/self/maps").read_text())
        linked = program._loaded.executable._data.symbols.values()
        assert any(int(low, 16) <= x < int(high, 16) for low, high in maps for x in linked)
    assert max(entry.stat().st_size for entry in tmp_path.glob("program-*")) < 100_000
    assert mlirun.compile(bytearray(path.read_bytes()), "cpu").f(5) == 6
    piped = support.run(from_bytes(path.read_bytes()), "cpu", "--input", "7")
    assert piped.split() == ["8"]


SCRIPT = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root
      : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""


@pytest.mark.parametrize("payload", ["{}", "module {{{}}}"])
def test_a_transform_script_is_skipped(payload):
    seven = support.function("", "%x = arith.constant 7 : i32", results="i32", returned="%x")
    assert mlirun.compile(bytecode.written(payload.format(seven) + SCRIPT), "cpu").f() == 7


def test_an_elided_resource_is_refused():
    data = bytecode.written(PROGRAM, "--elide-resource-data-from-bytecode")
    assert refusal(data).startswith("<stdin>:6:14: error: the resource 'weights' is missing or was")


@pytest.mark.parametrize("producer", ["MLIR18.1.8", "MLIR22.0.0git", "acme"])
def test_a_producer_that_is_not_known_is_refused_where_that_matters(producer):
    plain = support.function("", "%x = arith.constant 7 : i32", results="i32", returned="%x")
    message = refusal(relabelled(bytecode.written(plain), producer))
    assert f"that '{producer}' wrote" in message
    assert "print it as text" in message
    unnamed = "--emit-bytecode-version=4"
    assert mlirun.compile(relabelled(bytecode.written(plain, unnamed), producer), "cpu").f() == 7
    atomic = "memref.atomic_rmw maxs %x, %m[] : (i32, memref<i32>) -> i32"
    data = bytecode.written(support.function("%x: i32, %m: memref<i32>", atomic), unnamed)
    assert "of 'memref.atomic_rmw' means there is not known" in refusal(relabelled(data, producer))


def test_a_snapshot_with_another_layout_is_refused():
    text = support.function("%x: f32", "arith.addf %x, %x : f32")  # 23 added a rounding mode.
    message = refusal(relabelled(bytecode.written(text), "MLIR24.0.0git"))
    assert "how that build stores the properties of 'arith.addf' is not known" in message


def test_a_newer_format_is_refused():
    assert "it has version 7, and the newest known is 6" in refusal(b"ML\xefR\x0f" + OF_21[5:])


@pytest.mark.slow
def test_stablehlo_is_refused_with_a_remedy_that_works(tmp_path):
    support.need_module("iree.compiler")
    jax, path = support.need_module("jax"), tmp_path / "exported.mlirbc"
    exported = jax.export.export(jax.jit(lambda x: x + x))(np.ones(2, np.float32))
    path.write_bytes(exported.mlir_module_serialized)
    message = refusal(path)
    assert "is StableHLO, which must first be lowered to linalg" in message
    command = re.search(r"': (iree-opt .*) \| mlirun run -", message)[1]
    support.call(*command.split(), "--emit-bytecode", "-o", lowered := tmp_path / "lowered.mlirbc")
    assert mlirun.compile(lowered, "cpu").main(np.float32([1, 4])).tolist() == [2, 8]


def test_each_truncation_is_refused():
    for size in range(4, len(OF_21)):
        with pytest.raises(mlirun.CompileError, match="cut short or damaged"):
            bytecode.printed(OF_21[:size])


@pytest.mark.slow
def test_damaged_files_are_read_or_refused():
    rng, files, outcomes = random.Random(0), [path.read_bytes() for path in STORED], set()
    for _ in range(300):
        try:
            outcomes.add(fuzz_subjects.read_bytecode(bytecode.mutant(rng.choice(files), rng)))
        except mlirun.Error as error:
            outcomes.add("damaged" in str(error))
    assert outcomes == {None, False, True}


def doubled(first, step, levels):
    lines = [
        f"#a0 = {first}",
        *(f"#a{n + 1} = {step}".replace("@", f"#a{n}") for n in range(levels)),
    ]
    return "\n".join([*lines, f"module attributes {{a.a = #a{levels}}} {{}}"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (doubled('"' + "x" * 1000 + '"', "[@, @]", 17), "expand to too much text"),
        (doubled("[]", "[@]", 200), "nesting is deeper than the limit"),
        ("module {" * 202 + "}" * 202, "nested deeper than the limit"),
    ],
    ids=["wide", "deep", "regions"],
)
def test_the_limits_hold(text, words):
    assert words in refusal(bytecode.written(text))


@pytest.mark.slow
def test_what_iree_makes_of_jax_runs(tmp_path):
    support.need_module("iree.compiler")
    jax, x = support.need_module("jax"), np.float32([3, 1, 2])
    places, path = np.array([1, 0, 1]), tmp_path / "lowered.mlirbc"
    text = jax.jit(lambda x: (x.cumsum(), x.sort(), x.at[places].add(1.0))).lower(x).as_text()
    flags = "--iree-stablehlo-input-transformation-pipeline", "--emit-bytecode"
    support.call("iree-opt", *flags, "-o", path, stdin=text)
    results = mlirun.compile(path, "cpu").main(x)
    assert [each.tolist() for each in results] == [[3, 4, 6], [1, 2, 3], [4, 3, 2]]
