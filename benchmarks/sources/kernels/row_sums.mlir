// A block a row: each thread sums a share, and a tree in workgroup memory sums those.
!row = memref<?xf32>
!matrix = memref<?x?xf32>
!partial = memref<256xf32, #gpu.address_space<workgroup>>

func.func @row_sums(%in: !matrix, %out: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1)
             workgroup(%partial: !partial) {
    %own = scf.for %i = %tx to %columns step %c256 iter_args(%sum = %zero) -> f32 {
      %value = memref.load %in[%bx, %i] : !matrix
      %more = arith.addf %sum, %value fastmath<contract> : f32
      scf.yield %more : f32
    }
    memref.store %own, %partial[%tx] : !partial
    scf.for %level = %c0 to %c8 step %c1 {
      %half = arith.shrui %c128, %level : index
      gpu.barrier
      %works = arith.cmpi ult, %tx, %half : index
      scf.if %works {
        %other = arith.addi %tx, %half : index
        %x = memref.load %partial[%tx] : !partial
        %y = memref.load %partial[%other] : !partial
        %both = arith.addf %x, %y fastmath<contract> : f32
        memref.store %both, %partial[%tx] : !partial
      }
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
