"""The passes and pipelines that users can name. Each is imported on first use."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from mlirun.passes.manager.base import Pass, Pipeline
from mlirun.support.errors import Error, suggestion

_MODULES = {
    "simplify.canonicalize": "canonicalize",
    "simplify.cleanup": "cse reconcile-unrealized-casts strip-debuginfo symbol-dce",
    "simplify.fold_aliases": "fold-memref-alias-ops",
    "simplify.inline": "inline",
    "simplify.invariants": "affine-loop-invariant-code-motion loop-invariant-code-motion",
    "simplify.propagation": "sccp",
    "expand.layouts": "normalize-memrefs",
    "expand.libraries": "convert-complex-to-libm convert-math-to-funcs convert-math-to-libm",
    "expand.math_passes": "math-expand-ops math-uplift-to-fma",
    "expand.vectors.passes": "lower-vector-mask lower-vector-multi-reduction",
    "expand.loop_passes": "convert-linalg-to-affine-loops convert-linalg-to-loops"
    " convert-linalg-to-parallel-loops linalg-generalize-named-ops scf-forall-to-for"
    " scf-forall-to-parallel",
    "expand.arith_passes": "arith-emulate-unsupported-floats arith-expand"
    " math-extend-to-supported-types",
    "expand.passes": "convert-complex-to-standard convert-vector-to-scf"
    " expand-realloc expand-strided-metadata lower-affine memref-expand",
    "control.scf_to_cf": "convert-scf-to-cf",
    "control.structurize": "lift-cf-to-scf",
    "tensors.fusion.passes": "linalg-fuse-elementwise-ops",
    "tensors.out_parameters": "buffer-results-to-out-params",
    "tensors.steps": "eliminate-empty-tensors",
    "tensors.unit_dims": "linalg-fold-unit-extent-dims",
    "tensors.upstream": "buffer-deallocation-pipeline convert-bufferization-to-memref"
    " convert-elementwise-to-linalg convert-tensor-to-linalg empty-tensor-to-alloc-tensor"
    " one-shot-bufferize ownership-based-buffer-deallocation buffer-deallocation-simplification"
    " bufferization-lower-deallocations",
    "schedule.affine.launches": "convert-affine-for-to-gpu",
    "schedule.affine.normalize": "affine-loop-normalize",
    "schedule.affine.parallelize": "affine-parallelize",
    "schedule.affine.tiling": "affine-loop-tile",
    "schedule.mapping": "convert-parallel-loops-to-gpu gpu-map-parallel-loops"
    " scf-parallel-loop-tiling",
    "schedule.vector_products.passes": "convert-vector-to-gpu",
    "kernels.barriers": "gpu-eliminate-barriers",
    "kernels.decompose": "gpu-decompose-memrefs",
    "kernels.binary": "gpu-module-to-binary",
    "kernels.outline": "gpu-kernel-outlining gpu-launch-sink-index-computations",
    "host.async_region": "gpu-async-region",
    "to_llvm.host": "gpu-to-llvm",
    "to_llvm.passes": "convert-arith-to-llvm convert-cf-to-llvm convert-complex-to-llvm"
    " convert-func-to-llvm convert-index-to-llvm convert-math-to-llvm convert-to-llvm"
    " convert-ub-to-llvm convert-vector-to-llvm finalize-memref-to-llvm llvm-request-c-wrappers",
    "to_llvm.tasks.conversion": "convert-async-to-llvm",
    "to_llvm.tasks.coroutines": "async-func-to-async-runtime async-to-async-runtime",
    "to_llvm.tasks.references": "async-runtime-ref-counting async-runtime-ref-counting-opt",
    "to_nvvm.conversion": "convert-gpu-to-nvvm nvvm-attach-target",
    "to_nvvm.passes": "convert-nvgpu-to-nvvm convert-nvvm-to-llvm",
    "to_rocdl.conversion": "convert-amdgpu-to-rocdl convert-gpu-to-rocdl rocdl-attach-target",
    "to_spirv.abi": "spirv-lower-abi-attrs spirv-update-vce",
    "to_spirv.indices": "convert-index-to-spirv",
    "to_spirv.passes": "convert-gpu-to-spirv spirv-attach-target test-convert-to-spirv",
    "to_spirv.webgpu": "spirv-webgpu-prepare",
    "from_spirv.host": "lower-host-to-llvm",
    "from_spirv.modules": "convert-spirv-to-llvm",
    "pipelines.cuda": "gpu-lower-to-nvvm-pipeline",
    "pipelines.rocm": "gpu-lower-to-rocdl-pipeline",
    "pipelines.spirv_cpu": "test-spirv-cpu-runner-pipeline",
    "pipelines.vulkan": "test-vulkan-runner-pipeline",
}
# The steps of `mlirun run`, each without its prefix "mlirun-". They may change in any release.
_OWN = {
    "check.iterations": "check-iterations",
    "check.order": "check-order",
    "check.passes": "check-ops check-values mark-faults refuse-lowered-code",
    "debug.launches": "watch-allocations watch-launches",
    "debug.not_finite": "check-nan",
    "emulate.passes": "emulate-nvidia-ops",
    "expand.sizes": "check-sizes",
    "expand.stages": "expand-rare-ops",
    "host.accesses": "track-host-accesses",
    "host.at_load": "work-at-load",
    "host.deferring": "await-reports defer-launches",
    "host.results": "results-from-caller",
    "host.temporaries": "place-temporaries",
    "kernels.bare_pointers": "pass-bare-pointers",
    "kernels.unranked": "rank-kernel-arguments",
    "kernels.split": "split-kernel-modules",
    "to_nvvm.early_start": "start-kernels-early",
    "kernels.equal": "share-equal-kernels",
    "host.constants": "constants-to-device",
    "host.entries": "describe-arguments keep-entries",
    "host.ownership": "own-allocations",
    "host.queueing": "queue-ops",
    "host.stack": "large-allocas-to-heap",
    "host.whole_copies": "copy-around-launches",
    "kernels.globals": "share-host-globals",
    "kernels.helpers": "drop-kernel-helpers inline-thread-helpers",
    "kernels.launches": "prepare-launches specialize-kernels",
    "kernels.lowered": "adopt-lowered-kernels",
    "kernels.merge_modules": "merge-kernel-modules",
    "kernels.output": "record-kernel-output",
    "kernels.private_memory": "limit-private-memory",
    "pipelines.run": "pipeline",
    "schedule.passes": "offload-loops",
    "simd.passes": "widen-kernels",
    "tensors.fusion.passes": "fuse-tensors",
    "tensors.passes": "lower-tensors",
    "tensors.raising": "raise-temporaries",
    "tensors.steps": "bufferize expand-tensor-ops free-temporaries repeat-fills",
    "to_cpu.conversion": "convert-gpu-to-cpu",
    "to_llvm.guards": "guard-divisions",
    "to_llvm.runtime_calls": "host-to-llvm",
    "to_llvm.tasks.run": "async-functions-as-tasks lower-async",
    "to_nvvm.passes": "refuse-clusters refuse-cuda-ops refuse-cuda-ops-on-the-host",
    "to_nvvm.tensor_maps": "hoist-tensor-maps sink-tensor-maps",
    "to_spirv.for_device": "globals-to-arguments kernels-to-spirv",
    "to_spirv.given_modules": "nest-spirv-modules serialize-spirv-modules",
    "to_spirv.guards": "guard-kernels",
    "to_spirv.matrices": "expand-matrices",
    "variants.passes": "tune-kernels",
    "workarounds.pocl": "plain-kernel-names",
}
UPSTREAM_NAMES = {name: module for module, names in _MODULES.items() for name in names.split()}
OWN_NAMES = {f"mlirun-{name}": module for module, names in _OWN.items() for name in names.split()}
NAMES = UPSTREAM_NAMES | OWN_NAMES

_RETIRED = {
    "gpu-to-cubin": "'nvvm-attach-target' and 'gpu-module-to-binary'",
    "gpu-to-hsaco": "'rocdl-attach-target' and 'gpu-module-to-binary'",
    "test-lower-to-nvvm": "'gpu-lower-to-nvvm-pipeline'",
    "gpu-lower-to-nvvm": "'gpu-lower-to-nvvm-pipeline'",
    "convert-memref-to-llvm": "'finalize-memref-to-llvm'",
}


class PipelineError(Error):
    """A pass or option that does not exist, or a pipeline that cannot be read."""


def is_only_upstream(name: str) -> bool:
    if name in NAMES:
        return False
    return name in Path(__file__).with_name("upstream_passes.txt").read_text().split()


def find(name: str) -> type[Pass] | type[Pipeline]:
    if name in _RETIRED:
        raise PipelineError(f"upstream has retired '{name}'; use {_RETIRED[name]}")
    if name not in NAMES:
        raise PipelineError(f"unknown pass '{name}'{suggestion(name, NAMES)}")
    module = import_module(f"mlirun.passes.{NAMES[name]}")
    return next(
        each
        for each in vars(module).values()
        if isinstance(each, type)
        and issubclass(each, Pass | Pipeline)
        and getattr(each, "name", None) == name
    )
