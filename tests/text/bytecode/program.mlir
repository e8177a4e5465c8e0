// Each `NAME.mlirbc` here is this file after `mlir-opt --emit-bytecode` of that release.
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %weights = arith.constant dense_resource<weights> : tensor<4xi32>
  %empty = tensor.empty() : tensor<4xi32>
  %squares = linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>],
                             iterator_types = ["parallel"]}
      ins(%weights : tensor<4xi32>) outs(%empty : tensor<4xi32>) {
  ^bb0(%x: i32, %unused: i32):
    %square = arith.muli %x, %x : i32
    linalg.yield %square : i32
  } -> tensor<4xi32>
  %first = tensor.extract %squares[%c0] : tensor<4xi32>
  vector.print %first : i32

  // LLVM 22 renumbered the kinds of reduction.
  %cell = memref.alloc() : memref<1xi32>
  memref.store %first, %cell[%c0] : memref<1xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {
    %thread = arith.index_cast %tx : index to i32
    %twenty = arith.constant 20 : i32
    %offer = arith.muli %thread, %twenty : i32
    %old = memref.atomic_rmw maxs %offer, %cell[%c0] : (i32, memref<1xi32>) -> i32
    gpu.terminator
  }
  %most = memref.load %cell[%c0] : memref<1xi32>
  vector.print %most : i32
  %product = affine.parallel (%i) = (2) to (5) reduce ("muli") -> i32 {
    %factor = arith.index_cast %i : index to i32
    affine.yield %factor : i32
  }
  vector.print %product : i32
  %bits = arith.constant dense<[true, false, false]> : vector<3xi1>
  %turned = vector.shuffle %bits, %bits [2, 0] : vector<3xi1>, vector<3xi1>
  vector.print %turned : vector<2xi1>
  memref.dealloc %cell : memref<1xi32>
  return
}

{-#
  dialect_resources: {
    builtin: {
      weights: "0x0400000001000000030000000500000007000000"
    }
  }
#-}
