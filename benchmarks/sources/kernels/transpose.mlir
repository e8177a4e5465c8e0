// Tiles of 32x32 pass through workgroup memory, so that loads and stores both run along rows.
!matrix = memref<?x?xf32>
!tile = memref<32x33xf32, #gpu.address_space<workgroup>>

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
