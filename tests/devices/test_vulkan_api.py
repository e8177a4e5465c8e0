"""The table of Vulkan's interface, against the C headers."""

import ctypes
import re
import subprocess
from pathlib import Path

from mlirun.runtime.devices.vulkan import loader
from mlirun.runtime.devices.vulkan.loader import vk

from helpers import support

PACKAGE = Path(loader.__file__).parent
HEADER = "#include <stddef.h>\n#include <vulkan/vulkan.h>\n"
WIDTHS = {"ptr": 8, "i64": 8, "i32": 4}


def _compile(text, *flags):
    command = [support.need_tool("gcc"), "-x", "c", "-", *flags]
    return subprocess.run(command, input=HEADER + text, capture_output=True, text=True, check=False)


def _header():
    done = _compile("", "-E", "-P")
    return support.absent("vulkan-headers", "gcc finds none") if done.returncode else done.stdout


def _check(facts):
    _header()
    done = _compile("".join(f'_Static_assert({x}, "{x}");\n' for x in facts), "-fsyntax-only")
    assert done.returncode == 0, done.stderr


def _widths(name):
    return [ctypes.sizeof(each) for each in loader.prototype(name)._argtypes_]


def test_constants_and_structs_agree_with_the_headers():
    facts = []
    for name in loader.table():
        if name.startswith("VK_"):
            facts.append(f"{name} == {getattr(vk, name)}")
        elif name.startswith("Vk"):
            struct = getattr(vk, name)
            facts.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
            for field, _ in struct._fields_:
                place = getattr(struct, field)
                facts.append(f"offsetof({name}, {field}) == {place.offset}")
                facts.append(f"sizeof((({name} *)0)->{field}) == {place.size}")
            if struct.tag:
                words = re.findall(r"[A-Z][a-z]+|[A-Z]{2,}|\d", name[2:])
                facts.append(f"VK_STRUCTURE_TYPE_{'_'.join(words).upper()} == {struct().sType}")
    assert len(facts) > 1000
    _check(facts)


def test_functions_agree_with_the_headers():
    header, facts = _header(), []
    for name in filter(lambda name: name.startswith("vk"), loader.table()):
        parameters = re.search(rf"PFN_{name}\)\((.*?)\)", header)[1].split(",")
        for parameter, width in zip(parameters, _widths(name), strict=True):
            facts.append(f"sizeof({parameter.rsplit(maxsplit=1)[0]}) == {width}")
    _check(facts)


def test_native_declarations_agree_with_the_headers():
    header, facts = _header(), []
    text = "".join(path.read_text() for path in PACKAGE.glob("*.ll"))
    for name, types in re.findall(r"declare \w+ @(vk\w+)\((.*)\)", text):
        parameters = re.search(rf"PFN_{name}\)\((.*?)\)", header)[1].split(",")
        for parameter, type in zip(parameters, types.split(", "), strict=True):
            facts.append(f"sizeof({parameter.rsplit(maxsplit=1)[0]}) == {WIDTHS[type]}")
    offsets = {"srcOffset": 0, "dstOffset": 8, "size": 16}
    _check(facts + [f"offsetof(VkBufferCopy, {x}) == {at}" for x, at in offsets.items()])


def test_the_table_has_all_that_the_device_names():
    text = "".join(path.read_text() for path in PACKAGE.glob("*.py"))
    assert set(re.findall(r"\bvk\.(\w+)", text)) <= set(loader.table())
