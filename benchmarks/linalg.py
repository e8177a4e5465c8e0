"""linalg ops against torch; on Vulkan against CUDA; and with dynamic sizes against static ones.

The processes that compile ahead import this module, so torch is imported only where it is used.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from multiprocessing import get_context
from typing import Any

import mlirun
from benchmarks import harness, linalg_cases, linalg_compile
from benchmarks.harness import Row
from benchmarks.linalg_cases import Case

DEVICES = {"cpu": " on cpu", "cuda": " on CUDA"}  # With what their rows say.
SECTIONS = (*DEVICES, "vulkan", "dynamic", "compile")
VULKAN = (
    "matmul matmul_odd batch_matmul conv3x3_56 matvec row_sums column_sums total softmax"
    " layer_norm transpose matmul_f16"
).split()
DYNAMIC = (
    "matmul matmul_odd matmul_f16 batch_matmul conv3x3_56 matvec row_sums column_sums total"
    " softmax layer_norm transpose"
).split()
GROUPS = {linalg_cases.RESNET_F32: "f32", linalg_cases.RESNET_F16: "f16"}

ROUNDS, NOISY_ROUNDS = 5, 25
MOST_REPEATS = {"cpu": 1000, "cuda": 25}
SAMPLE_SECONDS = {"cpu": 20e-3, "cuda": 5e-3}
HEAD_START = 200_000  # The card's cycles for each call that Python has to queue: about 100 µs.
TOLERANCES = {"f32": 1e-4, "f16": 4e-3, "bf16": 2e-2}  # A product in TF32 would fail the first.
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
DTYPES |= {"i8": "int8", "i32": "int32", "i64": "int64"}

Call = Callable[[], Any]
Job = tuple[str, str, bool]  # A key, a device, and whether sizes are dynamic.


class WrongResult(Exception):
    """A program and torch disagree."""


@cache
def strict_torch() -> Any:
    """torch, with TF32 off and cuDNN trying its algorithms."""
    try:
        import torch
    except ImportError:
        raise harness.Unavailable("torch is not installed") from None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch


def arguments(case: Case, device: str) -> list[Any]:
    """Random tensors, made on torch's "cpu" or "cuda"."""
    torch = strict_torch()
    random = torch.Generator(device).manual_seed(0)
    made = []
    for shape, dtype, _ in case.arguments:
        make = partial(torch.randint, -128, 128) if dtype[0] == "i" else torch.randn
        kind = getattr(torch, DTYPES[dtype])
        made.append(make(shape, dtype=kind, device=device, generator=random))
    return made


def our_call(case: Case, tensors: list[Any], device: str, dynamic: bool = False) -> Call:
    return partial(mlirun.compile(case.text(dynamic), device).f, *tensors)


def torch_call(case: Case, tensors: list[Any]) -> Call:
    """It has the same inputs, and outputs of its own."""
    torch, count = strict_torch(), len(case.inputs)
    return case.peer(torch, *tensors[:count], *map(torch.empty_like, tensors[count:]))


def check(case: Case, tensors: list[Any], call: Call) -> None:
    """Raises `WrongResult` unless `call` overwrites the outputs with what torch gives."""
    outputs = tensors[len(case.inputs) :]
    for output in outputs:
        output.fill_(float("nan") if output.is_floating_point() else -1)
    call()
    results = torch_call(case, tensors)()
    results = results if isinstance(results, tuple) else [results]
    for (name, buffer), got, result in zip(case.outputs.items(), outputs, results, strict=True):
        expected = result.reshape(got.shape)
        if buffer.dtype in TOLERANCES:
            error = float((got.float() - expected.float()).norm() / expected.float().norm())
            # Nothing averages out the rounding of a lone sum, whose terms mostly cancel.
            if not error <= TOLERANCES[buffer.dtype] * (1 if buffer.shape else 10):
                raise WrongResult(f"`{name}` has a relative error of {error:.2g}")
        elif wrong := int((got != expected).sum()):
            raise WrongResult(f"`{name}` has {wrong} wrong elements")


def seconds(call: Call, device: str, repeats: int = 1) -> float:
    """Of one call, in a run of several after one that is not counted.

    The card idles while the calls are queued, so that neither side's time is that of Python.
    """
    if device == "cpu":
        time.sleep(0.02)  # The other side's threads stop spinning.
        call()
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - began) / repeats
    cuda = strict_torch().cuda
    start, end = (cuda.Event(enable_timing=True) for _ in range(2))
    cuda._sleep(HEAD_START * (repeats + 1))
    call()
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / repeats


def _repeats(each: float, device: str) -> int:
    return max(1, min(MOST_REPEATS[device], round(SAMPLE_SECONDS[device] / max(each, 1e-7))))


def timed(device: str, *calls: Call) -> list[float]:
    """The median seconds of each call, when they take turns."""
    firsts = [seconds(call, device) for call in calls]
    counts = [_repeats(each, device) for each in firsts]
    samples = (partial(seconds, call, device, n) for call, n in zip(calls, counts, strict=True))
    rounds = NOISY_ROUNDS if device == "cpu" and max(firsts) < 0.1 else ROUNDS
    return harness.interleaved(*samples, rounds=rounds)


def _vulkan_loop(case: Case) -> Callable[..., float]:
    return harness.timed_loop(case.text(), "f", [x.type() for x in case.arguments], "vulkan")


def _load(job: Job) -> None:
    key, device, dynamic = job
    case = linalg_cases.cases(on_gpu=device != "cpu")[key]
    with suppress(mlirun.Error):  # It is reported when the case is measured.
        _vulkan_loop(case) if device == "vulkan" else mlirun.compile(case.text(dynamic), device)


def compile_ahead(jobs: Iterable[Job]) -> None:
    """Fills mlirun's cache and the driver's, on all cores, while this process imports torch."""
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
        loads = pool.map(_load, dict.fromkeys(jobs))
        strict_torch()
        list(loads)


def against_torch(case: Case, device: str) -> Row:
    tensors = arguments(case, device)
    ours = our_call(case, tensors, device)
    check(case, tensors, ours)
    times = timed(device, ours, torch_call(case, tensors))
    return Row(case.label, *times, "torch", device=device)


def against_static(case: Case, device: str) -> Row:
    tensors = arguments(case, device)
    dynamic, static = (our_call(case, tensors, device, each) for each in (True, False))
    check(case, tensors, dynamic)
    return Row(case.label, *timed(device, dynamic, static), "Static sizes", device=device)


def on_vulkan(case: Case, device: str = "cuda") -> Row:
    """Each sample moves all of the data to the card and back, so there are few, and long."""
    tensors, loop = arguments(case, device), _vulkan_loop(case)
    is_narrow = case.arguments[0].dtype != "f32"
    name = "torch" if is_narrow else f"mlirun{DEVICES[device]}"
    call = torch_call(case, tensors) if is_narrow else our_call(case, tensors, device)
    (peer,) = timed(device, call)
    samples = []

    def sample() -> None:
        hosts = [tensor.cpu() for tensor in tensors]
        arrays = [host.numpy() for host in hosts]
        samples.extend(loop(2 * _repeats(peer, device), *arrays) for _ in range(2))
        for at in range(len(case.inputs), len(tensors)):
            tensors[at].copy_(hosts[at])

    check(case, tensors, sample)
    return Row(case.label, min(samples), peer, name, device="vulkan")


def _mean(rows: list[Row], where: str) -> Row:
    return [*harness.with_mean(rows, where)][-1]


def _section(
    cases: list[Case], compared: Callable[[Case], Row], where: str, means: bool, failed: list[str]
) -> Iterator[Row]:
    """A case that fails is added to `failed`, and the rest still run, but without their means."""
    rows: dict[str, Row] = {}
    for case in cases:
        what = f"`{case.key}`{where}"
        try:
            rows[case.key] = row = compared(case)
        except (mlirun.Error, WrongResult) as error:
            print(f"{what} failed: {error}", file=sys.stderr)
            failed.append(what)
        else:
            yield row._replace(what=f"{what}: {row.what}")
    if not means or len(rows) < len(cases):
        return
    for group, dtype in GROUPS.items():
        if len(members := [rows[case.key] for case in cases if case.group == group]) > 1:
            yield _mean(members, f" of ResNet-50's {dtype} convolutions{where}")
    first = rows[cases[0].key]
    if first.peer_name == "torch":
        in_f32 = [rows[case.key] for case in cases if case.arguments[0].dtype == "f32"]
        yield _mean(in_f32, f" of the f32 cases{where}")
    yield _mean([row for row in rows.values() if row.peer_name == first.peer_name], where)


def _is_present(kind: str) -> bool:
    try:
        harness.need_device(kind, real=True)
    except harness.Unavailable as why:
        print(f"left out linalg on {kind}: {why}", file=sys.stderr)
        return False
    return True


def measure(*parts: str) -> Iterator[Row]:
    """`parts` may name sections, and cases by key or by group. Only whole sections have means.

    `dynamic` and `compile` run on whichever of `cpu` and `cuda` are named, or else on both.
    """
    sections = [part for part in parts if part in SECTIONS] or SECTIONS
    names = set(parts) - set(SECTIONS)
    known = {name for x in linalg_cases.cases(on_gpu=True).values() for name in (x.key, x.group)}
    if unknown := names - known:
        raise SystemExit(f"linalg has no part {', '.join(sorted(unknown))}")
    devices = [each for each in DEVICES if each in sections] or list(DEVICES)
    has_cuda = ("cuda" in devices or "vulkan" in sections) and _is_present("cuda")
    devices = [each for each in devices if each == "cpu" or has_cuda]

    def chosen(device: str, usual: Iterable[str] = ()) -> list[Case]:
        every = linalg_cases.cases(on_gpu=device != "cpu")
        if names:
            return [case for case in every.values() if {case.key, case.group} & names]
        return [every[key] for key in usual or every]

    plan, jobs = [], []
    for device in devices:
        if device in sections:
            plan.append((chosen(device), partial(against_torch, device=device), DEVICES[device]))
            jobs += [(case.key, device, False) for case in plan[-1][0]]
        if "dynamic" in sections:
            where = f"{DEVICES[device]} with dynamic sizes"
            plan.append((chosen(device, DYNAMIC), partial(against_static, device=device), where))
            jobs += [(case.key, device, each) for case in plan[-1][0] for each in (False, True)]
    if "vulkan" in sections and has_cuda and _is_present("vulkan"):
        # torch gives NumPy no bf16.
        cases = [case for case in chosen("vulkan", VULKAN) if case.arguments[0].dtype != "bf16"]
        plan.append((cases, on_vulkan, " on Vulkan"))
        jobs += [(case.key, device, False) for case in cases for device in ("vulkan", "cuda")]
    if on_gpu := [job for job in jobs if job[1] != "cpu"]:
        compile_ahead(on_gpu)
        if not strict_torch().cuda.is_available():
            raise harness.Unavailable("torch is built without CUDA")

    failed: list[str] = []
    for cases, compared, where in plan:
        yield from _section(cases, compared, where, not names, failed)
    for device in devices if "compile" in sections else ():
        yield from linalg_compile.rows(chosen(device, linalg_compile.KEYS), device, DEVICES[device])
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")
