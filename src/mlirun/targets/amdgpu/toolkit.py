"""Finding ROCm's device libraries and a linker, and running the linker."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from collections.abc import Sequence
from tempfile import TemporaryDirectory

from mlirun.ir.core import Operation

_BITCODE_FOLDERS = ("amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode")
_SYSTEM_ROOTS = ("/usr/lib/*-linux-gnu", "/usr/lib/llvm-*/lib/clang/*", "/usr/lib64", "/usr")
_LINKERS = ("ld.lld", *(f"ld.lld-{version}" for version in range(30, 17, -1)))


def roots(given: str = "") -> list[str]:
    named = map(os.environ.get, ("ROCM_PATH", "ROCM_ROOT", "ROCM_HOME"))
    return [root for root in (given, *named, "/opt/rocm") if root]


def find_library(name: str, given_root: str) -> str | None:
    for root in (*map(glob.escape, roots(given_root)), *_SYSTEM_ROOTS):
        for folder in _BITCODE_FOLDERS:
            if found := glob.glob(f"{root}/{folder}/{name}.bc"):
                return max(found)
    return None


def find_linker(given_root: str = "") -> str | None:
    own = [os.path.join(root, "llvm/bin/ld.lld") for root in roots(given_root)]
    # An unversioned linker may be too old for the code object's version.
    return next(filter(None, map(shutil.which, (*own, *_LINKERS[1:], _LINKERS[0]))), None)


def link(module: Operation, code: bytes, given_root: str, arguments: Sequence[str]) -> bytes:
    linker = find_linker(given_root)
    if linker is None:
        raise module.error("needs ld.lld to become an hsaco; install lld, or set ROCM_PATH")
    with TemporaryDirectory(prefix="mlirun-") as folder:
        source, output = os.path.join(folder, "kernels.o"), os.path.join(folder, "kernels.hsaco")
        with open(source, "wb") as file:
            file.write(code)
        command = [linker, "-shared", "--no-undefined", *arguments, source, "-o", output]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode or not os.path.exists(output):
            log = done.stderr.replace(folder + os.sep, "").strip()
            raise module.error(f"was refused by {os.path.basename(linker)}:\n{log}")
        with open(output, "rb") as file:
            return file.read()
