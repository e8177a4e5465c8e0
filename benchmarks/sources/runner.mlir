// Gives the seconds of one blocking launch in a loop, once lowered for upstream's runtime.
func.func private @rtclock() -> f64

func.func @count(%counter: memref<1xindex>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %old = memref.load %counter[%tx] : memref<1xindex>
    %new = arith.addi %old, %sx : index
    memref.store %new, %counter[%tx] : memref<1xindex>
    gpu.terminator
  }
  return
}

func.func @main() -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %repeats = arith.constant 10000 : index
  %counter = gpu.alloc host_shared () : memref<1xindex>
  memref.store %c0, %counter[%c0] : memref<1xindex>
  call @count(%counter) : (memref<1xindex>) -> ()
  %start = call @rtclock() : () -> f64
  scf.for %i = %c0 to %repeats step %c1 {
    func.call @count(%counter) : (memref<1xindex>) -> ()
  }
  %end = call @rtclock() : () -> f64
  // Dividing by the kernel's own count makes a lost launch no gain.
  %counted = memref.load %counter[%c0] : memref<1xindex>
  %timed = arith.subi %counted, %c1 : index
  %word = arith.index_cast %timed : index to i32
  %launches = arith.sitofp %word : i32 to f64
  %all = arith.subf %end, %start : f64
  %each = arith.divf %all, %launches : f64
  %seconds = arith.truncf %each : f64 to f32
  return %seconds : f32
}
