// Heat spreads over a plate of 96 x 128 cells, whose rows are split among the ranks of a job.
// Before each step, a rank swaps its first and last row with its neighbours: a halo exchange.
//
//   mpiexec -n 4 mlirun run examples/stencil.mlir

// A rank's own rows, with one more above and below. The rim of the whole plate stays at 0.
!part = memref<?x130xf32>
!row = memref<130xf32, strided<[1], offset: ?>>

func.func private @step(%old: !part, %new: !part, %above: i32, %below: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %tag = arith.constant 0 : i32
  %height = memref.dim %old, %c0 : !part
  %end = arith.subi %height, %c1 : index
  %last = arith.subi %end, %c1 : index
  %top_halo = memref.subview %old[%c0, 0] [1, 130] [1, 1] : !part to !row
  %top = memref.subview %old[%c1, 0] [1, 130] [1, 1] : !part to !row
  %bottom = memref.subview %old[%last, 0] [1, 130] [1, 1] : !part to !row
  %bottom_halo = memref.subview %old[%end, 0] [1, 130] [1, 1] : !part to !row

  // Only these rows move between the GPU and the host.
  %world = mpi.comm_world : !mpi.comm
  %from_above = mpi.irecv(%top_halo, %tag, %above, %world) : !row, i32, i32 -> !mpi.request
  %from_below = mpi.irecv(%bottom_halo, %tag, %below, %world) : !row, i32, i32 -> !mpi.request
  mpi.send(%top, %tag, %above, %world) : !row, i32, i32
  mpi.send(%bottom, %tag, %below, %world) : !row, i32, i32
  mpi.wait(%from_above) : !mpi.request
  mpi.wait(%from_below) : !mpi.request

  %quarter = arith.constant 0.25 : f32
  affine.parallel (%i, %j) = (1, 1) to (symbol(%end), 129) {
    %north = affine.load %old[%i - 1, %j] : !part
    %south = affine.load %old[%i + 1, %j] : !part
    %west = affine.load %old[%i, %j - 1] : !part
    %east = affine.load %old[%i, %j + 1] : !part
    %vertical = arith.addf %north, %south : f32
    %horizontal = arith.addf %west, %east : f32
    %sum = arith.addf %vertical, %horizontal : f32
    %mean = arith.mulf %sum, %quarter : f32
    affine.store %mean, %new[%i, %j] : !part
  }
  return
}

// Gives the highest temperature after twice `%rounds` steps, and the sum of all cells' bits.
func.func @simulate(%rounds: index) -> (f32, i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %nobody = arith.constant -1 : i32
  %cold = arith.constant 0.0 : f32
  %world = mpi.comm_world : !mpi.comm
  %rank = mpi.comm_rank(%world) : i32
  %size = mpi.comm_size(%world) : i32
  %above = arith.subi %rank, %one : i32
  %next = arith.addi %rank, %one : i32
  %is_last = arith.cmpi eq, %next, %size : i32
  %below = arith.select %is_last, %nobody, %next : i32

  %r = arith.index_cast %rank : i32 to index
  %n = arith.index_cast %size : i32 to index
  %first = affine.apply affine_map<()[r, n] -> (r * 96 floordiv n)>()[%r, %n]
  %rows = affine.apply affine_map<()[r, n, first] -> ((r + 1) * 96 floordiv n - first)>()[%r, %n, %first]
  %height = affine.apply affine_map<()[rows] -> (rows + 2)>()[%rows]
  %a = memref.alloc(%height) : !part
  %b = memref.alloc(%height) : !part
  linalg.fill ins(%cold : f32) outs(%a : !part)
  linalg.fill ins(%cold : f32) outs(%b : !part)
  affine.parallel (%i, %j) = (0, 0) to (symbol(%rows), 128) {
    %pattern = affine.apply affine_map<(i, j)[first] -> (((i + first) * 7 + j * 3) mod 101)>(%i, %j)[%first]
    %whole = arith.index_cast %pattern : index to i32
    %heat = arith.sitofp %whole : i32 to f32
    affine.store %heat, %a[%i + 1, %j + 1] : !part
  }

  scf.for %round = %c0 to %rounds step %c1 {
    func.call @step(%a, %b, %above, %below) : (!part, !part, i32, i32) -> ()
    func.call @step(%b, %a, %above, %below) : (!part, !part, i32, i32) -> ()
  }

  // A sum of floats would depend on how the rows are split. One of integers does not.
  %zero = arith.constant 0 : i64
  %own:2 = affine.for %i = 0 to %rows iter_args(%most = %cold, %sum = %zero) -> (f32, i64) {
    %row:2 = affine.for %j = 0 to 128 iter_args(%m = %most, %s = %sum) -> (f32, i64) {
      %cell = affine.load %a[%i + 1, %j + 1] : !part
      %bits = arith.bitcast %cell : f32 to i32
      %wide = arith.extui %bits : i32 to i64
      %higher = arith.maximumf %m, %cell : f32
      %more = arith.addi %s, %wide : i64
      affine.yield %higher, %more : f32, i64
    }
    affine.yield %row#0, %row#1 : f32, i64
  }
  memref.dealloc %a : !part
  memref.dealloc %b : !part
  %peak = memref.alloca() : memref<f32>
  %total = memref.alloca() : memref<i64>
  memref.store %own#0, %peak[] : memref<f32>
  memref.store %own#1, %total[] : memref<i64>
  mpi.allreduce(%peak, %peak, MPI_MAX, %world) : memref<f32>, memref<f32>
  mpi.allreduce(%total, %total, MPI_SUM, %world) : memref<i64>, memref<i64>
  %highest = memref.load %peak[] : memref<f32>
  %checksum = memref.load %total[] : memref<i64>
  return %highest, %checksum : f32, i64
}

func.func @main() {
  mpi.init
  %rounds = arith.constant 50 : index
  %highest, %checksum = call @simulate(%rounds) : (index) -> (f32, i64)
  %world = mpi.comm_world : !mpi.comm
  %rank = mpi.comm_rank(%world) : i32
  %zero = arith.constant 0 : i32
  %is_first = arith.cmpi eq, %rank, %zero : i32
  scf.if %is_first {
    // CHECK: 50.3058
    vector.print %highest : f32
    // CHECK: 13619972042744
    vector.print %checksum : i64
  }
  mpi.finalize
  return
}
