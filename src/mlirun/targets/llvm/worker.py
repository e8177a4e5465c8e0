"""The child process that optimises and emits. It imports nothing of mlirun, to start quickly."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable
from typing import Any

_BF16_OPERAND = r'%"[^"]*"|%[\w.$-]+|<bfloat[^>]*>|splat \([^)]*\)|zeroinitializer|poison|undef'
_ROUNDING_OP = (
    r"f(?:add|sub|mul|div) [a-z ]*|[su]itofp .* to "
    r"|[a-z ]*call [a-z ]*(?=<.*@llvm\.(?:sqrt|fma|fmuladd)\.)"
)


def _machine(llvm: Any, job: dict[str, Any]) -> Any:
    cpu, features = job["cpu"], job["features"]
    if cpu == "native":
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(job["triple"] or llvm.get_process_triple())
    if target.name == "x86-64":  # These conversions to bf16 flush subnormal numbers to zero.
        features += ",-avx512bf16,-avxneconvert"
    return target.create_target_machine(
        cpu=cpu, features=features, opt=job["level"], reloc="pic", codemodel="default"
    )


def _link(llvm: Any, module: Any, path: str, context: Any) -> None:
    """Add a bitcode library, of which only what the module uses will survive."""
    with open(path, "rb") as file:
        library = llvm.parse_bitcode(file.read(), context)
    library.triple, library.data_layout = module.triple, module.data_layout
    names = set()
    for function in library.functions:
        if not function.is_declaration and function.linkage.name not in ("internal", "private"):
            names.add(function.name)
            function.linkage = "linkonce_odr"  # Copied only if referred to.
    module.link_in(library)
    for function in module.functions:
        if function.name in names and not function.is_declaration:
            function.linkage = "internal"


def _hide_store_masks(text: str) -> str:
    """With AVX-512, LLVM 22 forgets to truncate what a masked store writes to one known lane.

    It then writes the whole wide element, over the neighbours. So no mask may look constant.
    """
    import re

    def hidden(found: re.Match[str]) -> str:
        call, type, mask, name = *found.groups(), f"%hidden.{found.start()}"
        return (
            f'  {name}.byte = call i8 asm "", "=r,0"(i8 1) memory(none)\n'
            f"  {name}.bit = trunc i8 {name}.byte to i1\n"
            f"  {name}.one = insertelement {type} poison, i1 {name}.bit, i64 0\n"
            f"  {name}.all = shufflevector {type} {name}.one, {type} poison,"
            f" {type.replace('i1', 'i32')} zeroinitializer\n"
            f"  {name} = and {type} {name}.all, {mask}\n{call}, {type} {name})"
        )

    stores = r"^(  .*call void @llvm\.masked\.store\.v\d+i(?:8|16|32)\..*), (<\d+ x i1>) (.*)\)"
    return re.sub(stores, hidden, text, flags=re.M)


def _hide_bf16_bits(text: str) -> str:
    """LLVM 22's x86 back end aborts if it sees that only the sign is used of a bf16's bits."""
    import re

    hidden = r'  %bits.\1 = \2\n  %\1 = call i16 asm "", "=r,0"(i16 %bits.\1) memory(none)'
    return re.sub(r"^  %([\w.]+) = (bitcast bfloat .* to i16)", hidden, text, flags=re.M)


def _widen_bf16_vectors(text: str) -> str:
    """Where LLVM 22 itself computes them in f32 for AArch64, it rounds ties by the wrong bit."""
    import re

    def widened(found: re.Match[str]) -> str:
        result, head, count, rest = found.groups()
        narrow, wide, name = f"<{count} x bfloat>", f"<{count} x float>", f"%wide.{found.start()}"
        operands = re.findall(_BF16_OPERAND, rest)
        lines = [f"{name}.{at} = fpext {narrow} {x} to {wide}" for at, x in enumerate(operands)]
        names = [f"{name}.{at}" for at in range(len(operands))]
        if "itofp" in head:
            lines = [f"{name} = {head}{wide}"]
        elif callee := re.match(r" @llvm\.\w+", rest):
            lines.append(
                f"{name} = {head}{wide}{callee[0]}({', '.join(f'{wide} {x}' for x in names)})"
            )
        else:
            lines.append(f"{name} = {head}{wide} {', '.join(names)}")
        return "\n".join([*lines, f"{result} = fptrunc {wide} {name} to {narrow}"])

    return re.sub(rf"^  (%.*) = ({_ROUNDING_OP})<(\d+) x bfloat>(.*)", widened, text, flags=re.M)


def _without_mixed_minnum(text: str) -> str:
    """LLVM 22 aborts on vectorising a loop that reduces with `minnum` or `maxnum` in two types.

    `minimumnum` and `maximumnum` are slower, but their results are among those allowed.
    """
    if 'num"' not in text:  # The pattern is slow to search for.
        return text
    import re

    scalar = re.compile(r'\b(half|bfloat|float|double)( @"llvm\.(?:min|max))num"')
    is_mixed = len({type for type, _ in scalar.findall(text)}) > 1
    return scalar.sub(r'\1\2imumnum"', text) if is_mixed else text


def _without_cold_calls(text: str) -> str:
    """LLVM 22 has no `coldcc` for AArch64. It is only a hint, so C's convention will do."""
    import re

    return re.sub(
        r"^((?:define|declare| +(?:%.* = )?[a-z ]*call)[a-z_ ]*) coldcc ", r"\1 ", text, flags=re.M
    )


def _rewritten(llvm: Any, module: Any, rewrite: Callable[[str], str]) -> Any:
    changed = rewrite(text := str(module))
    return module if changed == text else llvm.parse_assembly(changed, llvm.create_context())


def _compile(llvm: Any, job: dict[str, Any]) -> dict[str, bytes]:
    machine, context = _machine(llvm, job), llvm.create_context()
    head = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    has_bf16 = "bfloat" in job["text"]
    if machine.triple.startswith("aarch64") and " coldcc " in job["text"]:
        job["text"] = _without_cold_calls(job["text"])
    module = llvm.parse_assembly(head + _without_mixed_minnum(job.pop("text")), context)
    for path in job["libraries"]:
        _link(llvm, module, path, context)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(job["level"])
    tuning.loop_vectorization = tuning.slp_vectorization = job["level"] > 1
    builder = llvm.create_pass_builder(machine, tuning)
    if job["optimises"]:
        builder.getModulePassManager().run(module, builder)
    if job["libraries"] and machine.triple.startswith("amdgcn"):
        # llvmlite has no assembler for AMD. The libraries' inline assembly is only comments, whose
        # purpose is to hold code in place, and empty text does that too.
        import re

        text = re.sub(r'( asm sideeffect )";[^"\\]*"', r'\1""', str(module))
        module = llvm.parse_assembly(text, llvm.create_context())
    stores = (each.name for each in module.functions if each.name.startswith("llvm.masked.store"))
    if machine.triple.startswith("x86") and any("i" in name for name in stores):
        module = _rewritten(llvm, module, _hide_store_masks)
    if machine.triple.startswith("x86") and has_bf16:
        module = _rewritten(llvm, module, _hide_bf16_bits)
    if machine.triple.startswith("aarch64") and has_bf16:
        module = _rewritten(llvm, module, _widen_bf16_vectors)
    # Emitting changes the module.
    spare = module.clone if len(job["outputs"]) > 1 else lambda: module
    emitters: dict[str, Callable[[], bytes]] = {
        "llvm": lambda: str(module).encode(),
        "assembly": lambda: machine.emit_assembly(spare()).encode(),
        "object": lambda: machine.emit_object(spare()),
    }
    return {kind: emitters[kind]() for kind in job["outputs"]}


def main() -> None:
    jobs, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever LLVM prints must not get into a reply.
    sys.path[:] = marshal.load(jobs)
    try:
        import llvmlite.binding as llvm
    except (ImportError, OSError) as error:
        sys.exit(f"llvmlite does not load ({error}); reinstall it")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    llvm.set_option("mlirun", "-enable-matrix")  # No code generator takes those intrinsics.
    while jobs.peek(1):
        job = marshal.load(jobs)
        try:
            reply: dict[str, bytes] | str = _compile(llvm, job)
        except (RuntimeError, OSError) as error:
            reply = str(error)
        marshal.dump(reply, replies)
        replies.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
