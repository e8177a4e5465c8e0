"""Condenses Khronos's SPIR-V grammar into the table that mlirun ships.

Usage: python tools/generate_spirv_grammar.py PREFIX/include/spirv/unified1
"""

import json
import sys
from pathlib import Path

OUTPUT = Path(__file__).parent.parent / "src/mlirun/support/spirv_grammar.json"
EXTENDED_SETS = {"GL": "extinst.glsl.std.450", "CL": "extinst.opencl.std.100"}
ENUMS = """AddressingModel BuiltIn Capability Decoration ExecutionMode ExecutionModel FPFastMathMode
    FPRoundingMode FunctionControl GroupOperation LinkageType LoopControl MemoryAccess MemoryModel
    MemorySemantics PackedVectorFormat Scope SelectionControl StorageClass"""
# The capabilities that MLIR spells in its own way.
RESPELT = {
    "BFloat16ConversionINTEL": "Bfloat16ConversionINTEL",
    "LongCompositesINTEL": "LongConstantCompositeINTEL",
    "StorageTensorArrayDynamicIndexingARM": "StorageTensorArrayDynamicIndexingEXT",
    "StorageTensorArrayNonUniformIndexingARM": "StorageTensorArrayNonUniformIndexingEXT",
}
UNUSED_CLASSES = {"@exclude", "Derivative", "Device-Side_Enqueue", "Image", "Pipe", "Primitive"}


def row(entry, number):
    """Number, first core version, capabilities, extensions and operand kinds."""
    operands = entry.get("operands") or entry.get("parameters") or []
    version = entry.get("version", "1.0")
    return [
        int(str(number), 0),
        None if version == "None" else version,
        " ".join(entry.get("capabilities", [])),
        " ".join(entry.get("extensions", [])),
        " ".join(each["kind"] + each.get("quantifier", "") for each in operands),
    ]


def rows(entries, name_key, number_key):
    table = {entry[name_key]: row(entry, entry[number_key]) for entry in entries}
    # Aliases come last, so that a reader finds the main name of a number first.
    return table | {
        alias: table[entry[name_key]] for entry in entries for alias in entry.get("aliases", [])
    }


def condense(folder):
    def read(stem):
        return json.loads((folder / f"{stem}.grammar.json").read_text())

    core = read("spirv.core")
    instructions = [each for each in core["instructions"] if each["class"] not in UNUSED_CLASSES]
    tables = {"Op": {name[2:]: r for name, r in rows(instructions, "opname", "opcode").items()}}
    for name, stem in EXTENDED_SETS.items():
        tables[name] = rows(read(stem)["instructions"], "opname", "opcode")
    for kind in core["operand_kinds"]:
        if kind["kind"] in ENUMS.split():
            tables[kind["kind"]] = rows(kind["enumerants"], "enumerant", "value")
    return tables


def as_mlir_spells(tables):
    """Khronos's spellings stay as aliases."""
    for each in (row for table in tables.values() for row in table.values()):
        each[2] = " ".join(RESPELT.get(name, name) for name in each[2].split())
    known = tables["Capability"]
    return tables | {"Capability": {RESPELT.get(x, x): row for x, row in known.items()} | known}


def render(tables):
    def section(name, table):
        lines = ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in table.items())
        return f'"{name}": {{\n{lines}\n}}'

    return "{\n" + ",\n".join(section(*each) for each in tables.items()) + "\n}\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    OUTPUT.write_text(render(as_mlir_spells(condense(Path(sys.argv[1])))))
