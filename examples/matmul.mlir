// c = a * b for any sizes, in 16x16 tiles that pass through workgroup memory.
//
//   mlirun run examples/matmul.mlir
//   mlirun bench examples/matmul.mlir -e matmul \
//     --input 256x256xf32=random --input 256x256xf32=random --input 256x256xf32=0

!matrix = memref<?x?xf32>
!tile = memref<16x16xf32, #gpu.address_space<workgroup>>

func.func private @element_or_zero(%m: !matrix, %row: index, %column: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %m, %c0 : !matrix
  %columns = memref.dim %m, %c1 : !matrix
  %has_row = arith.cmpi ult, %row, %rows : index
  %has_column = arith.cmpi ult, %column, %columns : index
  %inside = arith.andi %has_row, %has_column : i1
  %value = scf.if %inside -> f32 {
    %loaded = memref.load %m[%row, %column] : !matrix
    scf.yield %loaded : f32
  } else {
    %zero = arith.constant 0.0 : f32
    scf.yield %zero : f32
  }
  return %value : f32
}

func.func @matmul(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %rows = memref.dim %c, %c0 : !matrix
  %columns = memref.dim %c, %c1 : !matrix
  %depth = memref.dim %a, %c1 : !matrix
  %across = arith.ceildivui %columns, %c16 : index
  %down = arith.ceildivui %rows, %c16 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %across, %gy = %down, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c16, %sy = %c16, %sz = %c1)
             workgroup(%a_tile: !tile, %b_tile: !tile) {
    %column = gpu.global_id x
    %row = gpu.global_id y
    %total = scf.for %start = %c0 to %depth step %c16 iter_args(%before = %zero) -> f32 {
      %a_column = arith.addi %start, %tx : index
      %b_row = arith.addi %start, %ty : index
      %from_a = func.call @element_or_zero(%a, %row, %a_column) : (!matrix, index, index) -> f32
      %from_b = func.call @element_or_zero(%b, %b_row, %column) : (!matrix, index, index) -> f32
      memref.store %from_a, %a_tile[%ty, %tx] : !tile
      memref.store %from_b, %b_tile[%ty, %tx] : !tile
      gpu.barrier
      %after = scf.for %k = %c0 to %c16 step %c1 iter_args(%sum = %before) -> f32 {
        %x = memref.load %a_tile[%ty, %k] : !tile
        %y = memref.load %b_tile[%k, %tx] : !tile
        %product = arith.mulf %x, %y fastmath<contract> : f32
        %more = arith.addf %sum, %product fastmath<contract> : f32
        scf.yield %more : f32
      }
      gpu.barrier
      scf.yield %after : f32
    }
    %has_row = arith.cmpi ult, %row, %rows : index
    %has_column = arith.cmpi ult, %column, %columns : index
    %inside = arith.andi %has_row, %has_column : i1
    scf.if %inside {
      memref.store %total, %c[%row, %column] : !matrix
    }
    gpu.terminator
  }
  return
}

memref.global "private" constant @a : memref<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]>
memref.global "private" constant @b : memref<3x2xf32> = dense<[[7.0, 8.0], [9.0, 10.0], [11.0, 12.0]]>

func.func private @printMemrefF32(memref<*xf32>)

func.func @main() {
  %c2 = arith.constant 2 : index
  %a_static = memref.get_global @a : memref<2x3xf32>
  %b_static = memref.get_global @b : memref<3x2xf32>
  %a = memref.cast %a_static : memref<2x3xf32> to !matrix
  %b = memref.cast %b_static : memref<3x2xf32> to !matrix
  %c = memref.alloc(%c2, %c2) : !matrix
  call @matmul(%a, %b, %c) : (!matrix, !matrix, !matrix) -> ()
  %shown = memref.cast %c : !matrix to memref<*xf32>
  // CHECK: [58, 64]
  // CHECK: [139, 154]
  call @printMemrefF32(%shown) : (memref<*xf32>) -> ()
  memref.dealloc %c : !matrix
  return
}
