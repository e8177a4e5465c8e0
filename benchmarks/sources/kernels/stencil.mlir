// One step of five-point diffusion, one point a thread. The border is left alone.
!matrix = memref<?x?xf32>

func.func @stencil(%in: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %half = arith.constant 0.5 : f32
  %eighth = arith.constant 0.125 : f32
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  %across = arith.ceildivui %columns, %c32 : index
  %down = arith.ceildivui %rows, %c8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %across, %gy = %down, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c8, %sz = %c1) {
    %x = gpu.global_id x
    %y = gpu.global_id y
    %right = arith.addi %x, %c1 : index
    %below = arith.addi %y, %c1 : index
    %has_left = arith.cmpi ugt, %x, %c0 : index
    %has_right = arith.cmpi ult, %right, %columns : index
    %has_above = arith.cmpi ugt, %y, %c0 : index
    %has_below = arith.cmpi ult, %below, %rows : index
    %inside_x = arith.andi %has_left, %has_right : i1
    %inside_y = arith.andi %has_above, %has_below : i1
    %inside = arith.andi %inside_x, %inside_y : i1
    scf.if %inside {
      %left = arith.subi %x, %c1 : index
      %above = arith.subi %y, %c1 : index
      %centre = memref.load %in[%y, %x] : !matrix
      %west = memref.load %in[%y, %left] : !matrix
      %east = memref.load %in[%y, %right] : !matrix
      %north = memref.load %in[%above, %x] : !matrix
      %south = memref.load %in[%below, %x] : !matrix
      %two = arith.addf %west, %east fastmath<contract> : f32
      %three = arith.addf %two, %north fastmath<contract> : f32
      %around = arith.addf %three, %south fastmath<contract> : f32
      %kept = arith.mulf %half, %centre fastmath<contract> : f32
      %gained = arith.mulf %eighth, %around fastmath<contract> : f32
      %new = arith.addf %kept, %gained fastmath<contract> : f32
      memref.store %new, %out[%y, %x] : !matrix
    }
    gpu.terminator
  }
  return
}
