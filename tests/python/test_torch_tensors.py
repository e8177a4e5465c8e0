"""What torch keeps beside a tensor's elements: signs, versions and storage."""

import pytest

import mlirun

from helpers import support
from helpers.support import function

ROW, COMPLEXES = "memref<?xf32, strided<[?]>>", "memref<?xcomplex<f32>>"
SOURCE = "".join(
    function(f"%a: {x}, %b: {x}", f"linalg.copy ins(%a : {x}) outs(%b : {x})", name=name)
    for name, x in (("reals", ROW), ("complexes", COMPLEXES))
)


@pytest.fixture(scope="module")
def torch():
    return support.need_module("torch")


@pytest.fixture(params=["cpu", "cuda"])
def program(request, torch):
    """Tensors are made on its device."""
    support.need_device(request.param)
    with torch.device(request.param):
        yield mlirun.compile(SOURCE, request.param)


@pytest.fixture(params=["plain", "bound"])
def prepare(request):
    return lambda f, *arguments: (
        f.bind(*arguments) if request.param == "bound" else lambda: f(*arguments)
    )


def test_lazy_signs_are_read_and_never_written(torch, program, prepare):
    z = torch.tensor([1 + 2j, 3 + 4j])
    for f, plain, signed in (
        (program.complexes, z, z.conj()),
        (program.reals, z.imag, z.conj().imag),
    ):
        out = torch.zeros(2, dtype=plain.dtype)
        f(plain, out)  # The same layouts are then known.
        call = prepare(f, signed, out)
        for _ in range(2):
            z *= 2
            call()
            assert out.tolist() == signed.tolist()
        with pytest.raises(mlirun.Error, match=r"argument 2 .*conjugated view"):
            f(out, signed)


def test_autograd_notices_each_write(torch, program, prepare):
    weights, source, x = torch.ones(2, requires_grad=True), torch.ones(2), torch.ones(2)
    call = prepare(program.reals, source, x)
    for _ in range(3):
        read, written = (weights * source).sum(), (weights * x).sum()
        call()
        read.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            written.backward()
    with torch.inference_mode():
        program.reals(source, torch.ones(2))


def test_a_call_follows_a_tensor_to_new_memory(torch, program, prepare):
    source, x = torch.ones(4), torch.zeros(4)
    call = prepare(program.reals, source, x)
    call()
    x.data = torch.zeros(4)
    others = [torch.full((4,), 5.0) for _ in range(8)]
    call()
    assert [each.tolist() for each in (x, *others)] == [[1] * 4] + [[5] * 4] * 8


@pytest.mark.parametrize("offset", [0, 4])
def test_a_tensor_without_storage_is_refused(torch, program, prepare, offset):
    source, x = torch.ones(4), torch.zeros(8)[offset:][:4]
    call = prepare(program.reals, source, x)
    call()
    x.untyped_storage().resize_(0)
    with pytest.raises(mlirun.Error, match="no storage"):
        call()
    for other in (torch.zeros(4, device="meta"), torch.zeros(4).to_sparse()):
        with pytest.raises(mlirun.Error, match="argument 2"):
            program.reals(source, other)


def test_a_host_tensor_whose_storage_has_shrunk_is_refused(torch):
    copy, source, x = mlirun.compile(SOURCE, "cpu").reals, torch.ones(4), torch.zeros(8)[::2]
    copy(source, x)
    copy(source, x)
    x.untyped_storage().resize_(6 * 4)
    with pytest.raises(mlirun.Error, match="no storage"):
        copy(source, x)
