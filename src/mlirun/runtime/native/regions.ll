; Keeping host memory and its mirrors on the device in step. `regions.py` makes and drops them.
; A region's states: 1 says that the device has its contents, 2 that the host's are out of date.
; A view's flags are those of `targets.llvm.ViewFlag`.

declare ptr @malloc(i64)
declare i32 @memcmp(ptr, ptr, i64)
declare i64 @malloc_usable_size(ptr)

define ptr @mlirunAllocate(i64 %bytes) {
entry:
  %start = call ptr @malloc(i64 %bytes)
  %has.failed = icmp eq ptr %start, null
  br i1 %has.failed, label %report, label %done
report:
  call void @mlirunOutOfMemory(i64 %bytes)
  br label %done
done:
  ret ptr %start
}

; Gives `count`, if the stack has room for that many elements. Some room is taken for granted.
define i64 @mlirunCheckStack(i64 %count, i64 %element) {
entry:
  %top = alloca i8
  %bytes = call i64 @llvm.umul.fix.sat(i64 %count, i64 %element, i32 0)
  %is.small = icmp ult i64 %bytes, 65536
  br i1 %is.small, label %done, label %ask
ask:
  call void @mlirunCheckStackRoom(ptr %top, i64 %bytes)
  br label %done
done:
  ret i64 %count
}

; Sets the view's range of addresses, and says whether it has any. A caller's device array, whose
; `allocated` pointer is 1, has none that concern the host.
define internal i1 @measure(ptr %view) noinline {
entry:
  %rank = call i64 @View.rank(ptr %view)
  %descriptor = call ptr @View.descriptor(ptr %view)
  %aligned.at = getelementptr i64, ptr %descriptor, i64 1
  %offset.at = getelementptr i64, ptr %descriptor, i64 2
  %sizes = getelementptr i64, ptr %descriptor, i64 3
  %strides = getelementptr i64, ptr %sizes, i64 %rank
  %offset = load i64, ptr %offset.at
  %allocated = load i64, ptr %descriptor
  %is.on.device = icmp eq i64 %allocated, 1
  br i1 %is.on.device, label %empty, label %loop
loop:
  %dim = phi i64 [0, %entry], [%dim.next, %extend]
  %low = phi i64 [%offset, %entry], [%low.next, %extend]
  %high = phi i64 [%offset, %entry], [%high.next, %extend]
  %is.last = icmp eq i64 %dim, %rank
  br i1 %is.last, label %finish, label %look
look:
  %size.at = getelementptr i64, ptr %sizes, i64 %dim
  %size = load i64, ptr %size.at
  %is.empty = icmp sle i64 %size, 0
  br i1 %is.empty, label %empty, label %extend
extend:
  %stride.at = getelementptr i64, ptr %strides, i64 %dim
  %stride = load i64, ptr %stride.at
  %steps = sub i64 %size, 1
  %reach = mul i64 %steps, %stride
  %down = call i64 @llvm.smin(i64 %reach, i64 0)
  %up = call i64 @llvm.smax(i64 %reach, i64 0)
  %low.next = add i64 %low, %down
  %high.next = add i64 %high, %up
  %dim.next = add i64 %dim, 1
  br label %loop
empty:
  call void @View.set_start(ptr %view, i64 0)
  call void @View.set_end(ptr %view, i64 0)
  ret i1 false
finish:
  %aligned = load i64, ptr %aligned.at
  %element = call i64 @View.element_size(ptr %view)
  %low.bytes = mul i64 %low, %element
  %start = add i64 %aligned, %low.bytes
  %past = add i64 %high, 1
  %past.bytes = mul i64 %past, %element
  %end = add i64 %aligned, %past.bytes
  call void @View.set_start(ptr %view, i64 %start)
  call void @View.set_end(ptr %view, i64 %end)
  ret i1 true
}

; The first region that ends after `address`. The table ends in one that starts after everything.
define internal ptr @region_from(ptr %state, i64 %address) {
entry:
  %regions = call ptr @State.regions(ptr %state)
  %count = call i64 @State.region_count(ptr %state)
  br label %loop
loop:
  %low = phi i64 [0, %entry], [%low.next, %halve]
  %high = phi i64 [%count, %entry], [%high.next, %halve]
  %is.found = icmp eq i64 %low, %high
  br i1 %is.found, label %done, label %halve
halve:
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %candidate = call ptr @Region.at(ptr %regions, i64 %middle)
  %end = call i64 @Region.end(ptr %candidate)
  %is.before = icmp sle i64 %end, %address
  %above = add i64 %middle, 1
  %low.next = select i1 %is.before, i64 %above, i64 %low
  %high.next = select i1 %is.before, i64 %high, i64 %middle
  br label %loop
done:
  %region = call ptr @Region.at(ptr %regions, i64 %low)
  ret ptr %region
}

; For a device that keeps a table of its own.
define ptr @mlirunRegionFrom(ptr %state, i64 %address) {
  %region = call ptr @region_from(ptr %state, i64 %address)
  ret ptr %region
}

; Waits if a queued copy may still use a part of this range.
define internal void @await_copies(i64 %start, i64 %end) noinline {
entry:
  %state = call ptr @state()
  %copying.start = call i64 @State.copying_start(ptr %state)
  %copying.end = call i64 @State.copying_end(ptr %state)
  %later.start = call i64 @llvm.smax(i64 %start, i64 %copying.start)
  %earlier.end = call i64 @llvm.smin(i64 %end, i64 %copying.end)
  %overlaps = icmp slt i64 %later.start, %earlier.end
  br i1 %overlaps, label %wait, label %done
wait:
  call void @mlirunWait()
  br label %done
done:
  ret void
}

define internal void @expect_copy(i64 %start, i64 %end) {
entry:
  %state = call ptr @state()
  %is.empty = icmp eq i64 %end, 0
  br i1 %is.empty, label %done, label %extend
extend:
  %old.start = call i64 @State.copying_start(ptr %state)
  %old.end = call i64 @State.copying_end(ptr %state)
  %is.first = icmp eq i64 %old.end, 0
  %lower = call i64 @llvm.smin(i64 %start, i64 %old.start)
  %new.start = select i1 %is.first, i64 %start, i64 %lower
  %new.end = call i64 @llvm.smax(i64 %end, i64 %old.end)
  call void @State.set_copying_start(ptr %state, i64 %new.start)
  call void @State.set_copying_end(ptr %state, i64 %new.end)
  br label %done
done:
  ret void
}

define internal void @move(ptr %region, i1 %to.device) noinline {
entry:
  %mirror = call ptr @Region.mirror(ptr %region)
  %is.direct = icmp eq ptr %mirror, null
  br i1 %is.direct, label %done, label %copy
copy:
  %start = call i64 @Region.start(ptr %region)
  %end = call i64 @Region.end(ptr %region)
  %bytes = sub i64 %end, %start
  call void @await_copies(i64 %start, i64 %end)
  %gaps = call i64 @Region.gaps(ptr %region)
  %direction = select i1 %to.device, i64 2, i64 1
  %has.gaps = icmp eq i64 %gaps, %direction
  br i1 %has.gaps, label %parts, label %whole
parts:
  call void @mlirunCopyViews(i64 %start)
  br label %done
whole:
  %host = inttoptr i64 %start to ptr
  %target = select i1 %to.device, ptr %mirror, ptr %host
  %source = select i1 %to.device, ptr %host, ptr %mirror
  call void @mgpuMemcpy(ptr %target, ptr %source, i64 %bytes, ptr null)
  br label %done
done:
  ret void
}

define internal i1 @has_flag(ptr %view, i64 %flag) alwaysinline {
  %flags = call i64 @View.flags(ptr %view)
  %masked = and i64 %flags, %flag
  %has = icmp ne i64 %masked, 0
  ret i1 %has
}

define internal i64 @base_of(ptr %view) alwaysinline {
  %descriptor = call ptr @View.descriptor(ptr %view)
  %aligned.at = getelementptr i64, ptr %descriptor, i64 1
  %aligned = load i64, ptr %aligned.at
  ret i64 %aligned
}

; The region that is known to hold the view's whole allocation, or else null.
define internal ptr @whole_region(ptr %state, ptr %view) {
  %base = call i64 @base_of(ptr %view)
  %region = call ptr @region_from(ptr %state, i64 %base)
  %held = call i64 @Region.base(ptr %region)
  %is.whole = icmp eq i64 %held, %base
  %found = select i1 %is.whole, ptr %region, ptr null
  ret ptr %found
}

; The view is a whole allocation. If it is `OF_CALLER`, its `allocated` pointer must be 2.
define void @mlirunDeclareExtent(ptr %view) {
entry:
  %state = call ptr @state()
  %descriptor = call ptr @View.descriptor(ptr %view)
  %allocated = load i64, ptr %descriptor
  %is.own = icmp ne i64 %allocated, 2
  %of.caller = call i1 @has_flag(ptr %view, i64 32)
  %is.part = and i1 %of.caller, %is.own
  %region = call ptr @whole_region(ptr %state, ptr %view)
  %is.known = icmp ne ptr %region, null
  %is.needless = or i1 %is.part, %is.known
  br i1 %is.needless, label %done, label %note
note:
  call i1 @measure(ptr %view)
  call void @mlirunNoteExtent(ptr %view)
  br label %done
done:
  ret void
}

; Gives the view a region that holds all that a kernel can reach through it.
define internal void @cover(ptr %state, ptr %view) {
entry:
  %has.elements = call i1 @measure(ptr %view)
  %descriptor = call ptr @View.descriptor(ptr %view)
  %allocated = load i64, ptr %descriptor
  %base = call i64 @base_of(ptr %view)
  %is.on.host = icmp ne i64 %allocated, 1
  %has.base = icmp ne i64 %base, 0
  %may.widen = and i1 %is.on.host, %has.base
  %is.wanted = call i1 @has_flag(ptr %view, i64 4)
  %widens = and i1 %may.widen, %is.wanted
  br i1 %widens, label %whole, label %own
whole:
  %region = call ptr @whole_region(ptr %state, ptr %view)
  %is.known = icmp ne ptr %region, null
  br i1 %is.known, label %known, label %ask
known:
  %region.start = call i64 @Region.start(ptr %region)
  call void @View.set_start(ptr %view, i64 %region.start)
  %region.end = call i64 @Region.end(ptr %region)
  call void @View.set_end(ptr %view, i64 %region.end)
  br label %found
ask:
  %answer = call i32 @mlirunFindExtent(ptr %view)
  %is.found = icmp ne i32 %answer, 0
  br i1 %is.found, label %found, label %own
found:
  call void @cover_range(ptr %state, ptr %view)
  %start = call i64 @View.start(ptr %view)
  %holder = call ptr @region_from(ptr %state, i64 %start)
  call void @Region.set_base(ptr %holder, i64 %base)
  ret void
own:
  br i1 %has.elements, label %range, label %done
range:
  call void @cover_range(ptr %state, ptr %view)
  br label %done
done:
  ret void
}

; The address of the element whose indices are all zero.
define internal i64 @first_of(ptr %view) alwaysinline {
  %base = call i64 @base_of(ptr %view)
  %descriptor = call ptr @View.descriptor(ptr %view)
  %offset.at = getelementptr i64, ptr %descriptor, i64 2
  %offset = load i64, ptr %offset.at
  %element = call i64 @View.element_size(ptr %view)
  %bytes = mul i64 %offset, %element
  %first = add i64 %base, %bytes
  ret i64 %first
}

; Gives the view's range one region, which keeps the alignment of the view's base. If its first
; element is at a multiple of 16, so is that element's copy.
define internal void @cover_range(ptr %state, ptr %view) noinline {
entry:
  %start = call i64 @View.start(ptr %view)
  %end = call i64 @View.end(ptr %view)
  %region = call ptr @region_from(ptr %state, i64 %start)
  %region.start = call i64 @Region.start(ptr %region)
  %region.end = call i64 @Region.end(ptr %region)
  %starts.inside = icmp sle i64 %region.start, %start
  %ends.inside = icmp sle i64 %end, %region.end
  %is.inside = and i1 %starts.inside, %ends.inside
  br i1 %is.inside, label %inside, label %mirror
inside:
  %aligned = call i64 @base_of(ptr %view)
  %capped = or i64 %aligned, 256
  %for.base = call i64 @llvm.cttz(i64 %capped, i1 true)
  %first = call i64 @first_of(ptr %view)
  %rest = and i64 %first, 15
  %is.round = icmp eq i64 %rest, 0
  %for.first = select i1 %is.round, i64 4, i64 0
  %wanted = call i64 @llvm.umax(i64 %for.base, i64 %for.first)
  %shift = call i64 @Region.shift(ptr %region)
  %kept = call i64 @llvm.cttz(i64 %shift, i1 false)
  %is.aligned = icmp uge i64 %kept, %wanted
  %copy = call ptr @Region.mirror(ptr %region)
  %is.fixed = icmp eq ptr %copy, null
  %suits = or i1 %is.aligned, %is.fixed
  br i1 %suits, label %done, label %mirror
mirror:
  call void @mlirunMirror(ptr %view)
  br label %done
done:
  ret void
}

; Tells Python which elements of a region must come back, unless its table shows that it knows. A
; slot there has the size of an element, the rank, and the descriptor from `aligned` on.
define internal void @note_written(ptr %state, ptr %region, ptr %view) noinline {
entry:
  %is.exact = call i1 @has_flag(ptr %view, i64 64)
  br i1 %is.exact, label %hash, label %everything
hash:
  %descriptor = call ptr @View.descriptor(ptr %view)
  %parts = getelementptr i64, ptr %descriptor, i64 1
  %place = load <2 x i64>, ptr %parts, align 8
  %sum = call i64 @llvm.vector.reduce.add(<2 x i64> %place)
  %mixed = mul i64 %sum, -7046029254386353131
  %number = lshr i64 %mixed, 56
  %table = call ptr @State.written(ptr %state)
  %has.table = icmp ne ptr %table, null
  br i1 %has.table, label %head, label %ask
head:
  %slot = getelementptr [16 x i64], ptr %table, i64 %number
  %rank.at = getelementptr i64, ptr %slot, i64 1
  %known.size = load i64, ptr %slot
  %known.rank = load i64, ptr %rank.at
  %size = call i64 @View.element_size(ptr %view)
  %rank = call i64 @View.rank(ptr %view)
  %same.size = icmp eq i64 %size, %known.size
  %same.rank = icmp eq i64 %rank, %known.rank
  %is.alike = and i1 %same.size, %same.rank
  br i1 %is.alike, label %rest, label %ask
rest:
  %pairs = add i64 %rank, 1
  %bytes = shl i64 %pairs, 4
  %known.parts = getelementptr i64, ptr %slot, i64 2
  %difference = call i32 @memcmp(ptr %parts, ptr %known.parts, i64 %bytes)
  %is.known = icmp eq i32 %difference, 0
  br i1 %is.known, label %done, label %ask
ask:
  %answer = call i32 @mlirunNoteWritten(ptr %view, i64 %number)
  %fills = icmp ne i32 %answer, 0
  br i1 %fills, label %everything, label %done
everything:
  call void @Region.set_gaps(ptr %region, i64 0)
  br label %done
done:
  ret void
}

; Brings the view's contents to the device, and points its descriptor there.
define internal void @redirect(ptr %state, ptr %view) {
entry:
  %start = call i64 @View.start(ptr %view)
  %is.empty = icmp eq i64 %start, 0
  br i1 %is.empty, label %done, label %look
look:
  %region = call ptr @region_from(ptr %state, i64 %start)
  %old = call i64 @Region.state(ptr %region)
  %is.there = trunc i64 %old to i1
  br i1 %is.there, label %point, label %upload
upload:
  call void @move(ptr %region, i1 true)
  br label %point
point:
  %flags = call i64 @View.flags(ptr %view)
  %is.written = trunc i64 %flags to i1
  %gained = select i1 %is.written, i64 3, i64 1
  %both = or i64 %old, %gained
  %tracked = call i64 @Region.tracked(ptr %region)
  %new = and i64 %both, %tracked
  call void @Region.set_state(ptr %region, i64 %new)
  %gaps = call i64 @Region.gaps(ptr %region)
  %keeps.gaps = icmp eq i64 %gaps, 1
  %must.note = and i1 %is.written, %keeps.gaps
  br i1 %must.note, label %note, label %shift.it
note:
  call void @note_written(ptr %state, ptr %region, ptr %view)
  br label %shift.it
shift.it:
  %descriptor = call ptr @View.descriptor(ptr %view)
  %aligned.at = getelementptr i64, ptr %descriptor, i64 1
  %aligned = load i64, ptr %aligned.at
  %shift = call i64 @Region.shift(ptr %region)
  %moved = add i64 %aligned, %shift
  store i64 %moved, ptr %aligned.at
  br label %done
done:
  ret void
}

; Covering one view may merge the regions of others, so all are covered before any is redirected.
define void @mlirunToDevice(ptr %views, i64 %count) {
entry:
  %state = call ptr @state()
  br label %covering
covering:
  %i = phi i64 [0, %entry], [%i.next, %covering]
  %view = call ptr @View.at(ptr %views, i64 %i)
  call void @cover(ptr %state, ptr %view)
  %i.next = add i64 %i, 1
  %i.more = icmp ult i64 %i.next, %count
  br i1 %i.more, label %covering, label %redirecting
redirecting:
  %j = phi i64 [0, %covering], [%j.next, %redirecting]
  %same = call ptr @View.at(ptr %views, i64 %j)
  call void @redirect(ptr %state, ptr %same)
  %j.next = add i64 %j, 1
  %j.more = icmp ult i64 %j.next, %count
  br i1 %j.more, label %redirecting, label %done
done:
  ret void
}

; Lets the host read, or also write, all regions that overlap a range.
define internal void @claim(i64 %start, i64 %end, i32 %writes) noinline {
entry:
  %state = call ptr @state()
  %first = call ptr @region_from(ptr %state, i64 %start)
  %only.reads = icmp eq i32 %writes, 0
  %blocking = select i1 %only.reads, i64 2, i64 3
  %kept = xor i64 %blocking, -1
  br label %loop
loop:
  %region = phi ptr [%first, %entry], [%following, %next]
  %must.wait = phi i1 [false, %entry], [%must.wait.now, %next]
  %region.start = call i64 @Region.start(ptr %region)
  %overlaps = icmp slt i64 %region.start, %end
  br i1 %overlaps, label %look, label %finish
look:
  %old = call i64 @Region.state(ptr %region)
  %is.stale = icmp uge i64 %old, 2
  br i1 %is.stale, label %download, label %next
download:
  call void @move(ptr %region, i1 false)
  br label %next
next:
  %new = and i64 %old, %kept
  call void @Region.set_state(ptr %region, i64 %new)
  %has.changed = icmp ne i64 %old, %new
  %must.wait.now = or i1 %must.wait, %has.changed
  %following = call ptr @Region.at(ptr %region, i64 1)
  br label %loop
finish:
  br i1 %must.wait, label %wait, label %done
wait:
  call void @mlirunWait()
  br label %done
done:
  ret void
}

define void @mlirunClaimRange(ptr %bounds) {
  %all = load {i64, i64, i32}, ptr %bounds
  %start = extractvalue {i64, i64, i32} %all, 0
  %end = extractvalue {i64, i64, i32} %all, 1
  %writes = extractvalue {i64, i64, i32} %all, 2
  call void @await_copies(i64 %start, i64 %end)
  call void @claim(i64 %start, i64 %end, i32 %writes)
  ret void
}

; Whether the view is one element of a large mirror, all of which is newer than the host's memory.
define internal i1 @may_stay(ptr %view) {
entry:
  %is.element = call i1 @has_flag(ptr %view, i64 128)
  br i1 %is.element, label %look, label %no
look:
  %state = call ptr @state()
  %start = call i64 @View.start(ptr %view)
  %region = call ptr @region_from(ptr %state, i64 %start)
  %first = call i64 @Region.start(ptr %region)
  %past = call i64 @Region.end(ptr %region)
  %bytes = sub i64 %past, %first
  %mirror = call ptr @Region.mirror(ptr %region)
  %old = call i64 @Region.state(ptr %region)
  %gaps = call i64 @Region.gaps(ptr %region)
  %is.inside = icmp sle i64 %first, %start
  %is.large = icmp ugt i64 %bytes, 32768
  %is.mirror = icmp ne ptr %mirror, null
  %is.stale = icmp uge i64 %old, 2
  %is.whole = icmp ne i64 %gaps, 1
  %is.in.large = and i1 %is.inside, %is.large
  %is.newer = and i1 %is.stale, %is.whole
  %is.in.mirror = and i1 %is.in.large, %is.mirror
  %stays = and i1 %is.in.mirror, %is.newer
  ret i1 %stays
no:
  ret i1 false
}

; The host is about to touch a view or, given null, to write anything.
define void @mlirunToHost(ptr %view) {
entry:
  %is.everything = icmp eq ptr %view, null
  br i1 %is.everything, label %everything, label %one
everything:
  call void @await_copies(i64 0, i64 9223372036854775807)
  call void @claim(i64 0, i64 9223372036854775807, i32 1)
  ret void
one:
  call i1 @measure(ptr %view)
  %start = call i64 @View.start(ptr %view)
  %end = call i64 @View.end(ptr %view)
  %stays = call i1 @may_stay(ptr %view)
  br i1 %stays, label %element, label %whole
element:
  call void @mlirunFetchElement(i64 %start, i64 %end)
  ret void
whole:
  %is.written = call i1 @has_flag(ptr %view, i64 1)
  %writes = zext i1 %is.written to i32
  call void @claim(i64 %start, i64 %end, i32 %writes)
  %is.queued = call i1 @has_flag(ptr %view, i64 16)
  br i1 %is.queued, label %later, label %now
later:  ; Tokens order the copies among themselves.
  call void @expect_copy(i64 %start, i64 %end)
  ret void
now:
  call void @await_copies(i64 %start, i64 %end)
  ret void
}

define internal void @release(i64 %start, i64 %end) noinline {
entry:
  call void @await_copies(i64 %start, i64 %end)
  %state = call ptr @state()
  %region = call ptr @region_from(ptr %state, i64 %start)
  %region.start = call i64 @Region.start(ptr %region)
  %overlaps = icmp slt i64 %region.start, %end
  %extents = call i64 @State.extent_count(ptr %state)
  %has.extents = icmp ne i64 %extents, 0
  %may.be.known = or i1 %overlaps, %has.extents
  br i1 %may.be.known, label %drop, label %done
drop:
  call void @mlirunDropMirrors(i64 %start, i64 %end)
  br label %done
done:
  ret void
}

define void @mlirunReleaseView(ptr %view) {
  call i1 @measure(ptr %view)
  %start = call i64 @View.start(ptr %view)
  %end = call i64 @View.end(ptr %view)
  call void @release(i64 %start, i64 %end)
  ret void
}

; The allocator knows the whole buffer, of which the memref that is freed may show only a part.
define void @mlirunReleaseHeap(ptr %allocated) {
  %start = ptrtoint ptr %allocated to i64
  %bytes = call i64 @malloc_usable_size(ptr %allocated)
  %end = add i64 %start, %bytes
  call void @release(i64 %start, i64 %end)
  ret void
}
