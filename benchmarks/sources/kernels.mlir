!row = memref<?xf32>
!matrix = memref<?x?xf32>
!tile = memref<32x33xf32, #gpu.address_space<workgroup>>
!partial = memref<256xf32, #gpu.address_space<workgroup>>

func.func @add(%a: !row, %b: !row, %c: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %n = memref.dim %c, %c0 : !row
  %blocks = arith.ceildivui %n, %c256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %i = gpu.global_id x
    %inside = arith.cmpi ult, %i, %n : index
    scf.if %inside {
      %x = memref.load %a[%i] : !row
      %y = memref.load %b[%i] : !row
      %sum = arith.addf %x, %y : f32
      memref.store %sum, %c[%i] : !row
    }
    gpu.terminator
  }
  return
}

func.func @transpose(%in: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  %across = arith.ceildivui %columns, %c32 : index
  %down = arith.ceildivui %rows, %c32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %across, %gy = %down, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c8, %sz = %c1)
             workgroup(%tile: !tile) {
    %left = arith.muli %bx, %c32 : index
    %top = arith.muli %by, %c32 : index
    scf.for %k = %c0 to %c32 step %c8 {
      %y = arith.addi %ty, %k : index
      %row = arith.addi %top, %y : index
      %column = arith.addi %left, %tx : index
      %has_row = arith.cmpi ult, %row, %rows : index
      %has_column = arith.cmpi ult, %column, %columns : index
      %inside = arith.andi %has_row, %has_column : i1
      scf.if %inside {
        %value = memref.load %in[%row, %column] : !matrix
        memref.store %value, %tile[%y, %tx] : !tile
      }
    }
    gpu.barrier
    scf.for %k = %c0 to %c32 step %c8 {
      %y = arith.addi %ty, %k : index
      %row = arith.addi %left, %y : index
      %column = arith.addi %top, %tx : index
      %has_row = arith.cmpi ult, %row, %columns : index
      %has_column = arith.cmpi ult, %column, %rows : index
      %inside = arith.andi %has_row, %has_column : i1
      scf.if %inside {
        %value = memref.load %tile[%tx, %y] : !tile
        memref.store %value, %out[%row, %column] : !matrix
      }
    }
    gpu.terminator
  }
  return
}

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
      %more = arith.addf %sum, %value : f32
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
        %both = arith.addf %x, %y : f32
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
