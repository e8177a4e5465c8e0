"""The process in which LLVM runs."""

import sys

from helpers import support
from helpers.processes import finished

SAXPY = support.ROOT / "examples/saxpy.mlir"


def test_a_broken_llvmlite_is_reported(tmp_path):
    (tmp_path / "llvmlite.py").write_text("raise ImportError('half a download')")
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
from mlirun.cli.main import main
main()"""
    env = {"MLIRUN_CACHE_DIR": str(tmp_path)}
    done = finished([sys.executable, "-c", script, "run", SAXPY, "--device", "cpu"], env=env)
    assert done.returncode == 1
    assert "half a download" in done.stderr and "reinstall" in done.stderr
