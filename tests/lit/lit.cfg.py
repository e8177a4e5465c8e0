# ruff: noqa: F821  lit provides `config`.
import os
import tempfile

import mlirun.lit

config.name = "mlirun"
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.environ.get("MLIRUN_LIT_OUTPUT") or tempfile.mkdtemp()
mlirun.lit.configure(config)
