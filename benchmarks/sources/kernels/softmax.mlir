// A block a row, in three passes: the largest element, the sum of the powers, and the quotients.
!matrix = memref<?x?xf32>

func.func @softmax(%in: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %rows, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %own_peak = scf.for %i = %tx to %columns step %c256 iter_args(%most = %lowest) -> f32 {
      %value = memref.load %in[%bx, %i] : !matrix
      %larger = arith.maxnumf %most, %value : f32
      scf.yield %larger : f32
    }
    %peak = gpu.all_reduce maxnumf %own_peak uniform {} : (f32) -> f32
    %own_sum = scf.for %i = %tx to %columns step %c256 iter_args(%sum = %zero) -> f32 {
      %value = memref.load %in[%bx, %i] : !matrix
      %below = arith.subf %value, %peak fastmath<contract> : f32
      %power = math.exp %below fastmath<contract> : f32
      %more = arith.addf %sum, %power fastmath<contract> : f32
      scf.yield %more : f32
    }
    %total = gpu.all_reduce add %own_sum uniform {} : (f32) -> f32
    scf.for %i = %tx to %columns step %c256 {
      %value = memref.load %in[%bx, %i] : !matrix
      %below = arith.subf %value, %peak fastmath<contract> : f32
      %power = math.exp %below fastmath<contract> : f32
      %share = arith.divf %power, %total fastmath<contract> : f32
      memref.store %share, %out[%bx, %i] : !matrix
    }
    gpu.terminator
  }
  return
}
