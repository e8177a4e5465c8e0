"""`python -m benchmarks [NAME...]` prints a Markdown table of all that this machine can measure."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import mlirun
from benchmarks.harness import Unavailable, need_device


def shown(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.4g} {unit}"
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{value * scale:.4g} {unit}"


def main(names: list[str]) -> None:
    found = (each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]))
    known = [name for name in found if name not in ("__main__", "harness")]
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    for kind in dict.fromkeys(name.partition(":")[0] for name in mlirun.devices()):
        print(f"- {kind}: {need_device(kind)}")
    print("\n| What | mlirun | Peer | Peer's | Ratio |\n|---|--:|---|--:|--:|")
    for name in names or known:
        try:
            for what, ours, peer, peer_name, unit in import_module(f"benchmarks.{name}").measure():
                figures = shown(ours, unit), peer_name, shown(peer, unit), f"{ours / peer:.3f}"
                print(f"| {what} | {' | '.join(figures)} |", flush=True)
        except Unavailable as why:
            print(f"left out {name}: {why}", file=sys.stderr)


main(sys.argv[1:])
