// A kernel reaches beyond its view, and the host reads what a queued copy fills.
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %start = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
  %own = memref.alloca() : memref<4xi32>
  vector.store %start, %own[%c0] : memref<4xi32>, vector<4xi32>
  %one = memref.subview %own[2] [1] [1] : memref<4xi32> to memref<1xi32, strided<[1], offset: 2>>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {
    %all = memref.reinterpret_cast %one to offset: [0], sizes: [4], strides: [1]
      : memref<1xi32, strided<[1], offset: 2>> to memref<4xi32>
    %old = memref.load %all[%tx] : memref<4xi32>
    %new = arith.muli %old, %old : i32
    memref.store %new, %all[%tx] : memref<4xi32>
    gpu.terminator
  }
  %shared = gpu.alloc host_shared () : memref<4xi32>
  %t0 = gpu.wait async
  %t1 = gpu.memcpy async [%t0] %shared, %own : memref<4xi32>, memref<4xi32>
  %end = vector.load %shared[%c0] : memref<4xi32>, vector<4xi32>
  vector.print %end : vector<4xi32>
  gpu.wait [%t1]
  return
}
