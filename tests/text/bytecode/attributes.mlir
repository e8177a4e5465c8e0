// Every kind of builtin attribute, type and location that has an encoding of its own.
module @outer attributes {
  a.integers = [-5 : i8, 200 : ui8, -5 : si16, -5 : i32, 4000000000 : ui32, -9223372036854775808,
                18446744073709551615 : ui64, 7 : index, -3 : i4, true, -5 : i128, 5 : i128,
                18446744073709551617 : i200],
  a.floats = [1.5 : f16, -2.5 : bf16, 0x7FC00001 : f32, -0.0, 1.5 : f8E4M3FN, -1.5 : f8E5M2FNUZ],
  a.names = ["", "a\00\FF\"", @a, @a::@"b c"::@d, unit, {}, {b = [[]], a}],
  a.types = [none, index, si7, complex<f32>, (i1, f64) -> (() -> ()), vector<f32>, vector<2x3xi8>,
             tensor<?x0x3xf16>, tensor<*xf32>, memref<f32>, memref<*xf32>, memref<*xf32, 3>,
             memref<?x4xf32, strided<[?, -1], offset: ?>, #gpu.address_space<workgroup>>,
             memref<4x4xvector<2xf32>, affine_map<(i, j) -> (j, i)>, 1 : i32>, f8E5M2,
             f8E4M3FNUZ, !llvm.struct<(i32, ptr<3>)>],
  a.arrays = [array<i1: true, false>, array<i8: -1>, array<i64>, array<f32: 1.5, -2.0>],
  a.dense = [dense<true> : vector<3xi1>, dense<false> : vector<30xi1>, dense<> : tensor<0xi1>,
             dense<[true, false]> : vector<2xi1>, dense<[-1, 2]> : tensor<2xi4>,
             dense<[true, false, false, false, false, false, false, false, true]> : tensor<9xi1>,
             dense<1.5> : tensor<1000000x1000000xf32>, dense<[1, -2]> : tensor<2xindex>,
             dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>, dense<7> : tensor<i24>],
  a.sparse = [sparse<[[0, 1], [2, 0]], [1.5, 2.5]> : tensor<3x2xf32>, sparse<> : tensor<2xi8>,
              sparse<[1, 2], 7> : tensor<4xi32>, sparse<1, 7> : tensor<2x2xi32>],
  a.affine = [affine_map<() -> ()>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j, k) -> (k, i, j)>,
              affine_map<(i, j, k) -> (k, i)>, affine_map<(i)[n] -> (i - n * 2 - 1, -i, -5)>,
              affine_map<(i, j)[n] -> (i mod 7, (i + j) floordiv n, j ceildiv 3, i - j)>,
              affine_set<(i, j)[n] : (i - j >= 0, (i + n) mod 2 == 0)>],
  a.places = [loc(unknown), loc("a.py":1:2), loc("a.py":1:2 to 3:4), loc("a.py":1:2 to :9),
              loc("name"), loc("name"("a.py":300:70000)), loc(callsite("f"("a.py":1:2) at "b.py":3:4)),
              loc(fused["name", "a.py":5:6]), loc(fused<"why">["a.py":5:6, "b.py":7:8])]
} {
  func.func private @f(%x: i32 loc("a.py":9:9)) -> i32 {
    cf.br ^later loc("name"("a.py":10:1))
  ^earlier:
    return %sum : i32 loc(unknown)
  ^later:
    %sum = arith.addi %x, %x overflow<nsw> : i32
    cf.br ^earlier
  }
}
