; Placing temporaries in the thread's arena, each in the first gap that it fits. The same calls get
; the same addresses. `session/arena.py` provides the memory, and what does not fit yet.

; Whether the caller is capturing its stream in a graph.
define internal i1 @is_captured(ptr %state) {
entry:
  %answer = alloca i32
  %stream = call ptr @State.main_stream(ptr %state)
  %is.null = icmp eq ptr %stream, null
  br i1 %is.null, label %no, label %ask
no:
  ret i1 false
ask:
  store i32 0, ptr %answer
  %query = call ptr @State.is_capturing(ptr %state)
  call i32 @call_if_set(ptr %query, ptr %stream, ptr %answer)
  %status = load i32, ptr %answer
  %is.captured = icmp ne i32 %status, 0
  ret i1 %is.captured
}

; Before the first temporary. A caller's graph outlasts the call, so it gets none of the arena.
; An earlier call on another stream may still be at work.
define internal void @open_arena(ptr %state, ptr %arena) noinline {
entry:
  %is.captured = call i1 @is_captured(ptr %state)
  br i1 %is.captured, label %closed, label %open
closed:
  call void @Arena.set_usable(ptr %arena, i64 -1)
  ret void
open:
  %room = call i64 @Arena.room(ptr %arena)
  call void @Arena.set_usable(ptr %arena, i64 %room)
  call void @Arena.set_is_used(ptr %arena, i64 1)
  %stream = call ptr @State.main_stream(ptr %state)
  %last = call ptr @Arena.stream(ptr %arena)
  call void @Arena.set_stream(ptr %arena, ptr %stream)
  %event = call ptr @Arena.event(ptr %arena)
  %has.changed = icmp ne ptr %stream, %last
  %is.threads.own = icmp eq ptr %stream, inttoptr (i64 2 to ptr)  ; CU_STREAM_PER_THREAD
  %may.differ = or i1 %has.changed, %is.threads.own
  %has.event = icmp ne ptr %event, null
  %must.follow = and i1 %may.differ, %has.event
  br i1 %must.follow, label %follow, label %done
follow:
  call void @mgpuStreamWaitEvent(ptr %stream, ptr %event)
  br label %done
done:
  ret void
}

; At the end of a call that leaves its work queued.
define internal void @leave_arena(ptr %state) {
entry:
  %arena = call ptr @State.arena(ptr %state)
  %used = call i64 @Arena.is_used(ptr %arena)
  %is.used = trunc i64 %used to i1
  br i1 %is.used, label %mark, label %done
mark:
  call void @Arena.set_is_used(ptr %arena, i64 0)
  %known = call ptr @Arena.event(ptr %arena)
  %event = call ptr @record_on_main(ptr %state, ptr %known)
  call void @Arena.set_event(ptr %arena, ptr %event)
  br label %done
done:
  ret void
}

define internal void @make_room_for_a_part(ptr %arena, i64 %count) {
entry:
  %capacity = call i64 @Arena.capacity(ptr %arena)
  %is.full = icmp eq i64 %count, %capacity
  br i1 %is.full, label %grow, label %done
grow:
  %doubled = shl i64 %capacity, 1
  %more = add i64 %doubled, 64
  %end = call ptr @Part.at(ptr null, i64 %more)
  %bytes = ptrtoint ptr %end to i64
  %old = call ptr @Arena.parts(ptr %arena)
  %new = call ptr @realloc(ptr %old, i64 %bytes)
  %has.failed = icmp eq ptr %new, null
  br i1 %has.failed, label %report, label %keep
report:
  call void @mlirunOutOfMemory(i64 %bytes)
  br label %done
keep:
  call void @Arena.set_parts(ptr %arena, ptr %new)
  call void @Arena.set_capacity(ptr %arena, i64 %more)
  br label %done
done:
  ret void
}

; Moves the parts from `first` up to `count` by one place.
define internal void @shift_parts(ptr %parts, i64 %first, i64 %count, i64 %step) alwaysinline {
  %from = call ptr @Part.at(ptr %parts, i64 %first)
  %to = call ptr @Part.at(ptr %from, i64 %step)
  %moved = sub i64 %count, %first
  %end = call ptr @Part.at(ptr null, i64 %moved)
  %bytes = ptrtoint ptr %end to i64
  call void @llvm.memmove(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret void
}

; Gives the address by which kernels know it. A size below zero is one that has overflowed.
define ptr @mlirunTakeTemporary(i64 %bytes) {
entry:
  %state = call ptr @state()
  %arena = call ptr @State.arena(ptr %state)
  %count = call i64 @Arena.count(ptr %arena)
  %padded = add i64 %bytes, 255
  %size = and i64 %padded, -256
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %empty, label %begin
empty:
  ret ptr null
begin:
  %is.first = icmp eq i64 %count, 0
  br i1 %is.first, label %open, label %prepare
open:
  call void @open_arena(ptr %state, ptr %arena)
  br label %prepare
prepare:
  call void @make_room_for_a_part(ptr %arena, i64 %count)
  %parts = call ptr @Arena.parts(ptr %arena)
  br label %search
search:
  %i = phi i64 [0, %prepare], [%i.next, %compare]
  %offset = phi i64 [0, %prepare], [%past, %compare]
  %end = add i64 %offset, %size
  %part = call ptr @Part.at(ptr %parts, i64 %i)
  %is.last = icmp eq i64 %i, %count
  br i1 %is.last, label %found, label %compare
compare:
  %start = call i64 @Part.offset(ptr %part)
  %length = call i64 @Part.size(ptr %part)
  %past = add i64 %start, %length
  %i.next = add i64 %i, 1
  %fits.before = icmp sle i64 %end, %start
  br i1 %fits.before, label %found, label %search
found:
  %usable = call i64 @Arena.usable(ptr %arena)
  %base = call ptr @Arena.base(ptr %arena)
  %inside = getelementptr i8, ptr %base, i64 %offset
  %is.sound = icmp sgt i64 %size, 0
  %has.room = icmp sle i64 %end, %usable
  %fits = and i1 %is.sound, %has.room
  br i1 %fits, label %note, label %spill
spill:
  %outside = call ptr @mlirunSpill(i64 %bytes, i64 %end)
  br label %note
note:
  %address = phi ptr [%inside, %found], [%outside, %spill]
  %is.spilt = phi i64 [0, %found], [1, %spill]
  call void @shift_parts(ptr %parts, i64 %i, i64 %count, i64 1)
  call void @Part.set_address(ptr %part, ptr %address)
  call void @Part.set_offset(ptr %part, i64 %offset)
  call void @Part.set_size(ptr %part, i64 %size)
  call void @Part.set_is_spilt(ptr %part, i64 %is.spilt)
  %more = add i64 %count, 1
  call void @Arena.set_count(ptr %arena, i64 %more)
  ret ptr %address
}

define void @mlirunEndTemporary(ptr %address) {
entry:
  %state = call ptr @state()
  %arena = call ptr @State.arena(ptr %state)
  %count = call i64 @Arena.count(ptr %arena)
  %parts = call ptr @Arena.parts(ptr %arena)
  br label %search
search:
  %i = phi i64 [0, %entry], [%i.next, %compare]
  %is.absent = icmp eq i64 %i, %count
  br i1 %is.absent, label %done, label %compare
compare:
  %part = call ptr @Part.at(ptr %parts, i64 %i)
  %own = call ptr @Part.address(ptr %part)
  %i.next = add i64 %i, 1
  %is.it = icmp eq ptr %own, %address
  br i1 %is.it, label %remove, label %search
remove:
  %spilt = call i64 @Part.is_spilt(ptr %part)
  call void @shift_parts(ptr %parts, i64 %i.next, i64 %count, i64 -1)
  %fewer = sub i64 %count, 1
  call void @Arena.set_count(ptr %arena, i64 %fewer)
  %high = call i64 @Arena.high(ptr %arena)
  %is.short = icmp ne i64 %high, 0
  %is.idle = icmp eq i64 %fewer, 0
  %may.grow = and i1 %is.short, %is.idle
  %is.spilt = trunc i64 %spilt to i1
  %needs.python = or i1 %is.spilt, %may.grow
  br i1 %needs.python, label %ask, label %done
ask:
  call void @mlirunEndSpill(ptr %address, i64 %spilt)
  br label %done
done:
  ret void
}
