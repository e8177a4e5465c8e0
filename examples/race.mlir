// Reverses eight numbers through workgroup memory. A barrier is missing.
!tile = memref<8xi32, #gpu.address_space<workgroup>>

func.func @reverse(%data: memref<8xi32>) {
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1)
             workgroup(%tile : !tile) {
    %own = memref.load %data[%tx] : memref<8xi32>
    memref.store %own, %tile[%tx] : !tile
    %mirror = arith.subi %c7, %tx : index
    %other = memref.load %tile[%mirror] : !tile
    memref.store %other, %data[%tx] : memref<8xi32>
    gpu.terminator
  }
  return
}
