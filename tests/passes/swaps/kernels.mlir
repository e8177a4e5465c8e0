// PASS: convert-affine-for-to-gpu
// MADE: gpu\.launch
// GONE: affine\.for
// PASS: convert-affine-for-to-gpu=gpu-block-dims=0 gpu-thread-dims=1
// MADE: gpu\.launch[^}]*affine\.for
memref.global "private" @data : memref<2x3xi32> = dense<[[0, 1, 2], [3, 4, 5]]>
func.func @main() {
  %c0 = arith.constant 0 : index
  %data = memref.get_global @data : memref<2x3xi32>
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 3 step 2 {
      %x = memref.load %data[%i, %j] : memref<2x3xi32>
      %y = arith.muli %x, %x : i32
      memref.store %y, %data[%i, %j] : memref<2x3xi32>
    }
  }
  %all = vector.load %data[%c0, %c0] : memref<2x3xi32>, vector<2x3xi32>
  vector.print %all : vector<2x3xi32>
  return
}
// -----
// PASS: gpu-decompose-memrefs
// GONE: memref\.(load|store) [^\n]*\[%
// MADE: extract_strided_metadata[^}]*gpu\.launch
!part = memref<2x2xi32, strided<[3, 1], offset: 1>>
memref.global "private" @data : memref<2x3xi32> = dense<[[0, 1, 2], [3, 4, 5]]>
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %data = memref.get_global @data : memref<2x3xi32>
  %part = memref.subview %data[0, 1] [2, 2] [1, 1] : memref<2x3xi32> to !part
  gpu.launch blocks(%i, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%j, %ty, %tz) in (%sx = %c2, %sy = %c1, %sz = %c1) {
    %first = memref.load %data[%i, %c0] : memref<2x3xi32>
    %x = memref.load %part[%i, %j] : !part
    %y = arith.addi %x, %first : i32
    memref.store %y, %part[%i, %j] : !part
    gpu.terminator
  }
  %all = vector.load %data[%c0, %c0] : memref<2x3xi32>, vector<2x3xi32>
  vector.print %all : vector<2x3xi32>
  return
}
// -----
// PASS: gpu-eliminate-barriers
// MADE: memref\.store[^}]*gpu\.barrier\s*%\w+ = memref\.load
// GONE: (gpu\.barrier[^}]*){3}
!tile = memref<4xi32, #gpu.address_space<workgroup>>
memref.global "private" @data : memref<4xi32> = dense<[1, 2, 3, 4]>
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %data = memref.get_global @data : memref<4xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%i, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) workgroup(%tile : !tile) {
    gpu.barrier
    %other = arith.subi %c3, %i : index
    %x = memref.load %data[%i] : memref<4xi32>
    memref.store %x, %tile[%i] : !tile
    gpu.barrier
    gpu.barrier
    %y = memref.load %tile[%other] : !tile
    memref.store %y, %data[%i] : memref<4xi32>
    gpu.barrier
    gpu.terminator
  }
  %all = vector.load %data[%c0] : memref<4xi32>, vector<4xi32>
  vector.print %all : vector<4xi32>
  return
}
// -----
// PASS: convert-vector-to-gpu
// GONE: vector\.(contract|transfer)
// MADE: iter_args.*gpu\.mma_matrix
// MADE: gpu\.subgroup_mma_elementwise +addf
!factors = memref<32x32xf16>
!sums = memref<16x16xf16>
!tile = vector<16x16xf16>
#walks = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %pad = arith.constant 0.0 : f16
  %a = memref.alloc() : !factors
  %c = memref.alloc() : !sums
  scf.for %i = %c0 to %c32 step %c1 {
    scf.for %j = %c0 to %c32 step %c1 {
      %x = affine.apply affine_map<()[i, j] -> ((i * 3 + j) mod 7 - 3)>()[%i, %j]
      %y = arith.index_cast %x : index to i32
      %z = arith.sitofp %y : i32 to f16
      memref.store %z, %a[%i, %j] : !factors
    }
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %start = vector.transfer_read %a[%c0, %c16], %pad {in_bounds = [true, true]} : !factors, !tile
    %sum = scf.for %k = %c0 to %c32 step %c16 iter_args(%acc = %start) -> !tile {
      %x = vector.transfer_read %a[%c0, %k], %pad {in_bounds = [true, true]} : !factors, !tile
      %y = vector.transfer_read %a[%c16, %k], %pad {in_bounds = [true, true]} : !factors, !tile
      %next = vector.contract {indexing_maps = #walks, iterator_types = ["parallel", "parallel", "reduction"]}
          %x, %y, %acc : !tile, !tile into !tile
      scf.yield %next : !tile
    }
    %bias = vector.transfer_read %a[%c16, %c0], %pad {in_bounds = [true, true]} : !factors, !tile
    %total = arith.addf %sum, %bias : !tile
    vector.transfer_write %total, %c[%c0, %c0] {in_bounds = [true, true]} : !tile, !sums
    gpu.terminator
  }
  %all = vector.load %c[%c0, %c0] : !sums, !tile
  %wide = arith.extf %all : !tile to vector<16x16xf32>
  vector.print %wide : vector<16x16xf32>
  return
}
