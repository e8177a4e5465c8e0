// Running sums along each row, 256 elements at a time: shuffles scan each 32 of them, and their
// totals pass through workgroup memory.
!matrix = memref<?x?xf32>
!totals = memref<8xf32, #gpu.address_space<workgroup>>

func.func @scan(%in: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  %c31 = arith.constant 31 : index
  %c32 = arith.constant 32 : index
  %c256 = arith.constant 256 : index
  %width = arith.constant 32 : i32
  %zero = arith.constant 0.0 : f32
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1)
             workgroup(%totals: !totals) {
    %lane = arith.remui %tx, %c32 : index
    %warp = arith.divui %tx, %c32 : index
    %all = scf.for %start = %c0 to %columns step %c256 iter_args(%carry = %zero) -> f32 {
      %i = arith.addi %start, %tx : index
      %inside = arith.cmpi ult, %i, %columns : index
      %own = scf.if %inside -> f32 {
        %loaded = memref.load %in[%bx, %i] : !matrix
        scf.yield %loaded : f32
      } else {
        scf.yield %zero : f32
      }
      %in_warp = scf.for %level = %c0 to %c5 step %c1 iter_args(%sum = %own) -> f32 {
        %distance = arith.shli %c1, %level : index
        %offset = arith.index_cast %distance : index to i32
        %other, %valid = gpu.shuffle up %sum, %offset, %width : f32
        %both = arith.addf %sum, %other fastmath<contract> : f32
        %takes = arith.cmpi uge, %lane, %distance : index
        %next = arith.select %takes, %both, %sum : f32
        scf.yield %next : f32
      }
      %is_last = arith.cmpi eq, %lane, %c31 : index
      scf.if %is_last {
        memref.store %in_warp, %totals[%warp] : !totals
      }
      gpu.barrier
      %before, %after = scf.for %k = %c0 to %c8 step %c1
          iter_args(%earlier = %carry, %sum = %carry) -> (f32, f32) {
        %total = memref.load %totals[%k] : !totals
        %more = arith.addf %sum, %total fastmath<contract> : f32
        %is_earlier = arith.cmpi ult, %k, %warp : index
        %next = arith.select %is_earlier, %more, %earlier : f32
        scf.yield %next, %more : f32, f32
      }
      scf.if %inside {
        %result = arith.addf %before, %in_warp fastmath<contract> : f32
        memref.store %result, %out[%bx, %i] : !matrix
      }
      gpu.barrier
      scf.yield %after : f32
    }
    gpu.terminator
  }
  return
}
