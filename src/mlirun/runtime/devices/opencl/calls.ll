; The OpenCL device's calls. The host's own memory is read and written before a call returns.

declare i32 @clSetKernelArg(ptr, i32, i64, ptr)
declare i32 @clSetKernelArgSVMPointer(ptr, i32, ptr)
declare i32 @clEnqueueNDRangeKernel(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr, ptr)
declare i32 @clEnqueueSVMMemcpy(ptr, i32, ptr, ptr, i64, i32, ptr, ptr)
declare i32 @clEnqueueSVMMemFill(ptr, ptr, ptr, i64, i64, i32, ptr, ptr)
declare i32 @clFlush(ptr)
declare i32 @clFinish(ptr)
declare i32 @clEnqueueMarkerWithWaitList(ptr, i32, ptr, ptr)
declare i32 @clSetEventCallback(ptr, i32, ptr, ptr)
declare i32 @clGetEventInfo(ptr, i32, i64, ptr, ptr)
declare i32 @clReleaseEvent(ptr)
declare i32 @clock_gettime(i32, ptr)
declare i32 @sem_post(ptr)
declare i32 @sem_timedwait(ptr, ptr)
declare ptr @mlirunRegionFrom(ptr, i64)
declare i1 @mlirunGivesUp()

define internal void @on_complete(ptr %event, i32 %status, ptr %semaphore) {
  call i32 @sem_post(ptr %semaphore)
  ret void
}

; Waits for a marker, since `clFinish` could not be interrupted.
define i32 @mlirun_opencl_synchronize(ptr %queue, ptr %stream) {
entry:
  %marker.at = alloca ptr
  %progress.at = alloca i32
  %deadline = alloca [2 x i64]
  %queued = call i64 @Queue.queued(ptr %queue)
  %handle = call ptr @Queue.handle(ptr %queue)
  %semaphore = call ptr @Queue.semaphore(ptr %queue)
  %is.idle = icmp eq i64 %queued, 0
  br i1 %is.idle, label %finish, label %mark
mark:
  %marked = call i32 @clEnqueueMarkerWithWaitList(ptr %handle, i32 0, ptr null, ptr %marker.at)
  %has.marker = icmp eq i32 %marked, 0
  br i1 %has.marker, label %listen, label %finish
listen:
  %marker = load ptr, ptr %marker.at
  call i32 @clSetEventCallback(ptr %marker, i32 0, ptr @on_complete, ptr %semaphore)  ; CL_COMPLETE
  call i32 @clFlush(ptr %handle)
  br label %wait
wait:
  call i32 @clock_gettime(i32 0, ptr %deadline)
  %now = load <2 x i64>, ptr %deadline, align 8
  %later = add <2 x i64> %now, <i64 0, i64 50000000>
  %soon = call <2 x i64> @llvm.smin(<2 x i64> %later, <2 x i64> <i64 9223372036854775807, i64 999999999>)
  store <2 x i64> %soon, ptr %deadline, align 8
  call i32 @sem_timedwait(ptr %semaphore, ptr %deadline)
  store i32 0, ptr %progress.at
  call i32 @clGetEventInfo(ptr %marker, i32 $EVENT_STATUS, i64 4, ptr %progress.at, ptr null)
  %progress = load i32, ptr %progress.at
  %is.pending = icmp sgt i32 %progress, 0
  br i1 %is.pending, label %ask, label %reached
ask:
  %gives.up = call i1 @mlirunGivesUp()
  br i1 %gives.up, label %interrupted, label %wait
interrupted:
  call i32 @clReleaseEvent(ptr %marker)
  ret i32 $RAISED
reached:
  call i32 @clReleaseEvent(ptr %marker)
  br label %finish
finish:
  call void @Queue.set_queued(ptr %queue, i64 0)
  %status = call i32 @clFinish(ptr %handle)
  ret i32 %status
}

; Follows each command. A driver would queue without bound, so now and then the host waits.
define internal i32 @start(ptr %queue, i32 %enqueued) {
entry:
  %is.well = icmp eq i32 %enqueued, 0
  br i1 %is.well, label %count, label %failed
count:
  %queued = call i64 @Queue.queued(ptr %queue)
  %more = add i64 %queued, 1
  call void @Queue.set_queued(ptr %queue, i64 %more)
  %is.full = icmp uge i64 %more, $MOST_QUEUED
  br i1 %is.full, label %wait, label %flush
wait:
  %waited = call i32 @mlirun_opencl_synchronize(ptr %queue, ptr null)
  ret i32 %waited
flush:
  %handle = call ptr @Queue.handle(ptr %queue)
  %flushed = call i32 @clFlush(ptr %handle)
  ret i32 %flushed
failed:
  ret i32 %enqueued
}

define internal i32 @set_argument(ptr %kernel, ptr %handle, i64 %position, ptr %parameters, i64 %shared) {
entry:
  %index = trunc i64 %position to i32
  %widths = call ptr @Entry.widths(ptr %kernel)
  %width.at = getelementptr i64, ptr %widths, i64 %position
  %width = load i64, ptr %width.at
  %parameter.at = getelementptr ptr, ptr %parameters, i64 %position
  switch i64 %width, label %scalar [i64 $GLOBAL, label %global
                                    i64 $LOCAL, label %local]
scalar:
  %value = load ptr, ptr %parameter.at
  %for.scalar = call i32 @clSetKernelArg(ptr %handle, i32 %index, i64 %width, ptr %value)
  ret i32 %for.scalar
global:
  %pointer.at = load ptr, ptr %parameter.at
  %pointer = load ptr, ptr %pointer.at, align 1
  %for.global = call i32 @clSetKernelArgSVMPointer(ptr %handle, i32 %index, ptr %pointer)
  ret i32 %for.global
local:
  %bytes = call i64 @llvm.umax(i64 %shared, i64 1)
  %for.local = call i32 @clSetKernelArg(ptr %handle, i32 %index, i64 %bytes, ptr null)
  ret i32 %for.local
}

define internal void @store_swapped(ptr %target, <3 x i64> %sizes, i64 %axis) {
  %x = extractelement <3 x i64> %sizes, i64 0
  %other = extractelement <3 x i64> %sizes, i64 %axis
  %half = insertelement <3 x i64> %sizes, i64 %x, i64 %axis
  %swapped = insertelement <3 x i64> %half, i64 %other, i64 0
  store <3 x i64> %swapped, ptr %target
  ret void
}

define i32 @mlirun_opencl_launch(ptr %queue, ptr %kernel, ptr %launch, ptr %stream, ptr %parameters) {
entry:
  %threads.at = alloca <3 x i64>
  %local.at = alloca <3 x i64>
  %given = call i64 @Launch.count(ptr %launch)
  %shared = call i64 @Launch.shared(ptr %launch)
  %count = call i64 @Entry.count(ptr %kernel)
  %needed = call i64 @Entry.needed(ptr %kernel)
  %are.all = icmp eq i64 %given, %count
  %are.needed = icmp eq i64 %given, %needed
  %are.uncounted = icmp eq i64 %given, -1
  %are.right = or i1 %are.all, %are.needed
  %will.do = or i1 %are.right, %are.uncounted
  %block.at = getelementptr i64, ptr %launch, i64 3
  %block = load <3 x i64>, ptr %block.at, align 8
  %usual = call ptr @Entry.handle(ptr %kernel)
  br i1 %will.do, label %size, label %refuse
size:
  %avoids = call i64 @Entry.avoids_narrow(ptr %kernel)
  %width = call i64 @Launch.block_x(ptr %launch)
  %is.narrow = icmp eq i64 %width, %avoids
  br i1 %is.narrow, label %narrow, label %loop
narrow:
  %height = call i64 @Launch.block_y(ptr %launch)
  %depth = call i64 @Launch.block_z(ptr %launch)
  %is.high = icmp ne i64 %height, 1
  %is.deep = icmp ne i64 %depth, 1
  %last = select i1 %is.deep, i64 2, i64 0
  %form = select i1 %is.high, i64 1, i64 %last
  %forms = getelementptr ptr, ptr %kernel, i64 1
  %other.at = getelementptr ptr, ptr %forms, i64 %form
  %other = load ptr, ptr %other.at
  %is.new = icmp eq ptr %other, null
  br i1 %is.new, label %prepare, label %loop
prepare:
  %prepare.narrow = call ptr @Queue.prepare_narrow(ptr %queue)
  %prepared = call i32 %prepare.narrow(ptr %queue, ptr %kernel, i64 %form)
  %is.prepared = icmp eq i32 %prepared, 0
  br i1 %is.prepared, label %narrow, label %failed
refuse:
  %refuse.count = call ptr @Queue.refuse(ptr %queue)
  %refused = call i32 %refuse.count(ptr %queue, ptr %kernel, i64 %given)
  ret i32 %refused
loop:
  %i = phi i64 [0, %size], [0, %narrow], [%i.next, %set]
  %code = phi ptr [%usual, %size], [%other, %narrow], [%code, %set]
  %first.axis = phi i64 [0, %size], [%form, %narrow], [%first.axis, %set]
  %is.end = icmp eq i64 %i, %count
  br i1 %is.end, label %enqueue, label %set
set:
  %outcome = call i32 @set_argument(ptr %kernel, ptr %code, i64 %i, ptr %parameters, i64 %shared)
  %i.next = add i64 %i, 1
  %is.set = icmp eq i32 %outcome, 0
  br i1 %is.set, label %loop, label %failed
failed:
  %failure = phi i32 [%prepared, %prepare], [%outcome, %set]
  ret i32 %failure
enqueue:
  %grid = load <3 x i64>, ptr %launch, align 8
  %threads = mul <3 x i64> %grid, %block
  call void @store_swapped(ptr %threads.at, <3 x i64> %threads, i64 %first.axis)
  call void @store_swapped(ptr %local.at, <3 x i64> %block, i64 %first.axis)
  %handle = call ptr @Queue.handle(ptr %queue)
  %enqueued = call i32 @clEnqueueNDRangeKernel(
      ptr %handle, ptr %code, i32 3, ptr null, ptr %threads.at, ptr %local.at, i32 0, ptr null,
      ptr null)
  %status = call i32 @start(ptr %queue, i32 %enqueued)
  ret i32 %status
}

; Whether the bytes are the host's own, and whether they reach beyond an allocation.
define internal {i1, i1} @locate(ptr %queue, ptr %pointer, i64 %bytes) {
  %address = ptrtoint ptr %pointer to i64
  %table = call ptr @Queue.table(ptr %queue)
  %region = call ptr @mlirunRegionFrom(ptr %table, i64 %address)
  %start = call i64 @Region.start(ptr %region)
  %end = call i64 @Region.end(ptr %region)
  %is.host = icmp sgt i64 %start, %address
  %room = sub i64 %end, %address
  %exceeds = icmp ugt i64 %bytes, %room
  %is.beyond = select i1 %is.host, i1 false, i1 %exceeds
  %one = insertvalue {i1, i1} poison, i1 %is.host, 0
  %both = insertvalue {i1, i1} %one, i1 %is.beyond, 1
  ret {i1, i1} %both
}

define i32 @mlirun_opencl_copy(ptr %queue, ptr %target, ptr %source, i64 %bytes, ptr %stream) {
entry:
  %is.same = icmp eq ptr %target, %source
  br i1 %is.same, label %done, label %look
look:
  %to = call {i1, i1} @locate(ptr %queue, ptr %target, i64 %bytes)
  %from = call {i1, i1} @locate(ptr %queue, ptr %source, i64 %bytes)
  %to.beyond = extractvalue {i1, i1} %to, 1
  %from.beyond = extractvalue {i1, i1} %from, 1
  %is.beyond = or i1 %to.beyond, %from.beyond
  br i1 %is.beyond, label %done, label %copy
copy:
  %to.host = extractvalue {i1, i1} %to, 0
  %from.host = extractvalue {i1, i1} %from, 0
  %has.host = or i1 %to.host, %from.host
  br i1 %has.host, label %wait, label %enqueue
wait:
  %waited = call i32 @mlirun_opencl_synchronize(ptr %queue, ptr null)
  %is.idle = icmp eq i32 %waited, 0
  br i1 %is.idle, label %enqueue, label %done
enqueue:
  %blocks = zext i1 %has.host to i32
  %handle = call ptr @Queue.handle(ptr %queue)
  %enqueued = call i32 @clEnqueueSVMMemcpy(
      ptr %handle, i32 %blocks, ptr %target, ptr %source, i64 %bytes, i32 0, ptr null, ptr null)
  br i1 %has.host, label %done, label %queued
queued:
  %started = call i32 @start(ptr %queue, i32 %enqueued)
  br label %done
done:
  %status = phi i32 [0, %entry], [$OUTSIDE_BUFFER, %look], [%waited, %wait], [%enqueued, %enqueue],
                    [%started, %queued]
  ret i32 %status
}

define i32 @mlirun_opencl_fill(ptr %queue, ptr %target, i32 %bits, i64 %width, i64 %count, ptr %stream) {
entry:
  %pattern = alloca i32
  store i32 %bits, ptr %pattern
  %bytes = mul i64 %width, %count
  %place = call {i1, i1} @locate(ptr %queue, ptr %target, i64 %bytes)
  %is.host = extractvalue {i1, i1} %place, 0
  br i1 %is.host, label %wait, label %device
wait:
  %waited = call i32 @mlirun_opencl_synchronize(ptr %queue, ptr null)
  br label %host
host:
  %byte = phi i64 [0, %wait], [%byte.next, %host]
  %element = getelementptr i8, ptr %target, i64 %byte
  call void @llvm.memcpy(ptr %element, ptr %pattern, i64 %width, i1 false)
  %byte.next = add i64 %byte, %width
  %has.more = icmp slt i64 %byte.next, %bytes
  br i1 %has.more, label %host, label %done
device:
  %is.beyond = extractvalue {i1, i1} %place, 1
  br i1 %is.beyond, label %done, label %fill
fill:
  %handle = call ptr @Queue.handle(ptr %queue)
  %enqueued = call i32 @clEnqueueSVMMemFill(
      ptr %handle, ptr %target, ptr %pattern, i64 %width, i64 %bytes, i32 0, ptr null, ptr null)
  %started = call i32 @start(ptr %queue, i32 %enqueued)
  br label %done
done:
  %status = phi i32 [%waited, %host], [$OUTSIDE_BUFFER, %device], [%started, %fill]
  ret i32 %status
}
