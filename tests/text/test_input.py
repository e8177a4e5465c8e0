"""Files as people save them, things that are not MLIR, and input past the stated limits."""

import codecs
import sys

import pytest

import mlirun
from mlirun.program.compile import source

from helpers import support

PROGRAM = """// Déjà vu
func.func @main() {
\tvector.print str "café\\n"
\treturn
}
"""
SAVED = {
    "CRLF": PROGRAM.replace("\n", "\r\n").encode(),
    "CR": PROGRAM.replace("\n", "\r").encode(),
    "byte-order mark": PROGRAM.encode("utf-8-sig"),
    "PowerShell": PROGRAM.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + PROGRAM.encode("utf-16-be"),
    "UTF-16 without a mark": PROGRAM.encode("utf-16-le"),
    "UTF-32": PROGRAM.encode("utf-32"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_is_the_clean_text(form, tmp_path):
    path = tmp_path / "saved.mlir"
    path.write_bytes(SAVED[form])
    assert source.read(str(path)).text == PROGRAM
    assert source.from_memory("bytes", SAVED[form]).text == PROGRAM


def test_any_path_in_any_locale(tmp_path):
    path = tmp_path / "mes données" / "caf\udce9 é.mlir"
    path.parent.mkdir()
    path.write_bytes(PROGRAM.rstrip().encode().replace("Déjà".encode(), "Déjà".encode("latin-1")))
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert support.call("mlirun", "run", path, "--device", "cpu", env=plain).stdout == "café\n"


def refusal(content):
    with pytest.raises(mlirun.CompileError) as caught:
        mlirun.compile(content, "cpu")
    return str(caught.value).splitlines()[0]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("print str", "print\u00a0str", "3:14: error: this is a non-breaking space (U+00A0)"),
        ("\treturn", "\u00a0return", "4:1: error: this is a non-breaking space"),
        ('"café\\n"', "\u201ccafé\u201d", '3:19: error: this is a curly quote (U+201C); type "'),
        ('"café\\n"', '"cafe\u201d', "3:24: error: this is a curly quote (U+201D)"),
        ("()", "(%m: memref<4\u00d7f32>)", "2:29: error: this is a multiplication sign"),
        ("return", "ret\u200burn", "4:5: error: this is an invisible character (U+200B); delete"),
        ("()", "(%é: f32)", "2:18: error: U+00E9 (latin small letter e with acute) may stand only"),
    ],
)
def test_characters_from_a_web_page_are_named(old, new, expected):
    assert refusal(PROGRAM.replace(old, new)).startswith(f"<string>:{expected}")


STAGE = "// -----// IR Dump After CSE (cse) //----- //\n"


@pytest.mark.parametrize(
    ("content", "what", "remedy"),
    [
        ("", "the program is empty", "func.func"),
        ("; a comment\ndefine i32 @main() {\n  ret i32 0\n}", "LLVM IR", "--import-llvm"),
        ("//\n.version 8.0\n.target sm_90", "PTX", "give the MLIR"),
        (b"BC\xc0\xde\x35\x14\0\0", "LLVM bitcode", "--import-llvm"),
        (b"\x03\x02\x23\x07\0\0\x01\0", "a SPIR-V binary", "--deserialize-spirv"),
        (b"ML\xefR\x0dMLIR22.1.8\0", "MLIR bytecode that is cut short", "copy it again"),
        (b"\x93NUMPY\x01\0", "a NumPy array", "pass it with --input"),
        (bytes(64), "a binary file", "give a text file"),
        (b"\0\0\0\x18ftypmp42", "a binary file", "give a text file"),
        (f"{STAGE}{PROGRAM}" * 3, "a dump of the IR at 3 stages", "keep one"),
        (f"{STAGE}module {{\n{PROGRAM}}}\n" * 2, "a dump of the IR at 2 stages", "keep one"),
        ('vector.print str "a"', "outside any function", "never run"),
        (f"module {{\n{PROGRAM}}}\n" * 2, "2 modules", "keep one"),
    ],
)
def test_what_is_not_a_program_is_named(content, what, remedy):
    message = refusal(content)
    assert what in message
    assert remedy in message


def test_a_folder_is_named(tmp_path):
    with pytest.raises(mlirun.Error, match="is a folder; name an MLIR file in it"):
        mlirun.compile(tmp_path, "cpu")


def main(*lines):
    return support.function("", *lines, name="main")


def splat(count, value):
    type = f"memref<{count}xf32>"
    return f'memref.global "private" constant @all : {type} = dense<{value}>\n' + main(
        f"%all = memref.get_global @all : {type}",
        f"%last = arith.constant {count - 1} : index",
        support.launch(f"%x = memref.load %all[%last] : {type}\nvector.print %x : f32"),
    )


def doubling(first, step):
    return first + "\n" + "\n".join(step.format(new=at + 1, old=at) for at in range(60)) + "\n"


CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from mlirun.cli.main import main
main()
"""


def capped(tmp_path, text, status):
    """`mlirun run` within 600 MiB and ten seconds of CPU time."""
    path = tmp_path / "large.mlir"
    if text is not None:
        path.write_text(text)
    command = sys.executable, "-c", CAPPED, "run", path, "--device", "cpu"
    done = support.call(*command, status=status, env={"MLIRUN_CPU_THREADS": "2"})
    return done.stdout + done.stderr


PAST_LIMITS = {
    "limit of 200 levels": lambda: main("scf.execute_region {" * 100_000),
    "200 levels": lambda: (
        "!t0 = f32\n" + "".join(f"!t{at + 1} = memref<!t{at}>\n" for at in range(10_000))
    ),
    "aliases expand": lambda: doubling("#a0 = 1", "#a{new} = [#a{old}, #a{old}]"),
    "too much text": lambda: doubling(
        '#l0 = loc("f")', "#l{new} = loc(callsite(#l{old} at #l{old}))"
    ),
    "limit of 64 dimensions": lambda: main(f"memref.alloc() : memref<{'1x' * 100_000}f32>"),
    "limit of 16,384 elements": lambda: main("arith.constant dense<1> : vector<1000000000xi32>"),
    "the limit is 1,073,741,824": lambda: splat(10**12, 1.5),
    "limit of 2,000,000 ops": lambda: (
        doubling(
            "func.func private @f0() { gpu.barrier return }",
            "func.func private @f{new}() {{" + " call @f{old}() : () -> ()" * 2 + " return }}",
        )
        + main(support.launch("func.call @f60() : () -> ()"))
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("words", PAST_LIMITS)
def test_past_a_limit_the_refusal_is_quick(words, tmp_path):
    head = capped(tmp_path, PAST_LIMITS[words](), 1).splitlines()[0]
    assert head.startswith(f"{tmp_path}/large.mlir:")
    assert words in head


@pytest.mark.slow
def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "large.mlir", "wb") as file:
        file.write(b" " * (1 << 20))
        file.truncate(1 << 32)
    assert "larger than the limit of 512 MiB" in capped(tmp_path, None, 1)


@pytest.mark.slow
@pytest.mark.parametrize("value", [0.0, 1.5])
def test_a_huge_splat_takes_only_its_own_memory(value, tmp_path):
    assert float(capped(tmp_path, splat(50_000_001, value), 0)) == value


@pytest.mark.slow
def test_a_deep_chain_of_blocks_needs_no_deep_stack(tmp_path):
    chain = "".join(
        f"cf.br ^b{at}(%x{at} : index)\n^b{at}(%x{at + 1}: index):" for at in range(10_000)
    )
    text = main("%x0 = arith.constant 7 : index", chain, "vector.print %x10000 : index")
    assert capped(tmp_path, text, 0) == "7\n"
