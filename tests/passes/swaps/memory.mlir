// PASS: memref-expand
// GONE: memref\.reshape
// MADE: memref\.reinterpret_cast
memref.global "private" @data : memref<6xi32> = dense<[1, 2, 3, 4, 5, 6]>
memref.global "private" @shape : memref<2xi32> = dense<[3, 2]>
func.func @main() {
  %c1 = arith.constant 1 : index
  %data = memref.get_global @data : memref<6xi32>
  %shape = memref.get_global @shape : memref<2xi32>
  %grid = memref.reshape %data(%shape) : (memref<6xi32>, memref<2xi32>) -> memref<?x?xi32>
  %x = memref.load %grid[%c1, %c1] : memref<?x?xi32>
  vector.print %x : i32
  return
}
// -----
// PASS: expand-realloc
// GONE: memref\.realloc
// MADE: memref\.dealloc
// PASS: expand-realloc=emit-deallocs=false
// GONE: memref\.(realloc|dealloc)
// PASS: buffer-deallocation-pipeline
// GONE: memref\.realloc
// MADE: memref\.dealloc
func.func @main() {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %values = arith.constant dense<[4, 5, 6]> : vector<3xi32>
  %small = memref.alloc() : memref<3xi32>
  vector.store %values, %small[%c0] : memref<3xi32>, vector<3xi32>
  %large = memref.realloc %small(%c9) : memref<3xi32> to memref<?xi32>
  %again = memref.realloc %large : memref<?xi32> to memref<2xi32>
  %kept = vector.load %again[%c0] : memref<2xi32>, vector<2xi32>
  vector.print %kept : vector<2xi32>
  return
}
// -----
// PASS: normalize-memrefs
// GONE: memref<[^>]*(#map|affine_map)
// MADE: memref<3x2x2x4xindex>
!tiled = memref<5x7xindex, affine_map<(i, j) -> (i floordiv 2, j floordiv 4, i mod 2, j mod 4)>>
func.func private @fill(%m: !tiled) {
  affine.for %i = 0 to 5 {
    affine.for %j = 0 to 7 {
      %x = affine.apply affine_map<(i, j) -> (i * 10 + j)>(%i, %j)
      affine.store %x, %m[%i, %j] : !tiled
    }
  }
  return
}
func.func @main() {
  %m = memref.alloc() : !tiled
  call @fill(%m) : (!tiled) -> ()
  affine.for %i = 0 to 5 {
    %x = affine.load %m[%i, 6 - %i] : !tiled
    vector.print %x : index
  }
  memref.dealloc %m : !tiled
  return
}
// -----
// PASS: normalize-memrefs
// GONE: memref<[^>]*(#map|affine_map)
// MADE: memref<\?x4xindex>
!rows = memref<?xindex, affine_map<(i) -> (i floordiv 4, i mod 4)>>
func.func @main() {
  %n = arith.constant 10 : index
  %m = memref.alloc(%n) : !rows
  affine.for %i = 0 to %n {
    affine.store %i, %m[%i] : !rows
  }
  %x = affine.load %m[9] : !rows
  vector.print %x : index
  memref.dealloc %m : !rows
  return
}
// -----
// PASS: normalize-memrefs
// GONE: memref<[^>]*(#map|affine_map)
!rows = memref<8xindex, affine_map<(i) -> (i floordiv 4, i mod 4)>>
!mirrored = memref<4xindex, affine_map<(i)[unused] -> (3 - i)>>
func.func @main() {
  %c0 = arith.constant 0 : index
  %four = arith.constant dense<[5, 6, 7, 8]> : vector<4xindex>
  %rows = memref.alloca() : !rows
  %mirrored = memref.alloca()[%c0] : !mirrored
  affine.vector_store %four, %rows[4] : !rows, vector<4xindex>
  affine.for %i = 0 to 4 {
    %x = affine.load %rows[%i + 4] : !rows
    affine.store %x, %mirrored[%i] : !mirrored
  }
  %x = affine.load %mirrored[1] : !mirrored
  vector.print %x : index
  return
}
// -----
// PASS: lower-vector-multi-reduction
// GONE: vector\.multi_reduction
// PASS: lower-vector-multi-reduction=lowering-strategy=inner-reduction
// GONE: vector\.multi_reduction
func.func @sums(%x: vector<2x3xi32>, %rows: vector<2xi32>, %one: i32) {
  %a = vector.multi_reduction <add>, %x, %rows [1] : vector<2x3xi32> to vector<2xi32>
  %b = vector.multi_reduction <mul>, %x, %one [0, 1] : vector<2x3xi32> to i32
  %mask = vector.constant_mask [2, 2] : vector<2x3xi1>
  %c = vector.mask %mask {
    vector.multi_reduction <maxsi>, %x, %rows [1] : vector<2x3xi32> to vector<2xi32>
  } : vector<2x3xi1> -> vector<2xi32>
  vector.print %a : vector<2xi32>
  vector.print %b : i32
  vector.print %c : vector<2xi32>
  return
}
func.func @main() {
  %x = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi32>
  %rows = arith.constant dense<[-1, 1]> : vector<2xi32>
  %one = arith.constant 1 : i32
  call @sums(%x, %rows, %one) : (vector<2x3xi32>, vector<2xi32>, i32) -> ()
  return
}
// -----
// PASS: lower-vector-mask
// GONE: vector\.mask
memref.global "private" @data : memref<4xi32> = dense<[1, 2, 3, 4]>
func.func @main() {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %pad = arith.constant -1 : i32
  %data = memref.get_global @data : memref<4xi32>
  %mask = vector.create_mask %c2 : vector<3xi1>
  %read = vector.mask %mask {
    vector.transfer_read %data[%c2], %pad : memref<4xi32>, vector<3xi32>
  } : vector<3xi1> -> vector<3xi32>
  vector.mask %mask {
    vector.transfer_write %read, %data[%c0] : vector<3xi32>, memref<4xi32>
  } : vector<3xi1>
  %all = vector.load %data[%c0] : memref<4xi32>, vector<4xi32>
  vector.print %read : vector<3xi32>
  vector.print %all : vector<4xi32>
  return
}
