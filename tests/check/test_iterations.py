"""Reports name the iterations of parallel loops by their counters."""

import numpy as np
import pytest

import mlirun

NEST = """func.func @f(%m: memref<?xindex>, %row: index, %column: index) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  scf.parallel (%i) = (%c1) to (%c7) step (%c2) {
    %first = arith.muli %i, %row : index
    memref.store %i, %m[%i] : memref<?xindex>
    scf.parallel (%j, %k) = (%c2, %c1) to (%c7, %c2) step (%c2, %c1) {
      %at = affine.apply affine_map<(j)[a, b] -> (8 + a + j * b)>(%j)[%first, %column]
      %value = affine.apply affine_map<(i, j) -> (10 * i + j)>(%i, %j)
      BODY
      memref.store %value, %m[%at] : memref<?xindex>
    }
  }
  return
}"""


def report_of(program, *strides):
    with pytest.raises(mlirun.RunError) as error:
        program.f(np.zeros(64, np.int64), *strides)
    return str(error.value)


def test_both_iterations_are_named():
    program = mlirun.compile(NEST.replace("BODY", "vector.print %k : index"), check=True)
    for strides, later in (((8, 0), "[1, 4, 1]"), ((0, 1), "[3, 2, 1]")):
        report = report_of(program, *strides)
        assert f":12:7: error: race: on the host, in iteration {later}, the store" in report
        assert "that store is here, on the host, in iteration [1, 2, 1]\n" in report


def test_an_inner_loop_that_one_thread_would_run():
    program, cells = mlirun.compile(NEST.replace("BODY", ""), check=True), np.zeros(64, np.int64)
    assert ":12:7: error: race" in report_of(program, 8, 0)
    program.f(cells, 8, 1)
    assert cells[8:][cells[8:] > 0].tolist() == [10 * i + j for i in (1, 3, 5) for j in (2, 4, 6)]
