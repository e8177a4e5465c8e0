from pathlib import Path

import pytest

from helpers import support

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.mlir")))
def test_lit(name, tmp_path):
    support.upstream("FileCheck")
    if name in ("cuda", "vulkan"):
        support.need_device(name)
    path = FOLDER / f"{name}.mlir"
    done = support.call("lit", "-v", path, env={"MLIRUN_LIT_OUTPUT": str(tmp_path)})
    assert "PASS: mlirun" in done.stdout
