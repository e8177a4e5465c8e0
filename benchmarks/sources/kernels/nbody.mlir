// The pull of all bodies (x, y, z, mass) on each, 256 at a time through workgroup memory.
!bodies = memref<?x4xf32>
!pulls = memref<?x3xf32>
!tile = memref<256x4xf32, #gpu.address_space<workgroup>>

func.func private @part_or_zero(%bodies: !bodies, %i: index, %part: index) -> f32 {
  %c0 = arith.constant 0 : index
  %n = memref.dim %bodies, %c0 : !bodies
  %inside = arith.cmpi ult, %i, %n : index
  %value = scf.if %inside -> f32 {
    %loaded = memref.load %bodies[%i, %part] : !bodies
    scf.yield %loaded : f32
  } else {
    %zero = arith.constant 0.0 : f32
    scf.yield %zero : f32
  }
  return %value : f32
}

func.func @nbody(%bodies: !bodies, %pulls: !pulls) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  %softening = arith.constant 0.01 : f32
  %n = memref.dim %bodies, %c0 : !bodies
  %blocks = arith.ceildivui %n, %c256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1)
             workgroup(%tile: !tile) {
    %i = gpu.global_id x
    %x = func.call @part_or_zero(%bodies, %i, %c0) : (!bodies, index, index) -> f32
    %y = func.call @part_or_zero(%bodies, %i, %c1) : (!bodies, index, index) -> f32
    %z = func.call @part_or_zero(%bodies, %i, %c2) : (!bodies, index, index) -> f32
    %pull:3 = scf.for %start = %c0 to %n step %c256
        iter_args(%x0 = %zero, %y0 = %zero, %z0 = %zero) -> (f32, f32, f32) {
      %j = arith.addi %start, %tx : index
      scf.for %part = %c0 to %c4 step %c1 {
        %value = func.call @part_or_zero(%bodies, %j, %part) : (!bodies, index, index) -> f32
        memref.store %value, %tile[%tx, %part] : !tile
      }
      gpu.barrier
      %after:3 = scf.for %k = %c0 to %c256 step %c1
          iter_args(%ax = %x0, %ay = %y0, %az = %z0) -> (f32, f32, f32) {
        %other_x = memref.load %tile[%k, %c0] : !tile
        %other_y = memref.load %tile[%k, %c1] : !tile
        %other_z = memref.load %tile[%k, %c2] : !tile
        %mass = memref.load %tile[%k, %c3] : !tile
        %dx = arith.subf %other_x, %x fastmath<contract> : f32
        %dy = arith.subf %other_y, %y fastmath<contract> : f32
        %dz = arith.subf %other_z, %z fastmath<contract> : f32
        %dx2 = arith.mulf %dx, %dx fastmath<contract> : f32
        %dy2 = arith.mulf %dy, %dy fastmath<contract> : f32
        %dz2 = arith.mulf %dz, %dz fastmath<contract> : f32
        %with_x = arith.addf %softening, %dx2 fastmath<contract> : f32
        %with_y = arith.addf %with_x, %dy2 fastmath<contract> : f32
        %square = arith.addf %with_y, %dz2 fastmath<contract> : f32
        %inverse = math.rsqrt %square fastmath<contract> : f32
        %once = arith.mulf %mass, %inverse fastmath<contract> : f32
        %twice = arith.mulf %once, %inverse fastmath<contract> : f32
        %strength = arith.mulf %twice, %inverse fastmath<contract> : f32
        %px = arith.mulf %dx, %strength fastmath<contract> : f32
        %py = arith.mulf %dy, %strength fastmath<contract> : f32
        %pz = arith.mulf %dz, %strength fastmath<contract> : f32
        %x1 = arith.addf %ax, %px fastmath<contract> : f32
        %y1 = arith.addf %ay, %py fastmath<contract> : f32
        %z1 = arith.addf %az, %pz fastmath<contract> : f32
        scf.yield %x1, %y1, %z1 : f32, f32, f32
      }
      gpu.barrier
      scf.yield %after#0, %after#1, %after#2 : f32, f32, f32
    }
    %inside = arith.cmpi ult, %i, %n : index
    scf.if %inside {
      memref.store %pull#0, %pulls[%i, %c0] : !pulls
      memref.store %pull#1, %pulls[%i, %c1] : !pulls
      memref.store %pull#2, %pulls[%i, %c2] : !pulls
    }
    gpu.terminator
  }
  return
}
