// A block for each row. A tree in workgroup memory halves the threads at work until one is left.
!row = memref<?xf32>
!matrix = memref<?x?xf32>
!partial = memref<256xf32, #gpu.address_space<workgroup>>

func.func @row_dot(%a: !matrix, %x: !row, %out: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %rows = memref.dim %a, %c0 : !matrix
  %columns = memref.dim %a, %c1 : !matrix
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1)
             workgroup(%partial: !partial) {
    %own = scf.for %i = %tx to %columns step %sx iter_args(%sum = %zero) -> f32 {
      %first = memref.load %a[%bx, %i] : !matrix
      %second = memref.load %x[%i] : !row
      %product = arith.mulf %first, %second fastmath<contract> : f32
      %more = arith.addf %sum, %product fastmath<contract> : f32
      scf.yield %more : f32
    }
    memref.store %own, %partial[%tx] : !partial
    gpu.barrier
    %half = arith.divui %sx, %c2 : index
    scf.while (%active = %half) : (index) -> index {
      %goes_on = arith.cmpi sgt, %active, %c0 : index
      scf.condition(%goes_on) %active : index
    } do {
    ^bb0(%active: index):
      %works = arith.cmpi slt, %tx, %active : index
      scf.if %works {
        %other = arith.addi %tx, %active : index
        %mine = memref.load %partial[%tx] : !partial
        %theirs = memref.load %partial[%other] : !partial
        %both = arith.addf %mine, %theirs : f32
        memref.store %both, %partial[%tx] : !partial
      }
      gpu.barrier
      %fewer = arith.divui %active, %c2 : index
      scf.yield %fewer : index
    }
    %is_leader = arith.cmpi eq, %tx, %c0 : index
    scf.if %is_leader {
      %total = memref.load %partial[%c0] : !partial
      memref.store %total, %out[%bx] : !row
    }
    gpu.terminator
  }
  return
}
