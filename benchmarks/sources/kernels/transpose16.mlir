// A tile of 16x16 for each block, and one element for each thread.
!matrix = memref<?x?xf32>
!tile = memref<16x17xf32, #gpu.address_space<workgroup>>

func.func @transpose16(%in: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  %across = arith.ceildivui %columns, %c16 : index
  %down = arith.ceildivui %rows, %c16 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %across, %gy = %down, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c16, %sy = %c16, %sz = %c1)
             workgroup(%tile: !tile) {
    %left = arith.muli %bx, %c16 : index
    %top = arith.muli %by, %c16 : index
    %row = arith.addi %top, %ty : index
    %column = arith.addi %left, %tx : index
    %has_row = arith.cmpi slt, %row, %rows : index
    %has_column = arith.cmpi slt, %column, %columns : index
    %reads = arith.andi %has_row, %has_column : i1
    scf.if %reads {
      %value = memref.load %in[%row, %column] : !matrix
      memref.store %value, %tile[%ty, %tx] : !tile
    }
    gpu.barrier
    %new_row = arith.addi %left, %ty : index
    %new_column = arith.addi %top, %tx : index
    %has_new_row = arith.cmpi slt, %new_row, %columns : index
    %has_new_column = arith.cmpi slt, %new_column, %rows : index
    %writes = arith.andi %has_new_row, %has_new_column : i1
    scf.if %writes {
      %value = memref.load %tile[%tx, %ty] : !tile
      memref.store %value, %out[%new_row, %new_column] : !matrix
    }
    gpu.terminator
  }
  return
}
