; The life of buffers. Checked code gets all its memory here, also for the stack and for workgroups.

@nothing = internal global [$BUFFER_WORDS x i64] zeroinitializer  ; Of a memref that nothing wrote.

define internal ptr @or_nothing(ptr %buffer) alwaysinline {
  %is.null = icmp eq ptr %buffer, null
  %chosen = select i1 %is.null, ptr @nothing, ptr %buffer
  ret ptr %chosen
}

define internal void @add_flags(ptr %buffer, i64 %more) alwaysinline {
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %all = or i64 %flags, %more
  call void @Buffer.set_flags(ptr %buffer, i64 %all)
  ret void
}

define internal i64 @cell_count(ptr %buffer) alwaysinline {
  %size = call i64 @Buffer.size(ptr %buffer)
  %shift = call i64 @Buffer.shift(ptr %buffer)
  %cells = lshr i64 %size, %shift
  ret i64 %cells
}

declare i32 @madvise(i64, i64, i32)

; Faults of small pages would take longer than the checks, so it asks for huge ones.
define internal ptr @zeros_for_cells(ptr %buffer, i64 %each) noinline {
entry:
  %cells = call i64 @cell_count(ptr %buffer)
  %some = call i64 @llvm.umax(i64 %cells, i64 1)
  %zeros = call ptr @calloc(i64 %some, i64 %each)
  %bytes = mul i64 %cells, %each
  call void @need_memory(ptr %zeros, i64 %bytes)
  %is.large = icmp uge i64 %bytes, 2097152
  br i1 %is.large, label %advise, label %done
advise:
  %address = ptrtoint ptr %zeros to i64
  %page = and i64 %address, -4096
  call i32 @madvise(i64 %page, i64 %bytes, i32 14)  ; MADV_HUGEPAGE
  br label %done
done:
  ret ptr %zeros
}

; Records on the stack come and go quickly, so they do not hurry those on the heap into reuse.
define internal ptr @freed_list(ptr %s, i64 %flags) {
  %is.on.stack = call i1 @has(i64 %flags, i64 $ON_STACK)
  %stack = call ptr @Checker.freed_stack(ptr %s)
  %heap = call ptr @Checker.freed_heap(ptr %s)
  %list = select i1 %is.on.stack, ptr %stack, ptr %heap
  ret ptr %list
}

define internal ptr @new_record(ptr %s, i64 %flags) {
entry:
  %freed = call ptr @freed_list(ptr %s, i64 %flags)
  %count = call i64 @List.count(ptr %freed)
  %has.spare = icmp ugt i64 %count, $QUARANTINE
  br i1 %has.spare, label %reuse, label %make
reuse:
  %oldest = call ptr @List.first(ptr %freed)
  %second = call ptr @Buffer.link(ptr %oldest)
  call void @List.set_first(ptr %freed, ptr %second)
  %fewer = sub i64 %count, 1
  call void @List.set_count(ptr %freed, i64 %fewer)
  call void @Buffer.set_freed_at(ptr %oldest, i64 0)
  ret ptr %oldest
make:
  %fresh = call ptr @calloc(i64 $BUFFER_WORDS, i64 8)
  call void @need_memory(ptr %fresh, i64 8)
  %others = call ptr @Checker.buffers(ptr %s)
  call void @Buffer.set_next(ptr %fresh, ptr %others)
  call void @Checker.set_buffers(ptr %s, ptr %fresh)
  ret ptr %fresh
}

; Starts to watch memory whose scalars have `1 << shift` bytes.
define ptr @mlirun_check_watch(
    i64 %site, i64 %flags, ptr %owner, ptr %start, i64 %size, i64 %shift) {
  %s = call ptr @state()
  %buffer = call ptr @new_record(ptr %s, i64 %flags)
  call void @Buffer.set_site(ptr %buffer, i64 %site)
  call void @Buffer.set_flags(ptr %buffer, i64 %flags)
  call void @Buffer.set_owner(ptr %buffer, ptr %owner)
  call void @Buffer.set_start(ptr %buffer, ptr %start)
  call void @Buffer.set_size(ptr %buffer, i64 %size)
  call void @Buffer.set_shift(ptr %buffer, i64 %shift)
  %shadow = call ptr @zeros_for_cells(ptr %buffer, i64 16)
  call void @Buffer.set_shadow(ptr %buffer, ptr %shadow)
  ret ptr %buffer
}

; With a size of 0, any later access takes the slow path, and there finds the buffer freed.
define void @mlirun_check_forget(ptr %buffer) {
entry:
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.freed = call i1 @has(i64 %flags, i64 $FREED)
  br i1 %is.freed, label %done, label %forget
forget:
  %s = call ptr @state()
  %shadow = call ptr @Buffer.shadow(ptr %buffer)
  call void @free(ptr %shadow)
  call void @Buffer.set_shadow(ptr %buffer, ptr null)
  %overflow = call ptr @Buffer.overflow(ptr %buffer)
  call void @free(ptr %overflow)
  call void @Buffer.set_overflow(ptr %buffer, ptr null)
  call void @Buffer.set_size(ptr %buffer, i64 0)
  call void @add_flags(ptr %buffer, i64 $FREED)
  %freed = call ptr @freed_list(ptr %s, i64 %flags)
  %count = call i64 @List.count(ptr %freed)
  %last = call ptr @List.last(ptr %freed)
  call void @List.set_last(ptr %freed, ptr %buffer)
  %more = add i64 %count, 1
  call void @List.set_count(ptr %freed, i64 %more)
  %is.only = icmp eq i64 %count, 0
  br i1 %is.only, label %only, label %behind
only:
  call void @List.set_first(ptr %freed, ptr %buffer)
  ret void
behind:
  call void @Buffer.set_link(ptr %last, ptr %buffer)
  ret void
done:
  ret void
}

define internal void @discard(ptr %buffer, i64 %site) {
  call void @Buffer.set_freed_at(ptr %buffer, i64 %site)
  %owner = call ptr @Buffer.owner(ptr %buffer)
  call void @free(ptr %owner)
  call void @mlirun_check_forget(ptr %buffer)
  ret void
}

; The memory starts as zeros, so that a faulty program runs the same way each time.
define ptr @mlirun_check_allocate(i64 %site, i64 %flags, i64 %size, i64 %shift, i64 %alignment) {
  %is.negative = icmp slt i64 %size, 0
  %padded = add i64 %size, %alignment
  %wanted = select i1 %is.negative, i64 -1, i64 %padded
  %owner = call ptr @calloc(i64 %wanted, i64 1)
  call void @need_memory(ptr %owner, i64 %size)
  %address = ptrtoint ptr %owner to i64
  %negated = sub i64 0, %address
  %low.bits = sub i64 %alignment, 1
  %slack = and i64 %negated, %low.bits
  %start = getelementptr i8, ptr %owner, i64 %slack
  %buffer = call ptr @mlirun_check_watch(
      i64 %site, i64 %flags, ptr %owner, ptr %start, i64 %size, i64 %shift)
  ret ptr %buffer
}

; `source` is the flag of the kind of buffer that the op may free.
define void @__mlirun_check_free(i64 %site, ptr %given, i64 %source) {
entry:
  %buffer = call ptr @or_nothing(ptr %given)
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.freed = call i1 @has(i64 %flags, i64 $FREED)
  br i1 %is.freed, label %twice, label %live
twice:
  call void @fault(i64 $AFTER_FREE, i64 %site, ptr %buffer, i64 0)
  ret void
live:
  %suits = call i1 @has(i64 %flags, i64 %source)
  br i1 %suits, label %free, label %wrong
wrong:
  call void @fault(i64 $WRONG_FREE, i64 %site, ptr %buffer, i64 %flags)
  ret void
free:
  %s = call ptr @state()
  call void @check_unused(ptr %s, ptr %buffer, i64 %site)
  call void @discard(ptr %buffer, i64 %site)
  ret void
}

; Each `alloca` has a slot in its function's frame, which lists the buffers that it has made.
define void @__mlirun_check_push(ptr %slot, ptr %buffer) {
  %others = load ptr, ptr %slot
  call void @Buffer.set_link(ptr %buffer, ptr %others)
  store ptr %buffer, ptr %slot
  ret void
}

define void @__mlirun_check_pop(i64 %site, ptr %slot) {
entry:
  %s = call ptr @state()
  br label %next
next:
  %buffer = load ptr, ptr %slot
  %is.last = icmp eq ptr %buffer, null
  br i1 %is.last, label %done, label %free
free:
  %rest = call ptr @Buffer.link(ptr %buffer)
  store ptr %rest, ptr %slot
  call void @check_unused(ptr %s, ptr %buffer, i64 %site)
  call void @discard(ptr %buffer, i64 %site)
  br label %next
done:
  ret void
}

define ptr @__mlirun_check_global(
    i64 %site, i64 %flags, ptr %owner, ptr %start, i64 %size, i64 %shift) {
entry:
  %s = call ptr @state()
  %statics = call ptr @Checker.statics(ptr %s)
  %at = getelementptr ptr, ptr %statics, i64 %site
  %known = load ptr, ptr %at
  %is.new = icmp eq ptr %known, null
  br i1 %is.new, label %watch, label %done
watch:
  %buffer = call ptr @mlirun_check_watch(
      i64 %site, i64 %flags, ptr %owner, ptr %start, i64 %size, i64 %shift)
  store ptr %buffer, ptr %at
  ret ptr %buffer
done:
  ret ptr %known
}

; One buffer serves each block in turn, and is blank again for the next.
define ptr @__mlirun_check_shared(i64 %site, i64 %size, i64 %shift) {
entry:
  %s = call ptr @state()
  %block = call i64 @Checker.block(ptr %s)
  %flags = or i64 $WORKGROUP, $BLANK
  %shared = call ptr @Checker.shared(ptr %s)
  %at = getelementptr ptr, ptr %shared, i64 %site
  %known = load ptr, ptr %at
  %is.new = icmp eq ptr %known, null
  br i1 %is.new, label %allocate, label %look
look:
  %renewed = call i64 @Buffer.renewed(ptr %known)
  %is.current = icmp eq i64 %renewed, %block
  br i1 %is.current, label %done, label %stale
stale:
  %old.size = call i64 @Buffer.size(ptr %known)
  %fits = icmp eq i64 %old.size, %size
  br i1 %fits, label %renew, label %replace
renew:
  %shadow = call ptr @Buffer.shadow(ptr %known)
  %cells = call i64 @cell_count(ptr %known)
  %bytes = shl i64 %cells, 4
  call void @llvm.memset(ptr %shadow, i8 0, i64 %bytes, i1 false)
  %start = call ptr @Buffer.start(ptr %known)
  call void @llvm.memset(ptr %start, i8 0, i64 %size, i1 false)
  call void @Buffer.set_renewed(ptr %known, i64 %block)
  br label %done
replace:
  call void @discard(ptr %known, i64 %site)
  br label %allocate
allocate:
  %buffer = call ptr @mlirun_check_allocate(i64 %site, i64 %flags, i64 %size, i64 %shift, i64 1024)
  call void @Buffer.set_renewed(ptr %buffer, i64 %block)
  store ptr %buffer, ptr %at
  ret ptr %buffer
done:
  ret ptr %known
}

; Code that is not checked gets the buffer, and may write any of it. Gives the `allocated` pointer
; by which such code knows it.
define ptr @__mlirun_check_expose(i64 %site, ptr %given) {
entry:
  %buffer = call ptr @or_nothing(ptr %given)
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.freed = call i1 @has(i64 %flags, i64 $FREED)
  br i1 %is.freed, label %freed, label %done
freed:
  call void @fault(i64 $AFTER_FREE, i64 %site, ptr %buffer, i64 0)
  call i64 @ask(i64 $STOP, i64 0, i64 0, i64 0)
  br label %done
done:
  call void @add_flags(ptr %buffer, i64 $EXPOSED)
  %owner = call ptr @Buffer.owner(ptr %buffer)
  ret ptr %owner
}

; An entry returns the memref. What it allocated becomes the caller's.
define void @__mlirun_check_give_up(ptr %descriptor) {
entry:
  %given = load ptr, ptr %descriptor
  %buffer = call ptr @or_nothing(ptr %given)
  %owner = call ptr @Buffer.owner(ptr %buffer)
  store ptr %owner, ptr %descriptor
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %on.heap = or i64 $FROM_ALLOC, $FROM_GPU_ALLOC
  %is.on.heap = call i1 @has(i64 %flags, i64 %on.heap)
  br i1 %is.on.heap, label %forget, label %done
forget:
  call void @mlirun_check_forget(ptr %buffer)
  br label %done
done:
  ret void
}
