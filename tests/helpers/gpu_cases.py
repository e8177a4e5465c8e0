"""A short case for each op of the gpu dialect, with the number that each thread must get."""

from helpers import support

BLOCKS, THREADS = 2, 32
BUFFER = f"memref<{BLOCKS * THREADS}xindex>"
SHARED = "memref<?xi8, #gpu.address_space<workgroup>>"
TILE = "memref<16x16xf16, #gpu.address_space<workgroup>>"
A, B, C = (f'!gpu.mma_matrix<16x16xf16, "{x}Op">' for x in "ABC")
LEAD = "{leadDimension = 16 : index}"

_WIDENED = "\n%out = arith.index_cast %r : i32 to index"
# A body makes %out from %in, which is the thread's id as an i32. The number that it must give
# follows from the block, the thread, and the lanes of a subgroup.
IN_KERNELS = {
    "thread_id": ("%out = gpu.thread_id x", lambda b, t, n: t),
    "block_id": ("%out = gpu.block_id x", lambda b, t, n: b),
    "block_dim": ("%out = gpu.block_dim x", lambda b, t, n: THREADS),
    "grid_dim": ("%out = gpu.grid_dim x", lambda b, t, n: BLOCKS),
    "global_id": ("%out = gpu.global_id x", lambda b, t, n: b * THREADS + t),
    "cluster_id": ("%out = gpu.cluster_id x", lambda b, t, n: b),
    "cluster_dim": ("%out = gpu.cluster_dim x", lambda b, t, n: BLOCKS),
    "cluster_block_id": ("%out = gpu.cluster_block_id x", lambda b, t, n: 0),
    "cluster_dim_blocks": ("%out = gpu.cluster_dim_blocks x", lambda b, t, n: 1),
    "lane_id": ("%out = gpu.lane_id", lambda b, t, n: t % n),
    "subgroup_id": ("%out = gpu.subgroup_id : index", lambda b, t, n: t // n),
    "num_subgroups": ("%out = gpu.num_subgroups : index", lambda b, t, n: -(-THREADS // n)),
    "subgroup_size": ("%out = gpu.subgroup_size : index", lambda b, t, n: n),
    "dynamic_shared_memory": (
        f"""%bytes = gpu.dynamic_shared_memory : {SHARED}
        %small = arith.trunci %in : i32 to i8
        memref.store %small, %bytes[%tx] : {SHARED}
        gpu.barrier
        %other = arith.xori %tx, %c3 : index
        %found = memref.load %bytes[%other] : {SHARED}
        %out = arith.index_cast %found : i8 to index""",
        lambda b, t, n: t ^ 3,
    ),
    "shuffle": (
        """%one = arith.constant 1 : i32
        %lanes = gpu.subgroup_size : index
        %width = arith.index_cast %lanes : index to i32
        %r, %valid = gpu.shuffle xor %in, %one, %width : i32"""
        + _WIDENED,
        lambda b, t, n: t ^ 1,
    ),
    "rotate": (
        """%moved, %valid = gpu.rotate %in, 1, 4 : i32
        %r = arith.select %valid, %moved, %in : i32"""
        + _WIDENED,
        lambda b, t, n: t - t % n + (t + 1) % 4 if t % n < 4 else t,
    ),
    "subgroup_broadcast": (
        "%r = gpu.subgroup_broadcast %in, first_active_lane : i32" + _WIDENED,
        lambda b, t, n: t - t % n,
    ),
    "subgroup_reduce": (
        "%r = gpu.subgroup_reduce maxsi %in : (i32) -> i32" + _WIDENED,
        lambda b, t, n: min(t - t % n + n, THREADS) - 1,
    ),
    "all_reduce": (
        """%r = gpu.all_reduce %in {
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          gpu.yield %sum : i32
        } : (i32) -> i32"""
        + _WIDENED,
        lambda b, t, n: sum(range(THREADS)),
    ),
    "warp_execute_on_lane_0": (
        """%lane = arith.remui %tx, %c4 : index
        %part = gpu.warp_execute_on_lane_0(%lane)[4] -> vector<1xi32> {
          %squares = arith.constant dense<[0, 1, 4, 9]> : vector<4xi32>
          gpu.yield %squares : vector<4xi32>
        }
        %r = vector.extract %part[0] : i32 from vector<1xi32>"""
        + _WIDENED,
        lambda b, t, n: (t % 4) ** 2,
    ),
    "subgroup_mma": (
        f"""%tile = memref.alloca() : {TILE}
        %two = arith.constant 2.0 : f16
        %twos = gpu.subgroup_mma_constant_matrix %two : {C}
        gpu.subgroup_mma_store_matrix %twos, %tile[%c0, %c0] {LEAD} : {C}, {TILE}
        gpu.barrier
        %a = gpu.subgroup_mma_load_matrix %tile[%c0, %c0] {LEAD} : {TILE} -> {A}
        %b = gpu.subgroup_mma_load_matrix %tile[%c0, %c0] {LEAD} : {TILE} -> {B}
        %c = gpu.subgroup_mma_compute %a, %b, %twos : {A}, {B} -> {C}
        %d = gpu.subgroup_mma_elementwise addf %c, %twos : ({C}, {C}) -> {C}
        %first = gpu.subgroup_mma_extract_thread_local %d[%c0] : {C} -> f16
        %e = gpu.subgroup_mma_insert_thread_local %first, %twos[%c1] : f16, {C} -> {C}
        %second = gpu.subgroup_mma_extract_thread_local %e[%c1] : {C} -> f16
        %r = arith.fptosi %second : f16 to i32"""
        + _WIDENED,
        lambda b, t, n: 16 * 2 * 2 + 2 + 2,
    ),
    "printf": ('gpu.printf "%d ", %in : i32\n%out = arith.constant 7 : index', lambda b, t, n: 7),
}


def kernel_program(name):
    body = f"""%in = arith.index_cast %tx : index to i32
      {IN_KERNELS[name][0]}
      %place = gpu.global_id x
      memref.store %out, %m[%place] : {BUFFER}"""
    launch = support.launch(body, BLOCKS, THREADS, shared="%size")
    return support.function(f"%m: {BUFFER}", "%size = arith.constant 32 : i32", launch)


# `f` gives each of four elements the value 5 plus its index.
ON_THE_HOST = """module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @add_index(%m: memref<4xi32>) kernel {
      %t = gpu.thread_id x
      %i = arith.index_cast %t : index to i32
      %old = memref.atomic_rmw addi %i, %m[%t] : (i32, memref<4xi32>) -> i32
      gpu.return
    }
  }
  func.func @f(%m: memref<4xi32>) {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %zero = arith.constant 0 : i32
    %five = arith.constant 5 : i32
    gpu.set_default_device %zero
    %any = memref.cast %m : memref<4xi32> to memref<*xi32>
    gpu.host_register %any : memref<*xi32>
    %start = gpu.wait async
    %d, %made = gpu.alloc async [%start] () : memref<4xi32>
    %set = gpu.memset async [%made] %d, %five : memref<4xi32>, i32
    %ran = gpu.launch_func async [%set] @kernels::@add_index
      blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1) args(%d : memref<4xi32>)
    %copied = gpu.memcpy async [%ran] %m, %d : memref<4xi32>, memref<4xi32>
    %freed = gpu.dealloc async [%copied] %d : memref<4xi32>
    gpu.wait [%freed]
    gpu.host_unregister %any : memref<*xi32>
    return
  }
}"""
