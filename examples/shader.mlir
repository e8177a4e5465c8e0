// A kernel as upstream's SPIR-V flows want it: outlined, with static shapes and a declared block.

module attributes {
  gpu.container_module,
  spirv.target_env = #spirv.target_env<
    #spirv.vce<v1.0, [Shader], [SPV_KHR_storage_buffer_storage_class]>, #spirv.resource_limits<>>
} {
  gpu.module @kernels {
    gpu.func @squares(%out: memref<4xi32>) kernel
        attributes {spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [1, 1, 1]>} {
      %i = gpu.block_id x
      %x = arith.index_cast %i : index to i32
      %square = arith.muli %x, %x : i32
      memref.store %square, %out[%i] : memref<4xi32>
      gpu.return
    }
  }

  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %out = memref.alloc() : memref<4xi32>
    gpu.launch_func @kernels::@squares blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%out : memref<4xi32>)
    %all = vector.load %out[%c0] : memref<4xi32>, vector<4xi32>
    vector.print %all : vector<4xi32>
    memref.dealloc %out : memref<4xi32>
    return
  }
}
