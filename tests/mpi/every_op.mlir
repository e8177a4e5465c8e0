module attributes {dlti.map = #dlti.map<"MPI:Implementation" = "OpenMPI">} {
  func.func @f(%a: memref<100xf32>, %b: memref<4x?xi16, strided<[?, 1], offset: ?>>) {
    %e = mpi.init : !mpi.retval
    %c = mpi.comm_world : !mpi.comm
    %e1, %r = mpi.comm_rank(%c) : !mpi.retval, i32
    %s = mpi.comm_size(%c) : i32
    %n = mpi.comm_split(%c, %r, %s) : !mpi.comm
    mpi.send(%a, %r, %s, %c) : memref<100xf32>, i32, i32
    %e2 = mpi.recv(%b, %r, %s, %n) : memref<4x?xi16, strided<[?, 1], offset: ?>>, i32, i32 -> !mpi.retval
    %q = mpi.isend(%a, %r, %s, %c) : memref<100xf32>, i32, i32 -> !mpi.request
    %e3, %q2 = mpi.irecv(%a, %r, %s, %c) : memref<100xf32>, i32, i32 -> !mpi.retval, !mpi.request
    mpi.wait(%q) : !mpi.request
    %e4 = mpi.wait(%q2) : !mpi.request -> !mpi.retval
    mpi.allreduce(%a, %a, MPI_SUM, %c) : memref<100xf32>, memref<100xf32>
    mpi.barrier(%c)
    %e5 = mpi.barrier(%c) -> !mpi.retval
    %k = mpi.error_class %e5 : !mpi.retval
    %ok = mpi.retval_check %k = <MPI_SUCCESS> : i1
    %e6, %n2 = mpi.comm_split(%c, %r, %s) {note} : !mpi.retval, !mpi.comm
    %e7 = mpi.allreduce(%a, %a, MPI_MAX, %n2) : memref<100xf32>, memref<100xf32> -> !mpi.retval
    mpi.init
    %e8 = mpi.finalize : !mpi.retval
    mpi.finalize
    return
  }
}
