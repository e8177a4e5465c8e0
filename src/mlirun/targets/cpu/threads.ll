; Running the threads of blocks on one CPU thread. This is appended to each module of kernels,
; with the constant `@mlirun_cpu_lanes`, the size of a subgroup.

; A launch is 64-bit words: three each for the grid, block and cluster, and the dynamic memory.
%Block = type {
  [3 x i64],  ; 0: ids
  [10 x i64], ; 1: a copy of the launch
  ptr,        ; 2: workgroup memory
  ptr,        ; 3: the coroutine frames of all threads, once the first has asked for its own
  i64,        ; 4: the lanes that are being resumed together
  [64 x i32], ; 5: what each of them offered
  [2 x i1],   ; 6: whether it is the first of its range, and the last
  i1          ; 7: whether a paused thread should give up
}
%Thread = type {
  [3 x i64], ; 0: ids
  ptr,       ; 1: its block
  i64,       ; 2: its number in the block
  ptr,       ; 3: its coroutine
  i32,       ; 4: the meeting it waits at; -3 is a pause, -2 a barrier, and -1 its end
  i32        ; 5: what it offers there
}

; What a kernel calls.

define internal ptr @mlirun_cpu_block(ptr %thread) alwaysinline {
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  %block = load ptr, ptr %at
  ret ptr %block
}

define internal i64 @mlirun_cpu_thread_id(ptr %thread, i32 %axis) alwaysinline {
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 0, i32 %axis
  %id = load i64, ptr %at, !range !{i64 0, i64 1024}
  ret i64 %id
}

define internal i64 @mlirun_cpu_block_id(ptr %thread, i32 %axis) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %at = getelementptr %Block, ptr %block, i32 0, i32 0, i32 %axis
  %id = load i64, ptr %at, !range !{i64 0, i64 2147483648}
  ret i64 %id
}

define internal i64 @mlirun_cpu_launch(ptr %thread, i32 %word) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %at = getelementptr %Block, ptr %block, i32 0, i32 1, i32 %word
  %value = load i64, ptr %at, !range !{i64 0, i64 2147483648}
  ret i64 %value
}

define internal i1 @mlirun_cpu_is_outermost(ptr %thread, i32 %end) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %at = getelementptr %Block, ptr %block, i32 0, i32 6, i32 %end
  %is = load i1, ptr %at
  ret i1 %is
}

define internal ptr @mlirun_cpu_shared(ptr %thread) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %at = getelementptr %Block, ptr %block, i32 0, i32 2
  %memory = load ptr, ptr %at
  ret ptr %memory
}

define internal i32 @mlirun_cpu_meet(ptr %thread, i32 %meeting, i32 %offer) alwaysinline {
  %meeting.at = getelementptr %Thread, ptr %thread, i32 0, i32 4
  store i32 %meeting, ptr %meeting.at
  %offer.at = getelementptr %Thread, ptr %thread, i32 0, i32 5
  store i32 %offer, ptr %offer.at
  ret i32 %meeting
}

define internal i64 @mlirun_cpu_lanes_met(ptr %thread) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %at = getelementptr %Block, ptr %block, i32 0, i32 4
  %mask = load i64, ptr %at
  ret i64 %mask
}

define internal i32 @mlirun_cpu_offered(ptr %thread, i32 %lane) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %inside = and i32 %lane, 63
  %at = getelementptr %Block, ptr %block, i32 0, i32 5, i32 %inside
  %value = load i32, ptr %at
  ret i32 %value
}

define internal ptr @mlirun_cpu_frame(ptr %thread, i64 %size, i64 %alignment) alwaysinline {
entry:
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %frames.at = getelementptr %Block, ptr %block, i32 0, i32 3
  %known = load ptr, ptr %frames.at
  %is.first = icmp eq ptr %known, null
  br i1 %is.first, label %allocate, label %place
allocate:
  %count = call i64 @mlirun_cpu_thread_count(ptr %block)
  %bytes = mul i64 %count, %size
  %fresh = call ptr @aligned_alloc(i64 %alignment, i64 %bytes)
  store ptr %fresh, ptr %frames.at
  br label %place
place:
  %frames = phi ptr [%known, %entry], [%fresh, %allocate]
  %number.at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  %number = load i64, ptr %number.at
  %offset = mul i64 %number, %size
  %frame = getelementptr i8, ptr %frames, i64 %offset
  ret ptr %frame
}

; This must be given what `llvm.coro.begin` returns: LLVM takes that for a pointer to new memory.
define internal void @mlirun_cpu_begun(ptr %thread, ptr %coroutine) alwaysinline {
  %at = getelementptr %Thread, ptr %thread, i32 0, i32 3
  store ptr %coroutine, ptr %at
  ret void
}

; The schedule.

define internal i64 @mlirun_cpu_size(ptr %block, i32 %word) alwaysinline {
  %at = getelementptr %Block, ptr %block, i32 0, i32 1, i32 %word
  %size = load i64, ptr %at
  ret i64 %size
}

define internal i64 @mlirun_cpu_thread_count(ptr %block) alwaysinline {
  %x = call i64 @mlirun_cpu_size(ptr %block, i32 3)
  %y = call i64 @mlirun_cpu_size(ptr %block, i32 4)
  %z = call i64 @mlirun_cpu_size(ptr %block, i32 5)
  %xy = mul i64 %x, %y
  %count = mul i64 %xy, %z
  ret i64 %count
}

define internal void @mlirun_cpu_set_ids(ptr %ids, i64 %x, i64 %y, i64 %z) alwaysinline {
  store i64 %x, ptr %ids
  %y.at = getelementptr i64, ptr %ids, i32 1
  store i64 %y, ptr %y.at
  %z.at = getelementptr i64, ptr %ids, i32 2
  store i64 %z, ptr %z.at
  ret void
}

define internal void @mlirun_cpu_fix_size(ptr %block, i32 %word, i64 %known) alwaysinline {
  %at = getelementptr %Block, ptr %block, i32 0, i32 1, i32 %word
  %given = load i64, ptr %at
  %is.unknown = icmp eq i64 %known, 0
  %size = select i1 %is.unknown, i64 %given, i64 %known
  store i64 %size, ptr %at
  ret void
}

; Runs each thread of a block up to its first meeting. With `stride` 0 they share one record.
define internal void @mlirun_cpu_start(
    ptr %start, ptr %values, ptr %block, ptr %threads, i64 %stride) alwaysinline {
entry:
  %width = call i64 @mlirun_cpu_size(ptr %block, i32 3)
  %height = call i64 @mlirun_cpu_size(ptr %block, i32 4)
  %depth = call i64 @mlirun_cpu_size(ptr %block, i32 5)
  br label %plane
plane:
  %z = phi i64 [0, %entry], [%z.next, %plane.end]
  %rows.before = mul i64 %z, %height
  br label %row
row:
  %y = phi i64 [0, %plane], [%y.next, %row.end]
  %row.number = add i64 %rows.before, %y
  %before = mul i64 %row.number, %width
  br label %one
one:
  %x = phi i64 [0, %row], [%x.next, %one]
  %number = add i64 %before, %x
  %record = mul i64 %number, %stride
  %thread = getelementptr %Thread, ptr %threads, i64 %record
  call void @mlirun_cpu_set_ids(ptr %thread, i64 %x, i64 %y, i64 %z)
  %block.at = getelementptr %Thread, ptr %thread, i32 0, i32 1
  store ptr %block, ptr %block.at
  %number.at = getelementptr %Thread, ptr %thread, i32 0, i32 2
  store i64 %number, ptr %number.at
  call i32 @mlirun_cpu_meet(ptr %thread, i32 -1, i32 0)
  call void %start(ptr %values, ptr %thread)
  %x.next = add nuw nsw i64 %x, 1
  %x.more = icmp ult i64 %x.next, %width
  br i1 %x.more, label %one, label %row.end
row.end:
  %y.next = add nuw nsw i64 %y, 1
  %y.more = icmp ult i64 %y.next, %height
  br i1 %y.more, label %row, label %plane.end
plane.end:
  %z.next = add nuw nsw i64 %z, 1
  %z.more = icmp ult i64 %z.next, %depth
  br i1 %z.more, label %plane, label %done
done:
  ret void
}

; Resumes those of `count` threads that wait at `meeting`, and says whether there were any.
define internal i1 @mlirun_cpu_resume(ptr %threads, i64 %count, i32 %meeting) {
entry:
  br label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %any = phi i1 [false, %entry], [%any.now, %next]
  %meeting.at = getelementptr %Thread, ptr %threads, i64 %i, i32 4
  %own = load i32, ptr %meeting.at
  %waits = icmp eq i32 %own, %meeting
  br i1 %waits, label %resume, label %next
resume:
  store i32 -1, ptr %meeting.at
  %coroutine.at = getelementptr %Thread, ptr %threads, i64 %i, i32 3
  %coroutine = load ptr, ptr %coroutine.at
  call void @llvm.coro.resume(ptr %coroutine)
  br label %next
next:
  %any.now = or i1 %any, %waits
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %look, label %done
done:
  ret i1 %any.now
}

; Runs one subgroup until no lane is at a meeting of the subgroup, earliest first, or until a paused
; lane `holds` the others back. Says whether any met.
define internal i1 @mlirun_cpu_settle(ptr %block, ptr %lanes, i64 %count, i1 %holds) {
entry:
  br label %round
round:
  %have.met = phi i1 [false, %entry], [true, %resume]
  br label %look
look:
  %i = phi i64 [0, %round], [%i.next, %look]
  %has.paused = phi i1 [false, %round], [%has.paused.now, %look]
  %earliest = phi i32 [-1, %round], [%earliest.now, %look]
  %mask = phi i64 [0, %round], [%mask.now, %look]
  %meeting.at = getelementptr %Thread, ptr %lanes, i64 %i, i32 4
  %meeting = load i32, ptr %meeting.at
  %offer.at = getelementptr %Thread, ptr %lanes, i64 %i, i32 5
  %offer = load i32, ptr %offer.at
  %copy.at = getelementptr %Block, ptr %block, i32 0, i32 5, i64 %i
  store i32 %offer, ptr %copy.at
  %is.paused = icmp eq i32 %meeting, -3
  %has.paused.now = or i1 %has.paused, %is.paused
  %earliest.now = call i32 @llvm.umin(i32 %earliest, i32 %meeting)
  %is.earlier = icmp ult i32 %meeting, %earliest
  %kept = select i1 %is.earlier, i64 0, i64 %mask
  %joins = icmp eq i32 %meeting, %earliest.now
  %one = zext i1 %joins to i64
  %bit = shl i64 %one, %i
  %mask.now = or i64 %kept, %bit
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %look, label %decide
decide:
  %is.settled = icmp uge i32 %earliest.now, -3
  %is.held = and i1 %holds, %has.paused.now
  %stops = or i1 %is.settled, %is.held
  br i1 %stops, label %done, label %resume
resume:
  %mask.at = getelementptr %Block, ptr %block, i32 0, i32 4
  store i64 %mask.now, ptr %mask.at
  call i1 @mlirun_cpu_resume(ptr %lanes, i64 %count, i32 %earliest.now)
  br label %round
done:
  ret i1 %have.met
}

define internal i1 @mlirun_cpu_settle_all(ptr %block, ptr %threads, i1 %holds) alwaysinline {
entry:
  %count = call i64 @mlirun_cpu_thread_count(ptr %block)
  %width = load i64, ptr @mlirun_cpu_lanes
  br label %subgroup
subgroup:
  %first = phi i64 [0, %entry], [%first.next, %subgroup]
  %any = phi i1 [false, %entry], [%any.now, %subgroup]
  %lanes = getelementptr %Thread, ptr %threads, i64 %first
  %left = sub i64 %count, %first
  %lane.count = call i64 @llvm.umin(i64 %left, i64 %width)
  %have.met = call i1 @mlirun_cpu_settle(ptr %block, ptr %lanes, i64 %lane.count, i1 %holds)
  %any.now = or i1 %any, %have.met
  %first.next = add nuw i64 %first, %width
  %more = icmp ult i64 %first.next, %count
  br i1 %more, label %subgroup, label %done
done:
  ret i1 %any.now
}

; Runs a started block to its end.
define internal void @mlirun_cpu_finish(ptr %block, ptr %threads, i1 %has.subgroups) alwaysinline {
entry:
  %count = call i64 @mlirun_cpu_thread_count(ptr %block)
  br label %round
round:
  br i1 %has.subgroups, label %subgroups, label %barrier
subgroups:
  call i1 @mlirun_cpu_settle_all(ptr %block, ptr %threads, i1 false)
  br label %barrier
barrier:
  %any = call i1 @mlirun_cpu_resume(ptr %threads, i64 %count, i32 -2)
  br i1 %any, label %round, label %done
done:
  ret void
}

; Gives a block's record the launch's sizes. The result is the size of its workgroup memory.
define internal i64 @mlirun_cpu_prepare(
    ptr %block, ptr %launch, i64 %static.bytes, i64 %known.x, i64 %known.y, i64 %known.z)
    alwaysinline {
  %copy = getelementptr %Block, ptr %block, i32 0, i32 1
  call void @llvm.memcpy(ptr %copy, ptr %launch, i64 80, i1 false)
  call void @mlirun_cpu_fix_size(ptr %block, i32 3, i64 %known.x)
  call void @mlirun_cpu_fix_size(ptr %block, i32 4, i64 %known.y)
  call void @mlirun_cpu_fix_size(ptr %block, i32 5, i64 %known.z)
  %dynamic.bytes = call i64 @mlirun_cpu_size(ptr %block, i32 9)
  %bytes = add i64 %static.bytes, %dynamic.bytes
  ret i64 %bytes
}

; `schedule` is 0 if threads never meet, 1 if only at barriers, 2 if in subgroups too, and 3 if one
; call of the kernel runs them all.
; The last three are the block's size, or zeros if that is not known before the launch.
define internal void @mlirun_cpu_run(
    ptr %start, ptr %values, ptr %launch, i64 %first, i64 %end, i64 %static.bytes, i32 %schedule,
    i64 %known.x, i64 %known.y, i64 %known.z) alwaysinline {
entry:
  %block = alloca %Block
  %lone = alloca %Thread
  %many = alloca [1024 x %Thread]
  %bytes = call i64 @mlirun_cpu_prepare(
      ptr %block, ptr %launch, i64 %static.bytes, i64 %known.x, i64 %known.y, i64 %known.z)
  %memory = alloca i8, i64 %bytes, align 1024
  %memory.at = getelementptr %Block, ptr %block, i32 0, i32 2
  store ptr %memory, ptr %memory.at
  %frames.at = getelementptr %Block, ptr %block, i32 0, i32 3
  store ptr null, ptr %frames.at
  %width = call i64 @mlirun_cpu_size(ptr %block, i32 0)
  %height = call i64 @mlirun_cpu_size(ptr %block, i32 1)
  %x.first = urem i64 %first, %width
  %rows = udiv i64 %first, %width
  %y.first = urem i64 %rows, %height
  %z.first = udiv i64 %rows, %height
  br label %begin
begin:
  %number = phi i64 [%first, %entry], [%number.next, %next]
  %x = phi i64 [%x.first, %entry], [%x.next, %next]
  %y = phi i64 [%y.first, %entry], [%y.next, %next]
  %z = phi i64 [%z.first, %entry], [%z.next, %next]
  call void @mlirun_cpu_set_ids(ptr %block, i64 %x, i64 %y, i64 %z)
  switch i32 %schedule, label %together [i32 0, label %in.turn i32 3, label %once]
once:
  %is.first = icmp eq i64 %number, %first
  %last = sub i64 %end, 1
  %is.last = icmp eq i64 %number, %last
  %first.at = getelementptr %Block, ptr %block, i32 0, i32 6, i32 0
  store i1 %is.first, ptr %first.at
  %last.at = getelementptr %Block, ptr %block, i32 0, i32 6, i32 1
  store i1 %is.last, ptr %last.at
  %block.at = getelementptr %Thread, ptr %lone, i32 0, i32 1
  store ptr %block, ptr %block.at
  call void %start(ptr %values, ptr %lone)
  br label %next
in.turn:
  call void @mlirun_cpu_start(ptr %start, ptr %values, ptr %block, ptr %lone, i64 0)
  br label %next
together:
  call void @mlirun_cpu_start(ptr %start, ptr %values, ptr %block, ptr %many, i64 1)
  %has.subgroups = icmp eq i32 %schedule, 2
  call void @mlirun_cpu_finish(ptr %block, ptr %many, i1 %has.subgroups)
  br label %next
next:
  %x.more = add nuw nsw i64 %x, 1
  %row.ends = icmp eq i64 %x.more, %width
  %x.next = select i1 %row.ends, i64 0, i64 %x.more
  %y.step = zext i1 %row.ends to i64
  %y.more = add nuw nsw i64 %y, %y.step
  %plane.ends = icmp eq i64 %y.more, %height
  %y.next = select i1 %plane.ends, i64 0, i64 %y.more
  %z.step = zext i1 %plane.ends to i64
  %z.next = add nuw nsw i64 %z, %z.step
  %number.next = add nuw i64 %number, 1
  %more = icmp ult i64 %number.next, %end
  br i1 %more, label %begin, label %done
done:
  %frames = load ptr, ptr %frames.at
  call void @free(ptr %frames)
  ret void
}
