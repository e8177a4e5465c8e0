func.func @add_to(%sum: memref<?xf32>, %step: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %sum, %c0 : memref<?xf32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %c1, %sz = %c1) {
    %x = memref.load %sum[%tx] : memref<?xf32>
    %y = memref.load %step[%tx] : memref<?xf32>
    %z = arith.addf %x, %y : f32
    memref.store %z, %sum[%tx] : memref<?xf32>
    gpu.terminator
  }
  return
}

func.func @add_and_wait(%sum: memref<?xf32>, %step: memref<?xf32>) {
  call @add_to(%sum, %step) : (memref<?xf32>, memref<?xf32>) -> ()
  gpu.wait
  return
}
