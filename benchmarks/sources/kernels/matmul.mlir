// c = a * b, in tiles of 16x16 that pass through workgroup memory.
!matrix = memref<?x?xf32>
!tile = memref<16x16xf32, #gpu.address_space<workgroup>>

func.func private @element_or_zero(%m: !matrix, %row: index, %column: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %m, %c0 : !matrix
  %columns = memref.dim %m, %c1 : !matrix
  %has_row = arith.cmpi ult, %row, %rows : index
  %has_column = arith.cmpi ult, %column, %columns : index
  %inside = arith.andi %has_row, %has_column : i1
  %value = scf.if %inside -> f32 {
    %loaded = memref.load %m[%row, %column] : !matrix
    scf.yield %loaded : f32
  } else {
    %zero = arith.constant 0.0 : f32
    scf.yield %zero : f32
  }
  return %value : f32
}

func.func @matmul(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %rows = memref.dim %c, %c0 : !matrix
  %columns = memref.dim %c, %c1 : !matrix
  %depth = memref.dim %a, %c1 : !matrix
  %across = arith.ceildivui %columns, %c16 : index
  %down = arith.ceildivui %rows, %c16 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %across, %gy = %down, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c16, %sy = %c16, %sz = %c1)
             workgroup(%a_tile: !tile, %b_tile: !tile) {
    %column = gpu.global_id x
    %row = gpu.global_id y
    %total = scf.for %start = %c0 to %depth step %c16 iter_args(%before = %zero) -> f32 {
      %a_column = arith.addi %start, %tx : index
      %b_row = arith.addi %start, %ty : index
      %from_a = func.call @element_or_zero(%a, %row, %a_column) : (!matrix, index, index) -> f32
      %from_b = func.call @element_or_zero(%b, %b_row, %column) : (!matrix, index, index) -> f32
      memref.store %from_a, %a_tile[%ty, %tx] : !tile
      memref.store %from_b, %b_tile[%ty, %tx] : !tile
      gpu.barrier
      %after = scf.for %k = %c0 to %c16 step %c1 iter_args(%sum = %before) -> f32 {
        %x = memref.load %a_tile[%ty, %k] : !tile
        %y = memref.load %b_tile[%k, %tx] : !tile
        %product = arith.mulf %x, %y fastmath<contract> : f32
        %more = arith.addf %sum, %product fastmath<contract> : f32
        scf.yield %more : f32
      }
      gpu.barrier
      scf.yield %after : f32
    }
    %has_row = arith.cmpi ult, %row, %rows : index
    %has_column = arith.cmpi ult, %column, %columns : index
    %inside = arith.andi %has_row, %has_column : i1
    scf.if %inside {
      memref.store %total, %c[%row, %column] : !matrix
    }
    gpu.terminator
  }
  return
}
