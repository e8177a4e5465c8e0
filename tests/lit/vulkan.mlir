// REQUIRES: vulkan
// RUN: mlir-opt %s -test-vulkan-runner-pipeline \
// RUN: | mlir-runner --shared-libs=%mlir_vulkan_runtime,%mlir_runner_utils --entry-point-result=void \
// RUN: | FileCheck %s

// CHECK: Wait idle time: {{[0-9]+}}us
// CHECK: [9, 9, 9]
module attributes {
  gpu.container_module,
  spirv.target_env = #spirv.target_env<
    #spirv.vce<v1.0, [Shader], [SPV_KHR_storage_buffer_storage_class]>, #spirv.resource_limits<>>
} {
  gpu.module @kernels {
    gpu.func @square(%m: memref<3xi32>) kernel
        attributes {spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [1, 1, 1]>} {
      %i = gpu.block_id x
      %v = memref.load %m[%i] : memref<3xi32>
      %w = arith.muli %v, %v : i32
      memref.store %w, %m[%i] : memref<3xi32>
      gpu.return
    }
  }
  func.func private @fillResource1DInt(memref<?xi32>, i32)
  func.func private @printMemrefI32(memref<*xi32>)
  func.func @main() {
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %k = arith.constant -3 : i32
    %m = memref.alloc() : memref<3xi32>
    %any = memref.cast %m : memref<3xi32> to memref<?xi32>
    call @fillResource1DInt(%any, %k) : (memref<?xi32>, i32) -> ()
    gpu.launch_func @kernels::@square blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%m : memref<3xi32>)
    %shown = memref.cast %m : memref<3xi32> to memref<*xi32>
    call @printMemrefI32(%shown) : (memref<*xi32>) -> ()
    return
  }
}
