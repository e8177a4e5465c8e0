// REQUIRES: cuda
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline="cubin-format=%gpu_compilation_format" \
// RUN: | mlir-runner --shared-libs=%mlir_cuda_runtime --entry-point-result=void 2>&1 | FileCheck %s

// CHECK: before
// CHECK-NEXT: byte -3 half 0.5
// CHECK-NEXT: after
// CHECK: Assertion `no` failed.
func.func @main() {
  %c1 = arith.constant 1 : index
  vector.print str "before\n"
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %byte = arith.constant -3 : i8
    %half = arith.constant 0.5 : f16
    gpu.printf "byte %d half %g\n", %byte, %half : i8, f16
    gpu.terminator
  }
  vector.print str "after\n"
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %is_one = arith.cmpi eq, %tx, %c1 : index
    cf.assert %is_one, "no"
    gpu.terminator
  }
  return
}
