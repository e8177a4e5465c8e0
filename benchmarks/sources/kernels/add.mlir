// c = a + b, one element a thread.
!row = memref<?xf32>

func.func @add(%a: !row, %b: !row, %c: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  %n = memref.dim %c, %c0 : !row
  %blocks = arith.ceildivui %n, %c256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %i = gpu.global_id x
    %inside = arith.cmpi ult, %i, %n : index
    scf.if %inside {
      %x = memref.load %a[%i] : !row
      %y = memref.load %b[%i] : !row
      %sum = arith.addf %x, %y fastmath<contract> : f32
      memref.store %sum, %c[%i] : !row
    }
    gpu.terminator
  }
  return
}
