// One use of each form of the nvvm ops that become inline PTX. It is compiled, and never run.
!halves = vector<2xf16>
!four = !llvm.struct<(f32, f32, f32, f32)>
!ints = !llvm.struct<(i32, i32, i32, i32)>
gpu.module @kernels {
  llvm.func @barriers(%s: !llvm.ptr<3>, %p: !llvm.ptr, %n: i32, %on: i1) attributes {gpu.kernel} {
    %c = nvvm.mapa %s, %n : !llvm.ptr<3> -> !llvm.ptr<7>
    %far = nvvm.mapa %p, %n : !llvm.ptr -> !llvm.ptr
    nvvm.barrier id = %n number_of_threads = %n
    %count = nvvm.barrier #nvvm.reduction<popc> %n -> i32
    %all = nvvm.barrier #nvvm.reduction<and> %count -> i32
    nvvm.barrier.arrive id = %n number_of_threads = %all
    nvvm.cluster.arrive
    nvvm.cluster.arrive.relaxed {aligned}
    nvvm.cluster.wait {aligned}
    nvvm.griddepcontrol wait
    %leader = nvvm.elect.sync -> i1
    %other = nvvm.elect.sync %n -> i1
    nvvm.mbarrier.init %s, %n : !llvm.ptr<3>, i32
    nvvm.mbarrier.init %far, %n, predicate = %leader : !llvm.ptr, i32, i1
    %state = nvvm.mbarrier.arrive %s : !llvm.ptr<3> -> i64
    nvvm.mbarrier.arrive %c, %n {scope = #nvvm.mem_scope<cluster>} : !llvm.ptr<7>
    nvvm.mbarrier.arrive_drop %s {relaxed = true} : !llvm.ptr<3>
    nvvm.mbarrier.arrive.expect_tx %s, %n, predicate = %other : !llvm.ptr<3>, i32, i1
    nvvm.mbarrier.arrive_drop.expect_tx %c, %n : !llvm.ptr<7>, i32
    %early = nvvm.mbarrier.arrive.nocomplete %s, %n : !llvm.ptr<3>, i32 -> i64
    %gone = nvvm.mbarrier.arrive_drop.nocomplete %p, %n : !llvm.ptr, i32 -> i64
    nvvm.mbarrier.expect_tx %s, %n : !llvm.ptr<3>, i32
    nvvm.mbarrier.complete_tx %c, %n {scope = #nvvm.mem_scope<cluster>} : !llvm.ptr<7>, i32
    %0 = nvvm.mbarrier.test.wait %s, %state : !llvm.ptr<3>, i64 -> i1
    %1 = nvvm.mbarrier.try_wait %s, %n, %n : !llvm.ptr<3>, i32, i32 -> i1
    nvvm.mbarrier.try_wait.parity %s, %n, %n : !llvm.ptr<3>, i32, i32
    nvvm.mbarrier.try_wait.parity %p, %n, %n : !llvm.ptr, i32, i32
    nvvm.mbarrier.inval %s : !llvm.ptr<3>
    nvvm.fence.mbarrier.init
    nvvm.fence.sc.cluster
    nvvm.memory.barrier #nvvm.mem_scope<gpu>
    nvvm.fence.proxy {kind = #nvvm.proxy_kind<alias>}
    nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
    %size = llvm.mlir.constant(128 : i32) : i32
    nvvm.fence.proxy.acquire #nvvm.mem_scope<sys> %p, %size
    nvvm.fence.proxy.release #nvvm.mem_scope<gpu>
    llvm.return
  }
  llvm.func @copies(%s: !llvm.ptr<3>, %c: !llvm.ptr<7>, %g: !llvm.ptr<1>, %map: !llvm.ptr,
                    %n: i32, %h: i16, %hint: i64, %on: i1) attributes {gpu.kernel} {
    nvvm.cp.async.shared.global %s, %g, 4, cache = ca : !llvm.ptr<3>, !llvm.ptr<1>
    nvvm.cp.async.shared.global %s, %g, 16, cache = cg, %n : !llvm.ptr<3>, !llvm.ptr<1>, i32
    nvvm.cp.async.mbarrier.arrive %s {noinc = true} : !llvm.ptr<3>
    nvvm.cp.async.commit.group
    nvvm.cp.async.wait.group 1
    nvvm.cp.async.bulk.shared.cluster.global %c, %g, %s, %n multicast_mask = %h
        l2_cache_hint = %hint : !llvm.ptr<7>, !llvm.ptr<1>
    nvvm.cp.async.bulk.shared.cluster.global %s, %g, %s, %n : !llvm.ptr<3>, !llvm.ptr<1>
    nvvm.cp.async.bulk.shared.cluster.shared.cta %c, %s, %s, %n : !llvm.ptr<7>, !llvm.ptr<3>
    nvvm.cp.async.bulk.global.shared.cta %g, %s, %n : !llvm.ptr<1>, !llvm.ptr<3>
    nvvm.cp.async.bulk.prefetch %g, %n l2_cache_hint = %hint : !llvm.ptr<1>
    nvvm.cp.async.bulk.tensor.shared.cluster.global %c, %map, %s, box[%n, %n]
        multicast_mask = %h predicate = %on : !llvm.ptr<7>, !llvm.ptr
    nvvm.cp.async.bulk.tensor.shared.cluster.global %s, %map, %s, box[%n, %n, %n] im2col[%h]
        {isCTAOnly = true, mode = #nvvm.tma_load_mode<im2col>} : !llvm.ptr<3>, !llvm.ptr
    nvvm.cp.async.bulk.tensor.global.shared.cta %map, %s, box[%n], predicate = %on
        : !llvm.ptr, !llvm.ptr<3>
    nvvm.cp.async.bulk.tensor.reduce %map, %s, box[%n, %n] l2_cache_hint = %hint
        {redKind = #nvvm.tma_redux_kind<add>} : !llvm.ptr, !llvm.ptr<3>
    nvvm.cp.async.bulk.tensor.prefetch %map, box[%n, %n] : !llvm.ptr
    nvvm.cp.async.bulk.commit.group
    nvvm.cp.async.bulk.wait_group 0 {read}
    nvvm.prefetch tensormap, %map, predicate = %on : !llvm.ptr, i1
    nvvm.prefetch level = L2, evict_priority = evict_last, %g : !llvm.ptr<1>
    nvvm.prefetch level = L1 uniform, %map : !llvm.ptr
    llvm.return
  }
  llvm.func @matrices(%s: !llvm.ptr<3>, %out: !llvm.ptr, %h: !halves, %f: f32, %n: i32, %tile: i64)
      attributes {gpu.kernel, nvvm.maxntid = array<i32: 384, 1, 1>, nvvm.minctasm = 1 : i32} {
    nvvm.setmaxregister increase 232
    %one = nvvm.ldmatrix %s {num = 1 : i32, layout = #nvvm.mma_layout<col>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : (!llvm.ptr<3>) -> i32
    nvvm.stmatrix %s, %one, %n {layout = #nvvm.mma_layout<row>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : !llvm.ptr<3>, i32, i32
    %sums = nvvm.mma.sync A[%h, %h] B[%h] C[%f, %f, %f, %f] {layoutA = #nvvm.mma_layout<row>,
        layoutB = #nvvm.mma_layout<col>, shape = #nvvm.shape<m = 16, n = 8, k = 8>}
        : (!halves, !halves, f32) -> !four
    %counts = nvvm.mma.sync A[%n, %n] B[%n] C[%n, %n, %n, %n] {layoutA = #nvvm.mma_layout<row>,
        layoutB = #nvvm.mma_layout<col>, shape = #nvvm.shape<m = 16, n = 8, k = 128>,
        multiplicandAPtxType = #nvvm.mma_type<b1>, multiplicandBPtxType = #nvvm.mma_type<b1>,
        b1Op = #nvvm.mma_b1op<and_popc>} : (i32, i32, i32) -> !ints
    nvvm.wgmma.fence.aligned
    %more = nvvm.wgmma.mma_async %tile, %tile, %sums, <m = 64, n = 8, k = 16>,
        D[<f32>, <zero>], A[<bf16>, <neg>, <col>], B[<bf16>, <one>, <row>] : !four -> !four
    %whole = nvvm.wgmma.mma_async %tile, %tile, %counts, <m = 64, n = 8, k = 32>,
        D[<s32>, <one>, <satfinite>], A[<s8>, <one>, <row>], B[<u8>, <one>, <col>] : !ints -> !ints
    nvvm.wgmma.commit.group.sync.aligned
    nvvm.wgmma.wait.group.sync.aligned 0
    llvm.store volatile %more, %out : !four, !llvm.ptr
    llvm.store volatile %whole, %out : !ints, !llvm.ptr
    llvm.return
  }
}
