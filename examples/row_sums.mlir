func.func @row_sums(%rows: memref<4x32xf32>, %sums: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %squares = memref.alloc() : memref<4x32xf32>
  linalg.square ins(%rows : memref<4x32xf32>) outs(%squares : memref<4x32xf32>)
  // The fault: it takes a subgroup to be as wide as a row, and some devices have fewer lanes.
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %x = memref.load %squares[%bx, %tx] : memref<4x32xf32>
    %sum = gpu.subgroup_reduce add %x : (f32) -> f32
    %is_first = arith.cmpi eq, %tx, %c0 : index
    scf.if %is_first {
      memref.store %sum, %sums[%bx] : memref<4xf32>
    }
    gpu.terminator
  }
  memref.dealloc %squares : memref<4x32xf32>
  return
}
