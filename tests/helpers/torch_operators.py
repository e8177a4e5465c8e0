"""torch's own list of operators and sample inputs, through torch-mlir and mlirun.

    PYTHONPATH=tests python -m helpers.torch_operators export FOLDER
    PYTHONPATH=tests python -m helpers.torch_operators run FOLDER --device cpu

Each operator is exported with static shapes, and again with every size dynamic that can be.
"""

import argparse
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

_SECONDS = 120
# Their results are random, or are memory that nothing has written.
_UNPREDICTABLE = ("empty", "rand", "dropout", "bernoulli", "normal", "uniform", "multinomial")
_UNPREDICTABLE += ("cauchy", "exponential", "geometric", "rrelu", "fractional", "resize")


def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    named = {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in op_db}
    del named["chalf"]  # Its results cannot be pickled.
    return {name: op for name, op in named.items() if not any(x in name for x in _UNPREDICTABLE)}


def _samples(op, dtype, count):
    """The largest, and others from across the list."""
    import torch

    torch.manual_seed(0)
    found = list(op.sample_inputs("cpu", dtype))
    found = [x for x in found if _tensors((x.input, x.args, x.kwargs))]
    if not found:
        return []
    largest = max(found, key=lambda x: min(_tensors((x.input, x.args))[0].numel(), 500))
    others = found[len(found) // 3 :: max(len(found) // count, 1)]
    return [largest, *(x for x in others if x is not largest)][:count]


def _tensors(tree):
    import torch
    from torch.utils._pytree import tree_leaves

    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def _exported(op, sample, is_dynamic):
    """The text, the inputs and torch's results."""
    import torch
    from torch.utils._pytree import tree_flatten, tree_unflatten
    from torch_mlir import fx

    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in _tensors(leaves)]

    class Call(torch.nn.Module):
        def forward(self, *tensors):
            given = iter(tensors)
            filled = [next(given) if isinstance(x, torch.Tensor) else x for x in leaves]
            first, arguments, options = tree_unflatten(filled, layout)
            return tuple(_tensors(op(first, *arguments, **options)))

    expected = [x.resolve_conj().resolve_neg() for x in Call()(*(x.clone() for x in inputs))]
    free = [dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in inputs]
    module = fx.export_and_import(
        Call(),
        *inputs,
        output_type="linalg-on-tensors",
        dynamic_shapes=(tuple(free),) if is_dynamic else None,
    )
    return str(module), inputs, expected


def cases_of(op, count=3):
    import torch

    supported = op.supported_dtypes("cpu")
    usual = [x for x in (torch.float32, torch.int64, torch.bool, torch.complex64) if x in supported]
    for rank, dtype in enumerate(usual[:2]):
        for number, sample in enumerate(_samples(op, dtype, 1 if rank else count)):
            for is_dynamic in (False, True)[: 1 if rank else 2]:
                name = f"{str(dtype)[6:]}-{number}-{'dynamic' if is_dynamic else 'static'}"
                yield name, lambda s=sample, d=is_dynamic: _exported(op, s, d)


def _in_child(action):
    """torch-mlir and a faulty program may end the process. Gives its exit status."""
    sys.stdout.flush()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 1
    try:
        signal.alarm(_SECONDS)
        status = action() or 0
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def export(folder, names):
    import torch
    from torch_mlir import fx

    def save(name, op):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        failures = 0
        for case, make in cases_of(op):
            try:
                exported = make()
            except Exception:
                failures += 1
                if failures == 3 and not any(folder.glob(f"{name}@*")):
                    return
                continue
            if exported[2]:
                (folder / f"{name}@{case}").write_bytes(pickle.dumps(exported))

    folder.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    fx.export_and_import(torch.nn.ReLU(), torch.ones(2))  # The children then start warm.
    for name, op in operators().items():
        if not names or name in names:
            _in_child(lambda name=name, op=op: save(name, op))


def check(text, inputs, expected, device, **options):
    import torch

    import mlirun

    results = mlirun.compile(text, device, **options).main(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    for result, wanted in zip(results[-len(expected) :], expected, strict=True):
        result = torch.as_tensor(result)
        if result.dtype != wanted.dtype and result.element_size() == wanted.element_size():
            result = result.view(wanted.dtype)  # A signless type does not say.
        torch.testing.assert_close(result, wanted, rtol=2e-4, atol=2e-4, equal_nan=True)


def run(folder, names, device):
    import torch

    import mlirun

    def judge(name):
        """Gives the place of the worst case's verdict."""
        worst = 0
        for path in sorted(folder.glob(f"{name}@*")):
            try:
                check(*pickle.loads(path.read_bytes()), device)
            except (mlirun.Error, AssertionError) as error:
                print(f"{path.name}: {' '.join(str(error).split())[:230]}", flush=True)
                worst = max(worst, 2 if isinstance(error, mlirun.Error) else 3)
        return worst

    torch.set_num_threads(1)
    verdicts = Counter()
    for name in names or sorted({path.name.partition("@")[0] for path in folder.iterdir()}):
        status = _in_child(lambda name=name: judge(name))
        verdicts[{0: "right", 2: "refused", 3: "wrong"}.get(status, "crashed")] += 1
        if status not in (0, 2, 3):
            print(f"{name}: ended with status {status}")
    print(dict(verdicts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=["export", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    if options.step == "export":
        export(options.folder, options.names)
    else:
        run(options.folder, options.names, options.device)
