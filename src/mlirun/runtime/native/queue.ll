; The `mgpu*` calls that a loop of launches makes, written once over a device's `Calls`.

define internal void @check(i32 %status) alwaysinline {
entry:
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %done, label %failed
failed:
  call void @mlirunDeviceFailed(i32 %status)
  br label %done
done:
  ret void
}

; The device's own pointer, for a call that gives it work.
define internal ptr @occupy(ptr %state) alwaysinline {
  call void @stop_if_interrupted(ptr %state)
  call void @flush(ptr %state)
  call void @State.set_is_busy(ptr %state, i64 1)
  %device = call ptr @State.state(ptr %state)
  ret ptr %device
}

define internal ptr @or_main(ptr %state, ptr %stream) alwaysinline {
  %main = call ptr @State.main_stream(ptr %state)
  %is.null = icmp eq ptr %stream, null
  %chosen = select i1 %is.null, ptr %main, ptr %stream
  ret ptr %chosen
}

; Launches.

define internal i1 @is_within(i64 %size, i64 %limit) alwaysinline {
  %has.none = icmp eq i64 %limit, 0
  %is.below = icmp ule i64 %size, %limit
  %is.within = or i1 %has.none, %is.below
  ret i1 %is.within
}

define void @mgpuLaunchKernel(
    ptr %kernel, i64 %gx, i64 %gy, i64 %gz, i64 %bx, i64 %by, i64 %bz, i32 %shared, ptr %stream,
    ptr %parameters, ptr %extra, i64 %count) {
  call void @mlirunLaunchClusters(
      ptr %kernel, i64 1, i64 1, i64 1, i64 %gx, i64 %gy, i64 %gz, i64 %bx, i64 %by, i64 %bz,
      i32 %shared, ptr %stream, ptr %parameters, ptr %extra, i64 %count)
  ret void
}

define void @mgpuLaunchClusterKernel(
    ptr %kernel, i64 %cx, i64 %cy, i64 %cz, i64 %gx, i64 %gy, i64 %gz, i64 %bx, i64 %by, i64 %bz,
    i32 %shared, ptr %stream, ptr %parameters, ptr %extra) {
  call void @mlirunLaunchClusters(
      ptr %kernel, i64 %cx, i64 %cy, i64 %cz, i64 %gx, i64 %gy, i64 %gz, i64 %bx, i64 %by, i64 %bz,
      i32 %shared, ptr %stream, ptr %parameters, ptr %extra, i64 -1)
  ret void
}

; A launch that may be held back has the sizes of its parameters in `extra`.
define void @mlirunLaunchClusters(
    ptr %kernel, i64 %cx, i64 %cy, i64 %cz, i64 %gx, i64 %gy, i64 %gz, i64 %bx, i64 %by, i64 %bz,
    i32 %shared, ptr %stream, ptr %parameters, ptr %extra, i64 %count) alwaysinline {
entry:
  %launch = alloca [11 x i64]
  call void @Launch.set_grid_x(ptr %launch, i64 %gx)
  call void @Launch.set_grid_y(ptr %launch, i64 %gy)
  call void @Launch.set_grid_z(ptr %launch, i64 %gz)
  call void @Launch.set_block_x(ptr %launch, i64 %bx)
  call void @Launch.set_block_y(ptr %launch, i64 %by)
  call void @Launch.set_block_z(ptr %launch, i64 %bz)
  call void @Launch.set_cluster_x(ptr %launch, i64 %cx)
  call void @Launch.set_cluster_y(ptr %launch, i64 %cy)
  call void @Launch.set_cluster_z(ptr %launch, i64 %cz)
  %bytes = sext i32 %shared to i64
  call void @Launch.set_shared(ptr %launch, i64 %bytes)
  call void @Launch.set_count(ptr %launch, i64 %count)
  %gxy = call i64 @llvm.umin(i64 %gx, i64 %gy)
  %least = call i64 @llvm.umin(i64 %gxy, i64 %gz)
  %is.empty = icmp eq i64 %least, 0
  br i1 %is.empty, label %done, label %limits
limits:
  %sizes = load <9 x i64>, ptr %launch, align 8
  %most = load <9 x i64>, ptr %kernel, align 8
  %less.one = sub <9 x i64> %sizes, splat (i64 1)
  %each.fits = icmp ult <9 x i64> %less.one, %most
  %sizes.fit = call i1 @llvm.vector.reduce.and(<9 x i1> %each.fits)
  %bxy = mul i64 %bx, %by
  %threads = mul i64 %bxy, %bz
  %most.threads = call i64 @Kernel.threads(ptr %kernel)
  %threads.fit = icmp ule i64 %threads, %most.threads
  %most.bytes = call i64 @Kernel.shared(ptr %kernel)
  %bytes.fit = icmp ule i64 %bytes, %most.bytes
  %block.fits = and i1 %threads.fit, %bytes.fit
  %fits = and i1 %sizes.fit, %block.fits
  br i1 %fits, label %totals, label %refuse
totals:
  %area = mul i64 %gx, %gy
  %blocks = call i64 @llvm.umul.fix.sat(i64 %area, i64 %gz, i32 0)
  %most.blocks = call i64 @Kernel.blocks(ptr %kernel)
  %blocks.fit = call i1 @is_within(i64 %blocks, i64 %most.blocks)
  %across = mul i64 %gx, %bx
  %down = mul i64 %gy, %by
  %deep = mul i64 %gz, %bz
  %wider = call i64 @llvm.umax(i64 %across, i64 %down)
  %extent = call i64 @llvm.umax(i64 %wider, i64 %deep)
  %most.extent = call i64 @Kernel.extent(ptr %kernel)
  %extent.fits = call i1 @is_within(i64 %extent, i64 %most.extent)
  %totals.fit = and i1 %blocks.fit, %extent.fits
  br i1 %totals.fit, label %clusters, label %refuse
clusters:
  %rest.x = urem i64 %gx, %cx
  %rest.y = urem i64 %gy, %cy
  %rest.z = urem i64 %gz, %cz
  %rest.xy = or i64 %rest.x, %rest.y
  %rest = or i64 %rest.xy, %rest.z
  %divides = icmp eq i64 %rest, 0
  br i1 %divides, label %start, label %refuse
refuse:
  call void @mlirunRefuseLaunch(ptr %kernel, ptr %launch)
  br label %done
start:
  %state = call ptr @state()
  %handle = call ptr @Kernel.handle(ptr %kernel)
  %run = call ptr @State.run(ptr %state)
  %has.run = icmp ne ptr %run, null
  %has.sizes = icmp ne ptr %extra, null
  %is.main = icmp eq ptr %stream, null
  %is.deferred = and i1 %has.sizes, %is.main
  %is.held = and i1 %has.run, %is.deferred
  br i1 %is.held, label %hold, label %now
hold:
  call void @hold(ptr %state, ptr %run, ptr %handle, ptr %launch, ptr %parameters, ptr %extra)
  br label %done
now:
  %device = call ptr @occupy(ptr %state)
  %call = call ptr @State.launch(ptr %state)
  %queue = call ptr @or_main(ptr %state, ptr %stream)
  %status = call i32 %call(ptr %device, ptr %handle, ptr %launch, ptr %queue, ptr %parameters)
  call void @check(i32 %status)
  br label %done
done:
  ret void
}

; Waiting, and the output of kernels.

define internal void @synchronize(ptr %state, ptr %stream) alwaysinline {
  call void @flush(ptr %state)
  %device = call ptr @State.state(ptr %state)
  %call = call ptr @State.synchronize(ptr %state)
  %queue = call ptr @or_main(ptr %state, ptr %stream)
  %awaited = call i32 @mlirunAwaitStream(ptr %queue)
  %prints = call i64 @State.driver_prints(ptr %state)
  %is.silent = icmp eq i64 %prints, 0
  %is.idle = icmp eq i32 %awaited, 1
  %is.over = and i1 %is.idle, %is.silent
  br i1 %is.over, label %done, label %wait
wait:
  %failure = call i32 @llvm.smin(i32 %awaited, i32 0)
  call void @check(i32 %failure)
  %status = call i32 %call(ptr %device, ptr %queue)
  call void @check(i32 %status)
  br label %done
done:
  ret void
}

define internal i64 @output_used(ptr %state) alwaysinline {
entry:
  %output = call ptr @State.output(ptr %state)
  %has.none = icmp eq ptr %output, null
  br i1 %has.none, label %none, label %read
none:
  ret i64 0
read:
  %used = load volatile i32, ptr %output
  %words = zext i32 %used to i64
  ret i64 %words
}

define void @mlirunWait() {
entry:
  %state = call ptr @state()
  %is.busy = call i64 @State.is_busy(ptr %state)
  %is.idle = icmp eq i64 %is.busy, 0
  br i1 %is.idle, label %done, label %wait
wait:
  call void @State.set_is_busy(ptr %state, i64 0)
  call void @State.set_copying_end(ptr %state, i64 0)
  call void @synchronize(ptr %state, ptr null)
  %used = call i64 @output_used(ptr %state)
  %is.silent = icmp eq i64 %used, 0
  br i1 %is.silent, label %done, label %show
show:
  call void @mlirunShowOutput()
  br label %done
done:
  ret void
}

; Waits if kernels have filled more than `words` of the output buffer.
define internal void @show_output_beyond(ptr %state, i64 %words) alwaysinline {
entry:
  %used = call i64 @output_used(ptr %state)
  %is.beyond = icmp ugt i64 %used, %words
  br i1 %is.beyond, label %wait, label %done
wait:
  call void @mlirunWait()
  br label %done
done:
  ret void
}

; The buffer's address on the device, its length, and the next launch's serial number.
define {ptr, i64, i32} @mlirunOutputBuffer(ptr %sites) {
entry:
  %state = call ptr @state()
  %known = call ptr @State.sites(ptr %state)
  %is.ready = icmp eq ptr %known, %sites
  br i1 %is.ready, label %ready, label %open
open:
  call void @mlirunOpenOutput(ptr %sites)
  br label %ready
ready:
  %words = call i64 @State.output_words(ptr %state)
  %mark = lshr i64 %words, 4
  call void @show_output_beyond(ptr %state, i64 %mark)
  %serial = call i64 @State.serial(ptr %state)
  %next = add i64 %serial, 1
  call void @State.set_serial(ptr %state, i64 %next)
  %short = trunc i64 %serial to i32
  %start = call ptr @State.device_output(ptr %state)
  %one = insertvalue {ptr, i64, i32} poison, ptr %start, 0
  %two = insertvalue {ptr, i64, i32} %one, i64 %words, 1
  %all = insertvalue {ptr, i64, i32} %two, i32 %short, 2
  ret {ptr, i64, i32} %all
}

; Streams are dealt from a ring and never destroyed. Sharing one only adds order, so a program
; that leaks streams, or uses one after waiting for it, still runs right.

define ptr @mgpuStreamCreate() {
entry:
  %state = call ptr @state()
  %create = call ptr @State.create_stream(ptr %state)
  %has.one.queue = icmp eq ptr %create, null
  br i1 %has.one.queue, label %only, label %several
only:
  ret ptr %state
several:
  %main = call ptr @State.main_stream(ptr %state)
  %is.free = icmp eq ptr %main, null
  br i1 %is.free, label %deal, label %callers
callers:
  ret ptr %main
deal:
  %turn = call i64 @State.stream_turn(ptr %state)
  %next = add i64 %turn, 1
  call void @State.set_stream_turn(ptr %state, i64 %next)
  %at = call ptr @stream_of_turn(ptr %state, i64 %turn)
  %known = load ptr, ptr %at
  %is.new = icmp eq ptr %known, null
  br i1 %is.new, label %make, label %done
make:
  %device = call ptr @State.state(ptr %state)
  %status = call i32 %create(ptr %device, ptr %at)
  call void @check(i32 %status)
  br label %done
done:
  %stream = load ptr, ptr %at
  ret ptr %stream
}

define internal ptr @stream_of_turn(ptr %state, i64 %turn) alwaysinline {
  %streams = call ptr @State.streams(ptr %state)
  %place = and i64 %turn, 31
  %at = getelementptr ptr, ptr %streams, i64 %place
  ret ptr %at
}

define void @mgpuStreamDestroy(ptr %stream) {
  %state = call ptr @state()
  %turn = call i64 @State.stream_turn(ptr %state)
  %last = sub i64 %turn, 1
  %at = call ptr @stream_of_turn(ptr %state, i64 %last)
  %newest = load ptr, ptr %at
  %is.newest = icmp eq ptr %newest, %stream
  %now = select i1 %is.newest, i64 %last, i64 %turn
  call void @State.set_stream_turn(ptr %state, i64 %now)
  ret void
}

define void @mgpuStreamSynchronize(ptr %stream) {
  %state = call ptr @state()
  ; A driver prints a kernel's own output during the wait, perhaps past the C library's buffer.
  %stdout = call ptr @State.stdout(ptr %state)
  %flushed = call i32 @fflush(ptr %stdout)
  call void @check_written(i32 %flushed)
  call void @synchronize(ptr %state, ptr %stream)
  call void @show_output_beyond(ptr %state, i64 0)
  ret void
}

; Events. On a device with one queue they have nothing to do.

define internal void @event_call(ptr %state, ptr %call, ptr %first, ptr %second) alwaysinline {
entry:
  %is.absent = icmp eq ptr %call, null
  br i1 %is.absent, label %done, label %present
present:
  call void @flush(ptr %state)
  %device = call ptr @State.state(ptr %state)
  %status = call i32 %call(ptr %device, ptr %first, ptr %second)
  call void @check(i32 %status)
  br label %done
done:
  ret void
}

define ptr @mgpuEventCreate() {
  %at = alloca ptr
  %state = call ptr @state()
  store ptr %state, ptr %at
  %call = call ptr @State.create_event(ptr %state)
  call void @event_call(ptr %state, ptr %call, ptr %at, ptr null)
  %event = load ptr, ptr %at
  ret ptr %event
}

define void @mgpuEventRecord(ptr %event, ptr %stream) {
  %state = call ptr @state()
  %call = call ptr @State.record_event(ptr %state)
  call void @event_call(ptr %state, ptr %call, ptr %event, ptr %stream)
  ret void
}

define void @mgpuStreamWaitEvent(ptr %stream, ptr %event) {
  %state = call ptr @state()
  %call = call ptr @State.wait_event(ptr %state)
  call void @event_call(ptr %state, ptr %call, ptr %stream, ptr %event)
  ret void
}

define void @mgpuEventDestroy(ptr %event) {
  %state = call ptr @state()
  %call = call ptr @State.destroy_event(ptr %state)
  call void @event_call(ptr %state, ptr %call, ptr %event, ptr null)
  ret void
}

define void @mgpuEventSynchronize(ptr %event) {
entry:
  %state = call ptr @state()
  %call = call ptr @State.synchronize_event(ptr %state)
  %has.one.queue = icmp eq ptr %call, null
  br i1 %has.one.queue, label %everything, label %own
everything:
  call void @mlirunWait()
  ret void
own:
  call void @event_call(ptr %state, ptr %call, ptr %event, ptr null)
  ret void
}

; Records an event behind all the work of this call. It makes one if given null.
define internal ptr @record_on_main(ptr %state, ptr %known) {
entry:
  %is.new = icmp eq ptr %known, null
  br i1 %is.new, label %make, label %record
make:
  %made = call ptr @mgpuEventCreate()
  br label %record
record:
  %event = phi ptr [%known, %entry], [%made, %make]
  %stream = call ptr @State.main_stream(ptr %state)
  call void @mgpuEventRecord(ptr %event, ptr %stream)
  ret ptr %event
}

; Only a call that may leave its work queued needs these two. Any other waits at its end anyway.
; A failure in a caller's graph comes to light in a later call.
define internal i1 @awaits_reports(ptr %state) {
  %create = call ptr @State.create_event(ptr %state)
  %has.events = icmp ne ptr %create, null
  %is.captured = call i1 @is_captured(ptr %state)
  %awaits = select i1 %is.captured, i1 false, i1 %has.events
  ret i1 %awaits
}

define void @mlirunMarkReports() {
entry:
  %state = call ptr @state()
  %awaits = call i1 @awaits_reports(ptr %state)
  br i1 %awaits, label %mark, label %done
mark:
  %known = call ptr @State.reports(ptr %state)
  %event = call ptr @record_on_main(ptr %state, ptr %known)
  call void @State.set_reports(ptr %state, ptr %event)
  br label %done
done:
  ret void
}

define void @mlirunAwaitReports() {
entry:
  %state = call ptr @state()
  %awaits = call i1 @awaits_reports(ptr %state)
  br i1 %awaits, label %wait, label %done
wait:
  %event = call ptr @State.reports(ptr %state)
  call void @mgpuEventSynchronize(ptr %event)
  call void @show_output_beyond(ptr %state, i64 0)
  br label %done
done:
  ret void
}

define void @mlirunNoteWork(i64 %bytes, i64 %operations) {
  %state = call ptr @state()
  call void @State.set_work_bytes(ptr %state, i64 %bytes)
  call void @State.set_work_operations(ptr %state, i64 %operations)
  ret void
}

; Memory. An empty buffer is null.

define ptr @mgpuMemAlloc(i64 %bytes, ptr %stream, i8 %is.shared) {
entry:
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %empty, label %ask
empty:
  ret ptr null
ask:
  %start = call ptr @mlirunDeviceAllocate(i64 %bytes, ptr %stream, i8 %is.shared)
  ret ptr %start
}

define void @mgpuMemFree(ptr %start, ptr %stream) {
entry:
  %is.empty = icmp eq ptr %start, null
  br i1 %is.empty, label %done, label %ask
ask:
  call void @mlirunDeviceFree(ptr %start)
  br label %done
done:
  ret void
}

; Copies and fills.

define void @mgpuMemcpy(ptr %target, ptr %source, i64 %bytes, ptr %stream) {
entry:
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %done, label %copy
copy:
  %state = call ptr @state()
  %device = call ptr @occupy(ptr %state)
  %call = call ptr @State.copy(ptr %state)
  %queue = call ptr @or_main(ptr %state, ptr %stream)
  %status = call i32 %call(ptr %device, ptr %target, ptr %source, i64 %bytes, ptr %queue)
  call void @check(i32 %status)
  br label %done
done:
  ret void
}

define void @mlirunCopy(ptr %parts) {
  %all = load {ptr, ptr, i64}, ptr %parts
  %target = extractvalue {ptr, ptr, i64} %all, 0
  %source = extractvalue {ptr, ptr, i64} %all, 1
  %bytes = extractvalue {ptr, ptr, i64} %all, 2
  call void @mgpuMemcpy(ptr %target, ptr %source, i64 %bytes, ptr null)
  ret void
}

define void @mlirunCopyMemref(ptr %parts) {
  %element = load i64, ptr %parts
  %source = getelementptr i64, ptr %parts, i64 1
  %target = getelementptr i64, ptr %parts, i64 3
  call void @memrefCopy(i64 %element, ptr %source, ptr %target)
  ret void
}

define void @mgpuMemset32(ptr %target, i32 %bits, i64 %count, ptr %stream) {
  call void @fill(ptr %target, i32 %bits, i64 4, i64 %count, ptr %stream)
  ret void
}

define void @mgpuMemset16(ptr %target, i16 %bits, i64 %count, ptr %stream) {
  %wide = zext i16 %bits to i32
  call void @fill(ptr %target, i32 %wide, i64 2, i64 %count, ptr %stream)
  ret void
}

define internal void @fill(ptr %target, i32 %bits, i64 %width, i64 %count, ptr %stream) {
entry:
  %is.empty = icmp eq i64 %count, 0
  br i1 %is.empty, label %done, label %fill
fill:
  %state = call ptr @state()
  %device = call ptr @occupy(ptr %state)
  %call = call ptr @State.fill(ptr %state)
  %queue = call ptr @or_main(ptr %state, ptr %stream)
  %status = call i32 %call(ptr %device, ptr %target, i32 %bits, i64 %width, i64 %count, ptr %queue)
  call void @check(i32 %status)
  br label %done
done:
  ret void
}
