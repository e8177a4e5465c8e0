// The sum of an array. Each block combines its threads' sums, and adds the result atomically.
//
//   mlirun run examples/reduction.mlir
//   mlirun run examples/reduction.mlir -e sum --input 5xi32=1,2,3,4,5

func.func @sum(%values: memref<?xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %blocks = arith.constant 64 : index
  %threads = arith.constant 128 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %values, %c0 : memref<?xi32>
  %total = memref.alloca() : memref<i32>
  memref.store %zero, %total[] : memref<i32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %first = gpu.global_id x
    %step = arith.muli %gx, %sx : index
    %own = scf.for %i = %first to %n step %step iter_args(%sum = %zero) -> i32 {
      %value = memref.load %values[%i] : memref<?xi32>
      %more = arith.addi %sum, %value : i32
      scf.yield %more : i32
    }
    %block_sum = gpu.all_reduce add %own uniform {} : (i32) -> i32
    %is_leader = arith.cmpi eq, %tx, %c0 : index
    scf.if %is_leader {
      %old = memref.atomic_rmw addi %block_sum, %total[] : (i32, memref<i32>) -> i32
    }
    gpu.terminator
  }
  %result = memref.load %total[] : memref<i32>
  return %result : i32
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 50000 : index
  %values = memref.alloc(%n) : memref<?xi32>
  scf.for %i = %c0 to %n step %c1 {
    %value = arith.index_cast %i : index to i32
    memref.store %value, %values[%i] : memref<?xi32>
  }
  %total = call @sum(%values) : (memref<?xi32>) -> i32
  // CHECK: 1249975000
  vector.print %total : i32
  memref.dealloc %values : memref<?xi32>
  return
}
