import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import support

SUM = (support.ROOT / "examples/reduction.mlir").read_text()
OUTPUT = f"{sum(range(50000))}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MLIRUN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def programs(folder):
    return sorted(folder.glob("program-*"))


def test_a_second_run_parses_and_compiles_nothing(folder, device):
    assert support.run(SUM, device) == OUTPUT
    command = "mlirun", "run", "-", "--device", device
    done = support.call(*command, stdin=SUM, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == OUTPUT
    assert "mlirun.runtime.native.jit" in done.stderr
    assert "mlirun.syntax" not in done.stderr
    assert "mlirun.passes" not in done.stderr


@pytest.mark.slow
def test_the_key_covers_source_entry_and_processor(folder):
    support.run(SUM)
    assert support.run(SUM.replace("50000", "5")) == "10\n"
    assert support.run(SUM, "cpu", "-e", "sum", "--input", "3xi32=2") == "6\n"
    support.run(SUM, env={"MLIRUN_CPU": "generic"})
    support.run(SUM.replace("50000", "6"), "cpu", "--no-cache")
    assert len(programs(folder)) == 4


@pytest.mark.slow
def test_entries_are_private_and_damage_costs_only_time(folder):
    support.run(SUM)
    for path in (folder, *folder.iterdir()):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    for path in folder.iterdir():
        data = path.read_bytes()
        path.write_bytes(data[:100] + bytes(200) + data[300:-1])
    assert support.run(SUM) == OUTPUT


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file is in the way")
    assert support.run(SUM) == OUTPUT


def test_the_size_is_capped_and_clear_takes_only_entries(folder):
    support.run(SUM)
    (folder / "notes.txt").write_text("mine")
    old = folder / ("program-" + "0" * 32)
    old.write_bytes(bytes(1 << 20))
    os.utime(old, (0, 0))
    support.run(SUM + " ", env={"MLIRUN_CACHE_SIZE_MB": "1"})
    assert not old.exists()
    assert len(programs(folder)) == 2
    assert str(folder) in support.call("mlirun", "cache", "info").stdout
    support.call("mlirun", "cache", "clear")
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_sixteen_processes_share_an_empty_cache(folder):
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(support.run, [SUM] * 16)) == [OUTPUT] * 16
    assert len(programs(folder)) == 1
