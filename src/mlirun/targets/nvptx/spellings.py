"""The PTX of copies, mbarriers, fences and matrix instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from mlirun.dialects.nvvm.kinds import CLUSTER, GENERIC
from mlirun.dialects.nvvm.matrices import BITS, mma_types
from mlirun.ir.core import Operation
from mlirun.support.text import joined
from mlirun.syntax.declare import family
from mlirun.targets.nvptx.assembly import Assembly, Spelling

SPELLINGS: dict[str, Spelling] = {}
IN_REGISTERS = ("nvvm.mma.sync", "nvvm.elect.sync", "nvvm.mapa")  # These touch no memory.

_BULK = "nvvm.cp.async.bulk"
_COUNTED = ".mbarrier::complete_tx::bytes"
# Ops without operands. A name in braces stands for that property.
_PLAIN = {
    "nvvm.cp.async.commit.group": "cp.async.commit_group",
    "nvvm.cp.async.wait.group": "cp.async.wait_group {n}",
    f"{_BULK}.commit.group": "cp.async.bulk.commit_group",
    "nvvm.fence.mbarrier.init": "fence.mbarrier_init.release.cluster",
    "nvvm.fence.sc.cluster": "fence.sc.cluster",
    "nvvm.fence.proxy.release": "fence.proxy.tensormap::generic.release.{scope}",
    "nvvm.griddepcontrol": "griddepcontrol.{kind}",
    "nvvm.wgmma.fence.aligned": "wgmma.fence.sync.aligned",
    "nvvm.wgmma.commit.group.sync.aligned": "wgmma.commit_group.sync.aligned",
    "nvvm.wgmma.wait.group.sync.aligned": "wgmma.wait_group.sync.aligned {group}",
}


def _spells(*names: str) -> Callable[[Spelling], Spelling]:
    def add(spelling: Spelling) -> Spelling:
        SPELLINGS.update(dict.fromkeys(names, spelling))
        return spelling

    return add


def _line(head: str, operands: Iterable[str] = ()) -> str:
    return f"{head} {joined(operands)}".rstrip() + ";"


def _mnemonic(op: Operation) -> str:
    return op.name.removeprefix("nvvm.")


@_spells(*_PLAIN)
def _plain(a: Assembly, op: Operation) -> str:
    return _line(_PLAIN[op.name].format_map(op.props))


@_spells("nvvm.setmaxregister")
def _registers(a: Assembly, op: Operation) -> str:
    return f"setmaxnreg.{op['action'][:3]}.sync.aligned.u32 {op['regCount']};"


@_spells("nvvm.elect.sync")
def _elect(a: Assembly, op: Operation) -> str:
    return _line("elect.sync", ["_|$0", *(a.all("mask") or ["-1"])])


@_spells(*family("nvvm.cluster", "arrive arrive.relaxed wait"))
def _cluster_barrier(a: Assembly, op: Operation) -> str:
    return f"barrier.{_mnemonic(op)}{'.aligned' * op['aligned']};"


@_spells("nvvm.barrier.arrive")
def _arrive_at_barrier(a: Assembly, op: Operation) -> str:
    return _line("bar.arrive", (a.all("id") or ["0"]) + a.all("threads"))


@_spells("nvvm.mapa")
def _map_address(a: Assembly, op: Operation) -> str:
    space = "" if op.result.type is GENERIC else ".shared::cluster"
    return _line(f"mapa{space}.u64", ["$0", a(op.operands[0], "l"), a(op.operands[1])])


@_spells("nvvm.memory.barrier")
def _memory_barrier(a: Assembly, op: Operation) -> str:
    scope = op["scope"]
    return "fence.sc.cluster;" if scope == "cluster" else f"membar.{scope.replace('gpu', 'gl')};"


@_spells("nvvm.fence.proxy")
def _proxy_fence(a: Assembly, op: Operation) -> str:
    return f"fence.proxy.{'::'.join(filter(None, (op['kind'], op['space'])))};"


@_spells("nvvm.fence.proxy.acquire")
def _acquire_map(a: Assembly, op: Operation) -> str:
    head = f"fence.proxy.tensormap::generic.acquire.{op['scope']}"
    return _line(head, [a.at("address"), a(op.operand("size"), "n")])


def _ordering(op: Operation, default: str) -> str:
    """Left out where it is the default, which older cards need."""
    is_relaxed, scope = op.props.get("relaxed"), op.props.get("scope", "cta")
    if not is_relaxed and scope == "cta":
        return ""
    return f".{'relaxed' if is_relaxed else default}.{scope}"


@_spells(*family("nvvm.mbarrier", "init inval expect_tx complete_tx"))
def _change_mbarrier(a: Assembly, op: Operation) -> str:
    count = a.all("count") if len(op.operands) > 1 else []
    head = f"{_mnemonic(op)}{_ordering(op, 'relaxed')}{a.space('address')}.b64"
    return _line(head, [a.at("address"), *count])


@_spells(
    *(
        f"nvvm.mbarrier.{verb}{variant}"
        for verb in ("arrive", "arrive_drop")
        for variant in ("", ".expect_tx", ".nocomplete")
    )
)
def _arrive(a: Assembly, op: Operation) -> str:
    verb = _mnemonic(op).replace("nocomplete", "noComplete")
    head = f"{verb}{_ordering(op, 'release')}{a.space('address')}.b64"
    return _line(head, ["$0" if op.results else "_", a.at("address"), *a.all("count")])


@_spells("nvvm.mbarrier.test.wait", "nvvm.mbarrier.try_wait")
def _test(a: Assembly, op: Operation) -> str:
    parity = ".parity" * (str(op.operand("phase").type) == "i32")
    verb = _mnemonic(op).replace("test.wait", "test_wait")
    head = f"{verb}{parity}{_ordering(op, 'acquire')}{a.space('address')}.b64"
    return _line(head, ["$0", a.at("address"), *map(a, op.operands[1:])])


@_spells("nvvm.mbarrier.try_wait.parity")
def _wait_for_phase(a: Assembly, op: Operation) -> str:
    head = f"mbarrier.try_wait.parity{a.space('address')}.b64"
    attempt = _line(head, ["done", a.at("address"), *map(a, op.operands[1:])])
    return f"{{\n.reg .pred done;\nagain:\n{attempt}\n@!done bra again;\n}}"


@_spells("nvvm.cp.async.shared.global")
def _small_copy(a: Assembly, op: Operation) -> str:
    operands = [a.at("target"), a.at("source"), str(op["size"]), *a.all("available")]
    return _line(f"cp.async.{op['modifier']}.shared.global", operands)


@_spells("nvvm.cp.async.mbarrier.arrive")
def _arrive_after_copies(a: Assembly, op: Operation) -> str:
    head = f"cp.async.mbarrier.arrive{'.noinc' * op['noinc']}{a.space('address')}.b64"
    return _line(head, [a.at("address")])


@_spells(f"{_BULK}.wait_group")
def _wait_for_bulk(a: Assembly, op: Operation) -> str:
    return f"cp.async.bulk.wait_group{'.read' * op['read']} {op['group']};"


def _bulk(a: Assembly, head: str, operands: list[str]) -> str:
    """A bulk copy, with those of its optional operands that it has."""
    options = {
        "multicast": ".multicast::cluster",
        "hint": ".L2::cache_hint",
        "byte_mask": ".cp_mask",
    }
    given = [name for name in options if name in a.op.definition.positions and a.op.group(name)]
    head += "".join(options[name] for name in given)
    return _line(head, operands + [a(a.op.operand(name)) for name in given])


def _destination(op: Operation) -> str:
    return "shared::cluster" if op.operand("target").type is CLUSTER else "shared::cta"


@_spells(f"{_BULK}.shared.cluster.global", f"{_BULK}.shared.cluster.shared.cta")
def _bulk_load(a: Assembly, op: Operation) -> str:
    source = "global" if op.name.endswith("global") else "shared::cta"
    operands = [a.at("target"), a.at("source"), *a.all("size"), a.at("barrier")]
    return _bulk(a, f"cp.async.bulk.{_destination(op)}.{source}{_COUNTED}", operands)


@_spells(f"{_BULK}.global.shared.cta")
def _bulk_store(a: Assembly, op: Operation) -> str:
    operands = [a.at("target"), a.at("source"), *a.all("size")]
    return _bulk(a, "cp.async.bulk.global.shared::cta.bulk_group", operands)


@_spells(f"{_BULK}.prefetch")
def _bulk_prefetch(a: Assembly, op: Operation) -> str:
    return _bulk(a, "cp.async.bulk.prefetch.L2.global", [a.at("source"), *a.all("size")])


def _tile(a: Assembly, op: Operation) -> tuple[str, str]:
    """The rank as a modifier, and the operand that names a tile of a tensor."""
    place = f"[{a(op.operand('map'))}, {a.vector('coordinates')}]"
    return f"tensor.{len(op.group('coordinates'))}d", place


def _offsets(a: Assembly, op: Operation) -> list[str]:
    return [a.vector("offsets")] if op.group("offsets") else []


@_spells(f"{_BULK}.tensor.shared.cluster.global")
def _tile_load(a: Assembly, op: Operation) -> str:
    if op["group"]:
        raise op.error("is not supported with a 'group'")
    rank, place = _tile(a, op)
    mode = ".im2col" * (op["mode"] == "im2col")
    head = f"cp.async.bulk.{rank}.{_destination(op)}.global{mode}{_COUNTED}"
    return _bulk(a, head, [a.at("target"), place, a.at("barrier"), *_offsets(a, op)])


@_spells(f"{_BULK}.tensor.global.shared.cta", f"{_BULK}.tensor.reduce")
def _tile_store(a: Assembly, op: Operation) -> str:
    rank, place = _tile(a, op)
    verb, kind = ("cp.reduce", f".{op['redKind']}") if "redKind" in op.props else ("cp", "")
    mode = ".im2col_no_offs" * (op["mode"] == "im2col")
    head = f"{verb}.async.bulk.{rank}.global.shared::cta{kind}{mode}.bulk_group"
    return _bulk(a, head, [place, a.at("source")])


@_spells(f"{_BULK}.tensor.prefetch")
def _tile_prefetch(a: Assembly, op: Operation) -> str:
    rank, place = _tile(a, op)
    head = f"cp.async.bulk.prefetch.{rank}.L2.global{'.im2col' * (op['mode'] == 'im2col')}"
    return _bulk(a, head, [place, *_offsets(a, op)])


@_spells("nvvm.prefetch")
def _prefetch(a: Assembly, op: Operation) -> str:
    spaces = {1: ".global", 4: ".const", 5: ".local"}
    space = spaces.get(getattr(op.operands[0].type, "space", 0), "")
    level = "::".join(filter(None, (op["cacheLevel"], op["evictPriority"]))) or "tensormap"
    return _line(f"prefetch{'u' * op['uniform']}{space}.{level}", [a.at("address")])


@_spells("nvvm.ldmatrix", "nvvm.stmatrix")
def _move_tiles(a: Assembly, op: Operation) -> str:
    count = len(a.outputs) or len(op.group("values"))
    head = f"{_mnemonic(op)}.sync.aligned.m8n8.x{count}{'.trans' * (op['layout'] == 'col')}"
    address = a.at("address")
    operands = [a.results, address] if op.results else [address, a.vector("values")]
    return _line(f"{head}.shared.b16", operands)


def _shape(op: Operation) -> str:
    return "m{}n{}k{}".format(*op["shape"])


@_spells("nvvm.mma.sync")
def _product(a: Assembly, op: Operation) -> str:
    parts = ["mma.sync.aligned", _shape(op), op["layoutA"], op["layoutB"]]
    parts += ["satfinite"] * (op["intOverflowBehavior"] == "satfinite") + mma_types(op)
    parts += op["b1Op"].split("_") if op["b1Op"] not in (None, "none") else []
    return _line(".".join(parts), [a.results, *map(a.vector, "ABC")])


@_spells("nvvm.wgmma.mma_async")
def _warpgroup_product(a: Assembly, op: Operation) -> str:
    a.tie(op.operand("sums"))
    head = f"wgmma.mma_async.sync.aligned.{_shape(op)}.{op['typeD']}.{op['typeA']}.{op['typeB']}"
    head += ".and.popc" * (op["typeA"] == "b1") + ".satfinite" * (op["satfinite"] == "satfinite")
    options = [int(op["scaleD"] == "one")]
    if op["typeD"] != "s32":
        options += [-1 if op[name] == "neg" else 1 for name in ("scaleA", "scaleB")]
    if BITS[op["typeA"]] == 16:
        options += [int(op["layoutA"] == "col"), int(op["layoutB"] == "row")]
    return _line(head, [a.results, *a.all("a"), *a.all("b"), *map(str, options)])
