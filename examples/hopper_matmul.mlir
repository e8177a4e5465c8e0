// c = a * b in f16 on a Hopper card, summed in f32. Rows must be multiples of 8 elements long.
//
// A block computes 128x256 of c. One thread has the copy engine (TMA) fill a ring of four stages
// in shared memory, while two warpgroups multiply 64 rows each. Each stage has two mbarriers:
// `full` opens when its copies have landed, and `empty` when both warpgroups are done with it.
//
//   python examples/hopper_matmul.py

#shared = #gpu.address_space<workgroup>
!matrix = memref<?x?xf16>
!bytes = memref<?xi8, #shared>
!panel = memref<64x64xf16, #shared>  // Rows of 128 bytes, as wide as the swizzle.
!four_panels = memref<64x256xf16, #shared>
!map = !nvgpu.tensormap.descriptor<tensor = !panel, swizzle = swizzle_128b, l2promo = l2promo_128b,
                                   oob = zero, interleave = none>
!barriers = !nvgpu.mbarrier.group<memorySpace = #shared, num_barriers = 4>
!a_tile = !nvgpu.warpgroup.descriptor<tensor = !panel>
!b_tile = !nvgpu.warpgroup.descriptor<tensor = !four_panels>
!sums = !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>
!padded = memref<64x264xf32, #shared>  // The padding spreads a column over the banks.
!staged = memref<64x256xf32, strided<[264, 1]>, #shared>

// A stage is six panels: two of a, one below the other, then four of b, side by side.
#panel_offset = affine_map<(step, panel) -> (((step mod 4) * 6 + panel) * 8192)>
#stage = affine_map<(step) -> (step mod 4)>
#panels_on = affine_map<(start, panel) -> (start + panel * 64)>

// The phase that a stage's barriers are in at a step: it flips each time round the ring.
func.func private @phase(%step: index) -> i1 {
  %c4 = arith.constant 4 : index
  %round = arith.divui %step, %c4 : index
  %phase = arith.index_castui %round : index to i1
  return %phase : i1
}

func.func private @load(%a: !map, %b: !map, %top: index, %left: index, %steps: index,
                        %full: !barriers, %empty: !barriers) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %true = arith.constant true
  %stage_bytes = arith.constant 49152 : index
  %patience = arith.constant 10000000 : index
  %shared = gpu.dynamic_shared_memory : !bytes
  scf.for %step = %c0 to %steps step %c1 {
    %stage = affine.apply #stage(%step)
    %k = affine.apply #panels_on(%c0, %step)
    %phase = func.call @phase(%step) : (index) -> i1
    %previous = arith.xori %phase, %true : i1
    nvgpu.mbarrier.try_wait.parity %empty[%stage], %previous, %patience : !barriers
    nvgpu.mbarrier.arrive.expect_tx %full[%stage], %stage_bytes : !barriers
    scf.for %i = %c0 to %c2 step %c1 {
      %row = affine.apply #panels_on(%top, %i)
      %offset = affine.apply #panel_offset(%step, %i)
      %panel = memref.view %shared[%offset][] : !bytes to !panel
      nvgpu.tma.async.load %a[%k, %row], %full[%stage] to %panel : !map, !barriers -> !panel
    }
    scf.for %j = %c0 to %c4 step %c1 {
      %column = affine.apply #panels_on(%left, %j)
      %place = arith.addi %j, %c2 : index
      %offset = affine.apply #panel_offset(%step, %place)
      %panel = memref.view %shared[%offset][] : !bytes to !panel
      nvgpu.tma.async.load %b[%column, %k], %full[%stage] to %panel : !map, !barriers -> !panel
    }
  }
  return
}

func.func private @multiply(%a: !map, %b: !map, %group: index, %steps: index,
                            %full: !barriers, %empty: !barriers) -> !sums {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %patience = arith.constant 10000000 : index
  %shared = gpu.dynamic_shared_memory : !bytes
  %zeros = nvgpu.warpgroup.mma.init.accumulator -> !sums
  %total = scf.for %step = %c0 to %steps step %c1 iter_args(%sums = %zeros) -> !sums {
    %stage = affine.apply #stage(%step)
    %phase = func.call @phase(%step) : (index) -> i1
    nvgpu.mbarrier.try_wait.parity %full[%stage], %phase, %patience : !barriers
    %a_offset = affine.apply #panel_offset(%step, %group)
    %b_offset = affine.apply #panel_offset(%step, %c2)
    %a_view = memref.view %shared[%a_offset][] : !bytes to !panel
    %b_view = memref.view %shared[%b_offset][] : !bytes to !four_panels
    %a_tile = nvgpu.warpgroup.generate.descriptor %a_view, %a : !panel, !map -> !a_tile
    %b_tile = nvgpu.warpgroup.generate.descriptor %b_view, %b : !four_panels, !map -> !b_tile
    // This product stays in flight; the one before it has finished, so its stage is free.
    %next = nvgpu.warpgroup.mma %a_tile, %b_tile, %sums {transposeB, waitGroup = 1}
        : !a_tile, !b_tile, !sums -> !sums
    %has_previous = arith.cmpi ne, %step, %c0 : index
    scf.if %has_previous {
      %previous = arith.subi %step, %c1 : index
      %freed = affine.apply #stage(%previous)
      %token = nvgpu.mbarrier.arrive %empty[%freed] : !barriers -> !nvgpu.mbarrier.token
    }
    scf.yield %next : !sums
  }
  nvvm.wgmma.wait.group.sync.aligned 0
  return %total : !sums
}

// The sums pass through the stages' memory, so that each warp writes whole rows of c.
func.func private @store(%sums: !sums, %c: !matrix, %group: index, %top: index, %left: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %meeting = arith.constant 1 : i32
  %both_groups = arith.constant 256 : i32
  %shared = gpu.dynamic_shared_memory : !bytes
  %offset = affine.apply affine_map<(group) -> (group * 64 * 264 * 4)>(%group)
  %padded = memref.view %shared[%offset][] : !bytes to !padded
  %staged = memref.subview %padded[0, 0] [64, 256] [1, 1] : !padded to !staged
  nvvm.barrier id = %meeting number_of_threads = %both_groups
  nvgpu.warpgroup.mma.store %sums, %staged : !sums to !staged
  nvvm.barrier id = %meeting number_of_threads = %both_groups

  %rows = memref.dim %c, %c0 : !matrix
  %columns = memref.dim %c, %c1 : !matrix
  %thread = gpu.thread_id x
  %warp = affine.apply affine_map<(thread) -> (thread floordiv 32 mod 4)>(%thread)
  %j = affine.apply affine_map<(thread) -> (thread mod 32 * 8)>(%thread)
  %first_row = affine.apply #panels_on(%top, %group)
  %column = arith.addi %left, %j : index
  %has_column = arith.cmpi ult, %column, %columns : index
  scf.for %i = %warp to %c64 step %c4 {
    %row = arith.addi %first_row, %i : index
    %has_row = arith.cmpi ult, %row, %rows : index
    %inside = arith.andi %has_row, %has_column : i1
    scf.if %inside {
      %wide = vector.load %padded[%i, %j] {alignment = 16} : !padded, vector<8xf32>
      %narrow = arith.truncf %wide : vector<8xf32> to vector<8xf16>
      vector.store %narrow, %c[%row, %column] {alignment = 16} : !matrix, vector<8xf16>
    }
  }
  return
}

func.func @matmul(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %threads = arith.constant 288 : index  // Two warpgroups, and a warp for the thread that loads.
  %ring_bytes = arith.constant 196608 : i32
  %rows = memref.dim %c, %c0 : !matrix
  %columns = memref.dim %c, %c1 : !matrix
  %depth = memref.dim %a, %c1 : !matrix
  %across = arith.ceildivui %columns, %c256 : index
  %down = arith.ceildivui %rows, %c128 : index
  %steps = arith.ceildivui %depth, %c64 : index

  // The copy engine gives zeros for what lies outside a matrix, so edges need no care.
  %any_a = memref.cast %a : !matrix to memref<*xf16>
  %any_b = memref.cast %b : !matrix to memref<*xf16>
  %a_map = nvgpu.tma.create.descriptor %any_a box[%c64, %c64] : memref<*xf16> -> !map
  %b_map = nvgpu.tma.create.descriptor %any_b box[%c64, %c64] : memref<*xf16> -> !map

  gpu.launch blocks(%x, %y, %z) in (%gx = %across, %gy = %down, %gz = %c1)
             threads(%thread, %ty, %tz) in (%bx = %threads, %by = %c1, %bz = %c1)
             dynamic_shared_memory_size %ring_bytes {
    %full = nvgpu.mbarrier.create -> !barriers
    %empty = nvgpu.mbarrier.create -> !barriers
    %is_loader = arith.cmpi eq, %thread, %c256 : index
    scf.if %is_loader {
      scf.for %stage = %c0 to %c4 step %c1 {
        nvgpu.mbarrier.init %full[%stage], %c1 : !barriers
        nvgpu.mbarrier.init %empty[%stage], %c256 : !barriers
      }
      nvvm.fence.mbarrier.init
    }
    gpu.barrier

    %top = arith.muli %y, %c128 : index
    %left = arith.muli %x, %c256 : index
    %multiplies = arith.cmpi ult, %thread, %c256 : index
    scf.if %multiplies {
      %group = arith.divui %thread, %c128 : index
      %sums = func.call @multiply(%a_map, %b_map, %group, %steps, %full, %empty)
          : (!map, !map, index, index, !barriers, !barriers) -> !sums
      func.call @store(%sums, %c, %group, %top, %left) : (!sums, !matrix, index, index, index) -> ()
    } else {
      scf.if %is_loader {
        func.call @load(%a_map, %b_map, %top, %left, %steps, %full, %empty)
            : (!map, !map, index, index, index, !barriers, !barriers) -> ()
      }
    }
    gpu.terminator
  }
  return
}
