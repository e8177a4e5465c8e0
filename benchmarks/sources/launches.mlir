func.func @empty() {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    gpu.terminator
  }
  return
}

func.func @count_and_read(%counter: memref<1xi32>, %seen: memref<1xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %step = arith.constant 1 : i32
    %old = memref.load %counter[%c0] : memref<1xi32>
    %new = arith.addi %old, %step : i32
    memref.store %new, %counter[%c0] : memref<1xi32>
    gpu.terminator
  }
  %now = memref.load %counter[%c0] : memref<1xi32>
  memref.store %now, %seen[%c0] : memref<1xi32>
  return
}

func.func @empty_and_wait() {
  call @empty() : () -> ()
  gpu.wait
  return
}
