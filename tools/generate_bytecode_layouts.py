"""Records how each producer of MLIR bytecode stores the properties of each op.

Usage: python tools/generate_bytecode_layouts.py PRODUCER ...

A producer is the `include` folder of a release of MLIR, or one of `torch`, `iree` and `jax`, for
the installed torch-mlir, iree-base-compiler and jaxlib. The table keeps its rows for all others.
`src/mlirun/syntax/bytecode/layouts.py` explains the notation.
"""

import importlib
import io
import json
import re
import sys
from pathlib import Path

from mlirun.syntax.bytecode.layouts import RENUMBERED, release_of

FOLDER = Path(__file__).parent.parent / "src/mlirun/syntax/bytecode"
LAYOUTS, LLVM_ATTRIBUTES = FOLDER / "layouts.txt", FOLDER / "llvm.json"
PACKAGES = {"torch": "torch_mlir", "iree": "iree.compiler", "jax": "jaxlib.mlir"}
DIALECTS = """affine amdgpu arith async bufferization builtin cf complex func gpu index linalg llvm
    math memref ml_program mpi nvgpu nvvm rocdl scf spirv tensor ub vector""".split()
SEGMENTS = "operandSegmentSizes", "resultSegmentSizes"
DWARF_FIELDS = {
    "callingConvention": "DW_CC",
    "encoding": "DW_ATE",
    "opcode": "DW_OP",
    "sourceLanguage": "DW_LANG",
    "tag": "DW_TAG",
}
APPENDED = {"dlti"}  # Upstream stores this last, by hand, so that older files can be read.
# These have no bindings. The tests have a package write each, and read it back.
UNBOUND = {
    "torch": {
        "tm_tensor.attention": "operandSegmentSizes:2 scale?",
        "tm_tensor.scan": "dimension inclusive operandSegmentSizes:2",
        "tm_tensor.scatter": "dimension_map operandSegmentSizes:2 unique_indices?",
        "tm_tensor.sort": "dimension operandSegmentSizes:2",
        "tm_tensor.topk": "dimension operandSegmentSizes:2",
    },
    "iree": {
        "iree_linalg_ext.scan": "dimension inclusive",
        "iree_linalg_ext.scatter": "dimension_map unique_indices?",
        "iree_linalg_ext.sort": "dimension is_stable? operandSegmentSizes:2",
    },
}

_OP_NAME = re.compile(
    r'^class (\w+) : public ::mlir::Op<.*?StringLiteral\("(\w+\.\S+)"\)', re.M | re.S
)
_PROPERTIES = re.compile(r"^class (\w+)GenericAdaptorBase {(.*?)^};", re.M | re.S)
_WRITER = re.compile(r"^void (\w+)::writeProperties\((.*?)^}\n(?!\s*(?:{|if|writer))", re.M | re.S)
_WRITE = re.compile(r"(?:propStorage = prop\.(\w+);[^{}]*?)?writer\.write(\w+)\((?:prop\.(\w+))?")


def read_release(include):
    """From the code that `mlir-tblgen` made of the ops' definitions, which each release ships."""
    layouts = {}
    for code in sorted(include.glob("mlir/**/*.cpp.inc")):
        if writers := _WRITER.findall(code.read_text()):
            header = code.with_suffix("").with_suffix(".h.inc").read_text()
            names, structs = dict(_OP_NAME.findall(header)), dict(_PROPERTIES.findall(header))
            for op, writer in writers:
                if names[op].partition(".")[0] in DIALECTS:
                    layouts[names[op]] = " ".join(_written_fields(writer, structs[op]))
    enums = (include / "mlir/Dialect/Arith/IR/ArithOpsEnums.h.inc").read_text()
    return _release(include), layouts | _numbering(enums)


def _numbering(code):
    """The cases of the one enumeration that ops store as a number, and that was renumbered."""
    body = re.search(rf"class {RENUMBERED}\b.*?= 0.*?(?=}}|def )", code, re.S)[0]
    cases = re.findall(r"(\w+) = (\d+)", body)
    assert [int(number) for _, number in cases] == list(range(len(cases)))
    return {RENUMBERED: " ".join(case for case, _ in cases)}


def _release(include):
    return re.search(
        r"LLVM_VERSION_MAJOR (\d+)", (include / "llvm/Config/llvm-config.h").read_text()
    )[1]


def _written_fields(writer, struct):
    for native, how, attribute in _WRITE.findall(writer):
        if attribute:
            yield attribute + {"Attribute": "", "OptionalAttribute": "?"}[how]
        elif native not in SEGMENTS:
            yield native + {"VarInt": "#", "OwnedBool": "!"}[how]
        elif how == "Attribute":  # Its place in version 5.
            yield f"{native}:" + re.search(rf"{native}Ty = std::array<int32_t, (\d+)>", struct)[1]


def read_package(package):
    """From its Python bindings, which `mlir-tblgen` made too, and from a blank op of each kind."""
    ir, layouts = importlib.import_module(f"{PACKAGES[package]}.ir"), dict(UNBOUND.get(package, {}))
    folder = Path(ir.__file__).with_name("dialects")
    with context_of(package, ir) as context, ir.Location.unknown():
        context.load_all_available_dialects()
        for dialect in DIALECTS:
            for path in folder.glob(f"_{dialect}_ops_gen.py"):
                for code in path.read_text().split("@_ods_cext.register_operation")[1:]:
                    name = re.search(r'OPERATION_NAME = "(.+)"', code)[1]
                    blank = str(ir.Operation.create(name).get_asm(print_generic_op_form=True))
                    if fields := _bound_fields(code, blank):
                        layouts[name] = " ".join(fields)
        layouts |= _numbering((folder / "_arith_enum_gen.py").read_text())
        written = io.BytesIO()
        ir.Module.create().operation.write_bytecode(written)
    producer = written.getvalue()[5:].partition(b"\0")[0].decode()
    return f"{release_of(producer)}/{package}", layouts


def context_of(package, ir):
    if package == "jax":  # It registers no dialect by itself.
        return importlib.import_module("jax._src.interpreters.mlir").make_ir_context()
    return ir.Context()


def _bound_fields(code, blank):
    """Attributes are stored in the order of their names. Native properties follow."""
    optional = re.findall(r'"(\w+)" (?:not )?in self\.operation\.attributes', code)
    optional += re.findall(r'^    if .*: attributes\["(\w+)"\]', code, re.M)
    defaults = dict(re.findall(r"(?:<{|, )(\w+) = (array<[^>]*|[^,}]*)", blank))
    fields = {name: name for name in re.findall(r'self\.operation\.attributes\["(\w+)"\]', code)}
    fields |= {name: f"{name}?" for name in [*optional, *(fields.keys() & defaults)]}
    fields |= {x: f"{x}:{defaults[x].count(',') + 1}" for x in SEGMENTS if x in defaults}
    natives = [
        x + ("#" if defaults[x].endswith(": i32") else "!") for x in defaults if x not in fields
    ]
    return [fields[x] for x in sorted(fields, key=lambda x: (x in APPENDED, x))] + natives


def read_llvm_attributes(include):
    """The llvm dialect's encodings, and the names of the numbers in them."""

    def read(name):
        return (include / "mlir/Dialect/LLVMIR" / name).read_text()

    encodings, definitions = read("LLVMDialectBytecode.td"), read("LLVMAttrDefs.td")
    attributes, enums = [], {}
    for name in re.findall(r"(\w+)Attr\b", re.search(r"let elems = \[([^/\]]*)", encodings)[1]):
        members = re.search(rf"def {name}Attr : DialectAttribute<\(attr(.*?)\n\)>", encodings, re.S)
        defined = re.search(rf'LLVM_Attr<"{name}",\s*"(\w+)"(.*?)\n}}', definitions, re.S)
        fields = []
        for kind, of, field in re.findall(r'^  (\w+)(?:<"(\w+)".*>)?:\$(\w+)', members[1], re.M):
            field = re.sub(r"^_raw(.)", lambda first: first[1].lower(), field)
            field = "subprogramFlags" if of == "DISubprogramFlags" else field
            enum = of if kind == "EnumClassFlag" else DWARF_FIELDS.get(field, "")
            may_be_absent = re.search(
                rf"(Optional|Default|Tag|Encoding|Convention).*:\${field}\b", defined[2]
            )
            if kind != "LocalVar":
                fields.append(
                    [field, "Numbers" if of == "uint64_t" else kind, enum, not may_be_absent]
                )
            if enum:
                enums[enum] = _enum_values(include, read("LLVMOpsEnums.h.inc"), enum)
        attributes.append([defined[1], fields])
    return {"release": _release(include), "attributes": attributes, "enums": enums}


def _enum_values(include, enums, name):
    if name not in DWARF_FIELDS.values():
        body = re.search(rf"enum class {name} : \w+ {{(.*?)}}", enums, re.S)[1]
        return {case: int(value) for case, value in re.findall(r"(\w+) = (\d+)", body)}
    listed, header = ((include / f"llvm/BinaryFormat/Dwarf.{x}").read_text() for x in ("def", "h"))
    cases = re.findall(rf"^HANDLE_{name}\((\w+), (\w+)", listed, re.M)
    cases += [x[::-1] for x in re.findall(rf"^  {name}_(LLVM_\w+) = (0x\w+)", header, re.M)]
    return {f"{name}_{case}": int(value, 0) for value, case in cases}


def render_llvm_attributes(table):
    def lines(items):
        return "\n" + ",\n".join(items) + "\n"

    attributes = lines(map(json.dumps, table["attributes"]))
    enums = lines(f'"{name}": {json.dumps(cases)}' for name, cases in table["enums"].items())
    return (
        f'{{"release": "{table["release"]}", "attributes": [{attributes}], "enums": {{{enums}}}}}\n'
    )


def stored():
    """The table's layouts, by producer and op."""
    producers = {}
    for line in LAYOUTS.read_text().splitlines():
        op, names, layout = line.split(" ", 2)
        for name in names.split(","):
            producers.setdefault(name, {})[op] = layout
    return producers


def render(producers):
    rows = {}
    for name, layouts in sorted(producers.items()):
        for row in layouts.items():
            rows.setdefault(row, []).append(name)
    return "".join(sorted(f"{op} {','.join(x)} {layout}\n" for (op, layout), x in rows.items()))


def main(names):
    producers = stored()
    for name in names:
        producer, layouts = read_package(name) if name in PACKAGES else read_release(Path(name))
        producers[producer] = layouts
        if any(Path(name).glob("mlir/Dialect/LLVMIR/LLVMDialectBytecode.td")):
            LLVM_ATTRIBUTES.write_text(render_llvm_attributes(read_llvm_attributes(Path(name))))
    LAYOUTS.write_text(render(producers))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
