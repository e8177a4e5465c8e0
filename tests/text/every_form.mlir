// Ops, types and attributes in the forms that people write them.
#pair = affine_map<(d0, d1)[s0] -> (d0 * 4 + d1 floordiv 2 - s0, d0 mod 3)>
#place = loc("model.py":3:7)
!view = memref<?x4xf32, strided<[?, 1], offset: ?>>

module attributes {gpu.container_module, test.list = [1, 2.5 : f32, "a\0A\"", @a::@b, unit]} {
  memref.global "private" constant @table : memref<2x2xi16> = dense<"0x0100020003000400">
  memref.global @scratch : memref<3xf16> = uninitialized {alignment = 64 : i64}
  func.func private @outside(memref<*xf32>, i1 {llvm.zeroext}) -> (f64, index)

  func.func @"with spaces"(%m: !view, %n: index, %x: f32) -> f32 {
    %c0 = arith.constant 0 : index
    %c1 = index.constant 1
    %nan = arith.constant 0x7FC00001 : f32 loc(#place)
    %lanes = arith.constant dense<[1, -2, 3, 127]> : vector<4xi8>
    %least = affine.min #pair(%n, %c1)[%n]
    %row = memref.subview %m[%least, 0] [1, 4] [1, 1] : !view to memref<4xf32, strided<[1], offset: ?>>
    %sum:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %nan) -> (f32, f32) {
      %v = memref.load %row[%i] : memref<4xf32, strided<[1], offset: ?>>
      %c = arith.addf %a, %v fastmath<contract, nnan> : f32
      scf.yield %c, %a : f32, f32
    }
    %less = arith.cmpf ult, %sum#0, %sum#1 : f32
    %byte = vector.reduction <maxsi>, %lanes : vector<4xi8> into i8
    %wide = arith.extsi %byte : i8 to i32
    cf.switch %wide : i32, [default: ^done(%x : f32), -1: ^other, 7: ^done(%nan : f32)]
  ^other:
    cf.assert %less, "not less"
    %root = "math.sqrt"(%x) : (f32) -> f32
    cf.br ^done(%root : f32)
  ^done(%result: f32):
    return %result : f32
  }

  gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
    gpu.func @k(%out: memref<?xi32, 1>) workgroup(%w: memref<8xi32, #gpu.address_space<workgroup>>)
        kernel attributes {known_block_size = array<i32: 8, 1, 1>} {
      %t = gpu.thread_id x upper_bound 8
      %v = memref.load %w[%t] : memref<8xi32, #gpu.address_space<workgroup>>
      %s, %ok = gpu.shuffle down %v, %v, %v : i32
      %r = gpu.subgroup_reduce minui %s cluster(size = 4, stride = 2) : (i32) -> i32
      %old = memref.atomic_rmw maxs %r, %out[%t] : (i32, memref<?xi32, 1>) -> i32
      gpu.printf "%d\n", %old : i32
      gpu.return
    }
  }

  func.func @host(%n: index) {
    %t0 = gpu.wait async
    %m, %t1 = gpu.alloc async [%t0] (%n) : memref<?xi32, 1>
    %t2 = gpu.launch_func async [%t1] @kernels::@k blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%m : memref<?xi32, 1>)
    gpu.wait [%t2]
    return
  }

  llvm.mlir.global internal constant @text("hi\00") {addr_space = 0 : i32}
  llvm.func @low(%p: !llvm.ptr {llvm.noalias}) -> !llvm.struct<(i32, array<2 x f32>)> {
    %q = llvm.getelementptr inbounds %p[1, 0] : (!llvm.ptr) -> !llvm.ptr, !llvm.struct<(i32, i8)>
    %v = llvm.load %q atomic acquire {alignment = 4 : i64} : !llvm.ptr -> i32
    %u = llvm.mlir.poison : !llvm.struct<(i32, array<2 x f32>)>
    %w = llvm.insertvalue %v, %u[0] : !llvm.struct<(i32, array<2 x f32>)>
    llvm.return %w : !llvm.struct<(i32, array<2 x f32>)>
  }
}
