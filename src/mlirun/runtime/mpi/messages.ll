; Moving a message between its buffer and the bytes that MPI sees, which are on the host.
;
; Only the message's own range crosses to or from a device, and a mirror keeps its state. So sending
; one row of a large array costs one row. A pending message has its own copy, or else bringing a
; mirror to the host could overwrite what has arrived, or be overwritten by it.

declare ptr @mlirunState()
declare ptr @mlirunRegionFrom(ptr, i64)
declare void @mlirunToHost(ptr)
declare void @mlirunWait()
declare ptr @mlirunAllocate(i64)
declare void @mgpuMemcpy(ptr, ptr, i64, ptr)
declare void @memrefCopy(i64, ptr, ptr)
declare void @free(ptr)

define internal ptr @word(ptr %descriptor, i64 %place) alwaysinline {
  %at = getelementptr i64, ptr %descriptor, i64 %place
  ret ptr %at
}

; A record with copies of its descriptors behind it. Datatype 0 counts bytes.
define ptr @mlirunMpiMessage(i64 %rank, ptr %given, i64 %element, i64 %type) {
entry:
  %extents = shl i64 %rank, 4
  %length = add i64 %extents, 24
  %head = call ptr @Message.at(ptr null, i64 1)
  %end = getelementptr [2 x i8], ptr %head, i64 %length
  %room = ptrtoint ptr %end to i64
  %message = call ptr @mlirunAllocate(i64 %room)
  call void @llvm.memset(ptr %message, i8 0, i64 %room, i1 false)
  %descriptor = call ptr @Message.at(ptr %message, i64 1)
  %packed = getelementptr i8, ptr %descriptor, i64 %length
  call void @llvm.memcpy(ptr %descriptor, ptr %given, i64 %length, i1 false)
  call void @Message.set_rank(ptr %message, i64 %rank)
  call void @Message.set_descriptor(ptr %message, ptr %descriptor)
  call void @Message.set_packed_rank(ptr %message, i64 %rank)
  call void @Message.set_packed_descriptor(ptr %message, ptr %packed)
  call void @Message.set_element_size(ptr %message, i64 %element)
  %elements = call i64 @measure(ptr %message)
  %bytes = call i64 @llvm.umul.fix.sat(i64 %elements, i64 %element, i32 0)
  %is.untyped = icmp eq i64 %type, 0
  %count = select i1 %is.untyped, i64 %bytes, i64 %elements
  %datatype = call i64 @constant(ptr @datatypes, i64 %type)
  call void @Message.set_bytes(ptr %message, i64 %bytes)
  call void @Message.set_count(ptr %message, i64 %count)
  call void @Message.set_datatype(ptr %message, i64 %datatype)
  %fits = icmp ule i64 %count, 2147483647
  br i1 %fits, label %done, label %refuse
refuse:
  call void @free(ptr %message)
  call void @mlirunApply(ptr @fail, i64 $TOO_LONG, i64 %count, i64 0)
  unreachable
done:
  ret ptr %message
}

; Finds the buffer's range, and the sizes and strides of the packed memref. Gives their product.
define internal i64 @measure(ptr %message) {
entry:
  %rank = call i64 @Message.rank(ptr %message)
  %descriptor = call ptr @Message.descriptor(ptr %message)
  %packed = call ptr @Message.packed_descriptor(ptr %message)
  %head = load {i64, i64, i64}, ptr %descriptor
  %aligned = extractvalue {i64, i64, i64} %head, 1
  %offset = extractvalue {i64, i64, i64} %head, 2
  br label %loop
loop:
  %left = phi i64 [%rank, %entry], [%left.next, %dimension]
  %count = phi i64 [1, %entry], [%count.next, %dimension]
  %low = phi i64 [%offset, %entry], [%low.next, %dimension]
  %high = phi i64 [%offset, %entry], [%high.next, %dimension]
  %is.dense = phi i1 [true, %entry], [%stays.dense, %dimension]
  %is.last = icmp eq i64 %left, 0
  br i1 %is.last, label %finish, label %dimension
dimension:
  %left.next = sub i64 %left, 1
  %size.place = add i64 %left.next, 3
  %stride.place = add i64 %size.place, %rank
  %size.at = call ptr @word(ptr %descriptor, i64 %size.place)
  %stride.at = call ptr @word(ptr %descriptor, i64 %stride.place)
  %packed.size.at = call ptr @word(ptr %packed, i64 %size.place)
  %packed.stride.at = call ptr @word(ptr %packed, i64 %stride.place)
  %size = load i64, ptr %size.at
  %stride = load i64, ptr %stride.at
  store i64 %size, ptr %packed.size.at
  store i64 %count, ptr %packed.stride.at
  %steps = sub i64 %size, 1
  %reach = mul i64 %steps, %stride
  %down = call i64 @llvm.smin(i64 %reach, i64 0)
  %up = call i64 @llvm.smax(i64 %reach, i64 0)
  %low.next = add i64 %low, %down
  %high.next = add i64 %high, %up
  %dense.reach = mul i64 %steps, %count
  %follows = icmp eq i64 %reach, %dense.reach
  %stays.dense = and i1 %is.dense, %follows
  %count.next = call i64 @llvm.umul.fix.sat(i64 %count, i64 %size, i32 0)
  br label %loop
finish:
  %element = call i64 @Message.element_size(ptr %message)
  %low.bytes = mul i64 %low, %element
  %past = add i64 %high, 1
  %past.bytes = mul i64 %past, %element
  %start = add i64 %aligned, %low.bytes
  %end = add i64 %aligned, %past.bytes
  %flag = zext i1 %is.dense to i64
  call void @Message.set_start(ptr %message, i64 %start)
  call void @Message.set_end(ptr %message, i64 %end)
  call void @Message.set_is_dense(ptr %message, i64 %flag)
  ret i64 %count
}

define internal ptr @on_host(ptr %message) alwaysinline {
  %start = call i64 @Message.start(ptr %message)
  %address = inttoptr i64 %start to ptr
  ret ptr %address
}

define internal i64 @span(ptr %message) alwaysinline {
  %start = call i64 @Message.start(ptr %message)
  %end = call i64 @Message.end(ptr %message)
  %span = sub i64 %end, %start
  ret i64 %span
}

; Where the buffer's range is on the device, if that copy must be read or, with `writes`, be kept
; up to date. Else null, and the host may go ahead.
define internal ptr @on_device(ptr %message, i1 %writes) {
entry:
  %state = call ptr @mlirunState()
  %start = call i64 @Message.start(ptr %message)
  %end = call i64 @Message.end(ptr %message)
  %region = call ptr @mlirunRegionFrom(ptr %state, i64 %start)
  %region.start = call i64 @Region.start(ptr %region)
  %region.end = call i64 @Region.end(ptr %region)
  %starts.inside = icmp sle i64 %region.start, %start
  %ends.inside = icmp sle i64 %end, %region.end
  %is.inside = and i1 %starts.inside, %ends.inside
  br i1 %is.inside, label %inside, label %host
inside:
  %mirror = call ptr @Region.mirror(ptr %region)
  %is.direct = icmp eq ptr %mirror, null
  br i1 %is.direct, label %direct, label %mirrored
direct:
  %tracked = call i64 @Region.tracked(ptr %region)
  %is.device.only = icmp eq i64 %tracked, 0
  br i1 %is.device.only, label %device, label %host
device:
  %own = call ptr @on_host(ptr %message)
  ret ptr %own
mirrored:
  %now = call i64 @Region.state(ptr %region)
  %least = select i1 %writes, i64 1, i64 2
  %matters = icmp uge i64 %now, %least
  br i1 %matters, label %copy, label %host
copy:
  %distance = sub i64 %start, %region.start
  %inner = getelementptr i8, ptr %mirror, i64 %distance
  ret ptr %inner
host:
  %flags = zext i1 %writes to i64
  call void @Message.set_flags(ptr %message, i64 %flags)
  call void @mlirunToHost(ptr %message)
  ret ptr null
}

define internal void @transfer(ptr %target, ptr %source, i64 %bytes) {
  call void @mgpuMemcpy(ptr %target, ptr %source, i64 %bytes, ptr null)
  call void @mlirunWait()
  ret void
}

; Copies the elements between `packed` and a `range` of the host that is laid out as the buffer's.
define internal void @arrange(ptr %message, ptr %range, ptr %packed, i1 %unpacks) {
  %descriptor = call ptr @Message.descriptor(ptr %message)
  %aligned.at = call ptr @word(ptr %descriptor, i64 1)
  %aligned = load i64, ptr %aligned.at
  %start = call i64 @Message.start(ptr %message)
  %distance = sub i64 %aligned, %start
  %moved = getelementptr i8, ptr %range, i64 %distance
  store ptr %moved, ptr %aligned.at
  %other = call ptr @Message.packed_descriptor(ptr %message)
  %packed.at = call ptr @word(ptr %other, i64 1)
  store ptr %packed, ptr %packed.at
  ; A view starts as an unranked memref does, and the packed one follows it.
  %following = call ptr @View.at(ptr %message, i64 1)
  %source = select i1 %unpacks, ptr %following, ptr %message
  %target = select i1 %unpacks, ptr %message, ptr %following
  %element = call i64 @Message.element_size(ptr %message)
  call void @memrefCopy(i64 %element, ptr %source, ptr %target)
  store i64 %aligned, ptr %aligned.at
  ret void
}

; Copies the buffer to `packed` or, with `unpacks`, the other way.
define internal void @move(ptr %message, ptr %packed, i1 %unpacks) {
entry:
  %bytes = call i64 @Message.bytes(ptr %message)
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %done, label %look
look:
  %host = call ptr @on_host(ptr %message)
  %device = call ptr @on_device(ptr %message, i1 %unpacks)
  %is.on.host = icmp eq ptr %device, null
  br i1 %is.on.host, label %host.side, label %device.side
device.side:
  %flag = call i64 @Message.is_dense(ptr %message)
  %is.dense = trunc i64 %flag to i1
  br i1 %is.dense, label %dense, label %strided
dense:
  %target = select i1 %unpacks, ptr %device, ptr %packed
  %source = select i1 %unpacks, ptr %packed, ptr %device
  call void @transfer(ptr %target, ptr %source, i64 %bytes)
  br label %moved
strided:
  %span = call i64 @span(ptr %message)
  %range = call ptr @mlirunAllocate(i64 %span)
  call void @transfer(ptr %range, ptr %device, i64 %span)
  call void @arrange(ptr %message, ptr %range, ptr %packed, i1 %unpacks)
  br i1 %unpacks, label %put.back, label %release
put.back:
  call void @transfer(ptr %device, ptr %range, i64 %span)
  br label %release
release:
  call void @free(ptr %range)
  br label %moved
moved:  ; A mirror's original may count as up to date too.
  %is.mirror = icmp ne ptr %device, %host
  %goes.on = and i1 %unpacks, %is.mirror
  br i1 %goes.on, label %host.side, label %done
host.side:
  call void @arrange(ptr %message, ptr %host, ptr %packed, i1 %unpacks)
  br label %done
done:
  ret void
}

; Gives the bytes for MPI. If the call `blocks`, those may be the buffer itself.
define internal ptr @open(ptr %message, i1 %is.received, i1 %blocks) {
entry:
  %flag = zext i1 %is.received to i64
  call void @Message.set_is_received(ptr %message, i64 %flag)
  %bytes = call i64 @Message.bytes(ptr %message)
  %has.bytes = icmp ne i64 %bytes, 0
  %dense.flag = call i64 @Message.is_dense(ptr %message)
  %is.dense = trunc i64 %dense.flag to i1
  %is.plain = and i1 %has.bytes, %is.dense
  %may.lend = and i1 %is.plain, %blocks
  br i1 %may.lend, label %look, label %stage
look:
  %device = call ptr @on_device(ptr %message, i1 %is.received)
  %is.on.host = icmp eq ptr %device, null
  br i1 %is.on.host, label %lend, label %stage
lend:
  %own = call ptr @on_host(ptr %message)
  ret ptr %own
stage:
  %room = call i64 @llvm.umax(i64 %bytes, i64 1)
  %packed = call ptr @mlirunAllocate(i64 %room)
  call void @Message.set_packed(ptr %message, ptr %packed)
  br i1 %is.received, label %done, label %fill
fill:
  call void @move(ptr %message, ptr %packed, i1 false)
  br label %done
done:
  ret ptr %packed
}

; Ends a message. If so many items have `arrived`, they replace the buffer's first.
define internal void @close(ptr %message, i64 %arrived) {
entry:
  %packed = call ptr @Message.packed(ptr %message)
  %is.staged = icmp ne ptr %packed, null
  %has.news = icmp sgt i64 %arrived, 0
  %delivers = and i1 %is.staged, %has.news
  br i1 %delivers, label %look, label %done
look:
  %count = call i64 @Message.count(ptr %message)
  %is.short = icmp slt i64 %arrived, %count
  br i1 %is.short, label %short, label %deliver
short:
  %bytes = call i64 @Message.bytes(ptr %message)
  %item = udiv i64 %bytes, %count
  %new.bytes = mul i64 %arrived, %item
  %old = call ptr @mlirunAllocate(i64 %bytes)
  call void @move(ptr %message, ptr %old, i1 false)
  call void @llvm.memcpy(ptr %old, ptr %packed, i64 %new.bytes, i1 false)
  call void @llvm.memcpy(ptr %packed, ptr %old, i64 %bytes, i1 false)
  call void @free(ptr %old)
  br label %deliver
deliver:
  call void @move(ptr %message, ptr %packed, i1 true)
  br label %done
done:
  call void @free(ptr %packed)
  call void @free(ptr %message)
  ret void
}
