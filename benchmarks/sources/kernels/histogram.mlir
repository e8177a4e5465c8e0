// Counts the lowest bytes of the values. Each block counts in workgroup memory, striding over the
// grid, and then adds its counts to the 256 bins.
!row = memref<?xi32>
!counts = memref<256xi32, #gpu.address_space<workgroup>>

func.func @histogram(%values: !row, %bins: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %c4096 = arith.constant 4096 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %mask = arith.constant 255 : i32
  %n = memref.dim %values, %c0 : !row
  %blocks = arith.ceildivui %n, %c4096 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1)
             workgroup(%counts: !counts) {
    memref.store %zero, %counts[%tx] : !counts
    gpu.barrier
    %first = gpu.global_id x
    %stride = arith.muli %gx, %c256 : index
    scf.for %i = %first to %n step %stride {
      %value = memref.load %values[%i] : !row
      %byte = arith.andi %value, %mask : i32
      %bin = arith.index_castui %byte : i32 to index
      %old = memref.atomic_rmw addi %one, %counts[%bin] : (i32, !counts) -> i32
    }
    gpu.barrier
    %count = memref.load %counts[%tx] : !counts
    %old = memref.atomic_rmw addi %count, %bins[%tx] : (i32, !row) -> i32
    gpu.terminator
  }
  return
}
