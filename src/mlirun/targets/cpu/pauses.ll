; The schedule of kernels whose threads pause until others have done something. It is appended to
; `threads.ll` for a module that has one.
;
; A paused thread's meeting is -3. It offers 1 if it is stuck, which means that it has done nothing
; since its last pause, and 2 if it may be waiting for another block. Further blocks start only for
; the sake of such a thread, and then the blocks take turns. If it offers 4, its block is dropped.

; A block that has started: the next such block, its record and its threads. Its memory follows.
%Resident = type {ptr, %Block, [0 x %Thread]}

define internal i1 @mlirun_cpu_is_hopeless(ptr %thread) alwaysinline {
  %block = call ptr @mlirun_cpu_block(ptr %thread)
  %at = getelementptr %Block, ptr %block, i32 0, i32 7
  %is = load i1, ptr %at
  ret i1 %is
}

; The paused threads of a block: their number, and what any and all of them offer.
%Paused = type {i64, i32, i32}

define internal %Paused @mlirun_cpu_paused(ptr %threads, i64 %count) alwaysinline {
entry:
  br label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %look]
  %number = phi i64 [0, %entry], [%number.now, %look]
  %any = phi i32 [0, %entry], [%any.now, %look]
  %all = phi i32 [-1, %entry], [%all.now, %look]
  %meeting.at = getelementptr %Thread, ptr %threads, i64 %i, i32 4
  %meeting = load i32, ptr %meeting.at
  %offer.at = getelementptr %Thread, ptr %threads, i64 %i, i32 5
  %offer = load i32, ptr %offer.at
  %is.paused = icmp eq i32 %meeting, -3
  %one = zext i1 %is.paused to i64
  %number.now = add i64 %number, %one
  %for.any = select i1 %is.paused, i32 %offer, i32 0
  %any.now = or i32 %any, %for.any
  %for.all = select i1 %is.paused, i32 %offer, i32 -1
  %all.now = and i32 %all, %for.all
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %look, label %done
done:
  %with.number = insertvalue %Paused poison, i64 %number.now, 0
  %with.any = insertvalue %Paused %with.number, i32 %any.now, 1
  %paused = insertvalue %Paused %with.any, i32 %all.now, 2
  ret %Paused %paused
}

; Runs a block until it has ended, or its threads that could go on are all paused.
define internal %Paused @mlirun_cpu_run_to_pause(ptr %block, ptr %threads, i64 %count) {
entry:
  br label %round
round:
  call i1 @mlirun_cpu_settle_all(ptr %block, ptr %threads, i1 true)
  %paused = call %Paused @mlirun_cpu_paused(ptr %threads, i64 %count)
  %number = extractvalue %Paused %paused, 0
  %has.paused = icmp ne i64 %number, 0
  br i1 %has.paused, label %done, label %barrier
barrier:
  %any = call i1 @mlirun_cpu_resume(ptr %threads, i64 %count, i32 -2)
  br i1 %any, label %round, label %done
done:
  ret %Paused %paused
}

; Runs a block until it has ended, is stuck, or has long been polling. The bits of the result say:
; 1, it got further; 2, it may be waiting for another block; 4, it has not ended. Then a thread is
; paused, which is how the checker knows. A subgroup's meetings wait for its paused lanes, unless
; the block is `desperate`: then those may be what the lanes wait for.
define internal i32 @mlirun_cpu_turn(ptr %resident, i1 %desperate) {
entry:
  %block = getelementptr %Resident, ptr %resident, i32 0, i32 1
  %threads = getelementptr %Resident, ptr %resident, i32 0, i32 2
  %count = call i64 @mlirun_cpu_thread_count(ptr %block)
  %patient = xor i1 %desperate, true
  %has.met = call i1 @mlirun_cpu_settle_all(ptr %block, ptr %threads, i1 %patient)
  %met = zext i1 %has.met to i32
  %first = call %Paused @mlirun_cpu_run_to_pause(ptr %block, ptr %threads, i64 %count)
  br label %round
round:
  %before = phi %Paused [%first, %entry], [%after, %wake]
  %progress = phi i32 [%met, %entry], [1, %wake]
  %polls = phi i32 [0, %entry], [%polls.now, %wake]
  %number = extractvalue %Paused %before, 0
  %offers = extractvalue %Paused %before, 1
  %is.over = icmp eq i64 %number, 0
  %has.failed = icmp uge i32 %offers, 4
  %ends = or i1 %is.over, %has.failed
  br i1 %ends, label %ended, label %paused
ended:
  ret i32 1
paused:
  %polled = and i32 %offers, 2
  %polls.now = add i32 %polls, %polled
  %may.stay = icmp ule i32 %polls.now, 8
  br i1 %may.stay, label %wake, label %done
wake:
  call i1 @mlirun_cpu_resume(ptr %threads, i64 %count, i32 -3)
  %after = call %Paused @mlirun_cpu_run_to_pause(ptr %block, ptr %threads, i64 %count)
  %number.after = extractvalue %Paused %after, 0
  %are.back = icmp eq i64 %number.after, %number
  %common = extractvalue %Paused %after, 2
  %say.stuck = trunc i32 %common to i1
  %is.stuck = and i1 %are.back, %say.stuck
  br i1 %is.stuck, label %done, label %round
done:
  %news = or i32 %progress, %polled
  %all = or i32 %news, 4
  ret i32 %all
}

define internal ptr @mlirun_cpu_admit(
    ptr %start, ptr %values, ptr %model, i64 %number, i64 %shared.bytes) {
  %count = call i64 @mlirun_cpu_thread_count(ptr %model)
  %end = getelementptr %Resident, ptr null, i32 0, i32 2, i64 %count
  %own.bytes = ptrtoint ptr %end to i64
  %least = add i64 %own.bytes, 1023
  %offset = and i64 %least, -1024
  %unrounded = add i64 %least, %shared.bytes
  %ample = add i64 %unrounded, 1023
  %bytes = and i64 %ample, -1024
  %resident = call ptr @aligned_alloc(i64 1024, i64 %bytes)
  store ptr null, ptr %resident
  %block = getelementptr %Resident, ptr %resident, i32 0, i32 1
  %copy = load %Block, ptr %model
  %memory = getelementptr i8, ptr %resident, i64 %offset
  call void @llvm.memset(ptr %memory, i8 0, i64 %shared.bytes, i1 false)
  %with.memory = insertvalue %Block %copy, ptr %memory, 2
  %without.frames = insertvalue %Block %with.memory, ptr null, 3
  %hopeful = insertvalue %Block %without.frames, i1 false, 7
  store %Block %hopeful, ptr %block
  %width = call i64 @mlirun_cpu_size(ptr %block, i32 0)
  %height = call i64 @mlirun_cpu_size(ptr %block, i32 1)
  %x = urem i64 %number, %width
  %rows = udiv i64 %number, %width
  %y = urem i64 %rows, %height
  %z = udiv i64 %rows, %height
  call void @mlirun_cpu_set_ids(ptr %block, i64 %x, i64 %y, i64 %z)
  %threads = getelementptr %Resident, ptr %resident, i32 0, i32 2
  call void @mlirun_cpu_start(ptr %start, ptr %values, ptr %block, ptr %threads, i64 1)
  ret ptr %resident
}

; Takes the block that `link` points at off the list.
define internal void @mlirun_cpu_dismiss(ptr %link) {
  %resident = load ptr, ptr %link
  %next = load ptr, ptr %resident
  store ptr %next, ptr %link
  %frames.at = getelementptr %Resident, ptr %resident, i32 0, i32 1, i32 3
  %frames = load ptr, ptr %frames.at
  call void @free(ptr %frames)
  call void @free(ptr %resident)
  ret void
}

; Nothing can go on. The first paused thread says so and ends, and all others are dropped.
define internal void @mlirun_cpu_give_up(ptr %list) {
entry:
  %first = load ptr, ptr %list
  %hopeless.at = getelementptr %Resident, ptr %first, i32 0, i32 1, i32 7
  store i1 true, ptr %hopeless.at
  br label %tell
tell:
  %i = phi i64 [0, %entry], [%i.next, %tell]
  %thread = getelementptr %Resident, ptr %first, i32 0, i32 2, i64 %i
  %was.paused = call i1 @mlirun_cpu_resume(ptr %thread, i64 1, i32 -3)
  %i.next = add nuw i64 %i, 1
  br i1 %was.paused, label %drop, label %tell
drop:
  call void @mlirun_cpu_dismiss(ptr %list)
  %next = load ptr, ptr %list
  %is.last = icmp eq ptr %next, null
  br i1 %is.last, label %done, label %drop
done:
  ret void
}

; Like `mlirun_cpu_run`. Each sweep gives all blocks a turn and, if one polls, doubles their number,
; up to what an H100 holds at once. Blocks beyond the range are meant for other CPU threads, so it
; takes those only after many sweeps in which none has ended.
define internal void @mlirun_cpu_run_pausing(
    ptr %start, ptr %values, ptr %launch, i64 %first, i64 %given.end, i64 %static.bytes,
    i32 %schedule, i64 %known.x, i64 %known.y, i64 %known.z, ptr %next) {
entry:
  %model = alloca %Block
  %list = alloca ptr
  store ptr null, ptr %list
  %bytes = call i64 @mlirun_cpu_prepare(
      ptr %model, ptr %launch, i64 %static.bytes, i64 %known.x, i64 %known.y, i64 %known.z)
  %count = call i64 @mlirun_cpu_thread_count(ptr %model)
  %least = call i64 @llvm.umax(i64 %count, i64 64)
  %most = udiv i64 270336, %least
  br label %sweep
sweep:
  %begun = phi i64 [%first, %entry], [%number, %go.on], [%taken, %take]
  %end = phi i64 [%given.end, %entry], [%end, %go.on], [%taken.end, %take]
  %limit = phi i64 [1, %entry], [%limit.next, %go.on], [%limit.next, %take]
  %desperate = phi i1 [false, %entry], [%is.stuck, %go.on], [%is.stuck, %take]
  %vain.before = phi i64 [0, %entry], [%vain.next, %go.on], [0, %take]
  br label %look
look:
  %link = phi ptr [%list, %sweep], [%link, %ended], [%resident, %stays]
  %number = phi i64 [%begun, %sweep], [%number.now, %ended], [%number.now, %stays]
  %staying = phi i64 [0, %sweep], [%staying, %ended], [%staying.next, %stays]
  %news = phi i32 [0, %sweep], [%news.now, %ended], [%news.now, %stays]
  %vain = phi i64 [%vain.before, %sweep], [0, %ended], [%vain, %stays]
  %known = load ptr, ptr %link
  %is.last = icmp eq ptr %known, null
  br i1 %is.last, label %at.end, label %turn
at.end:
  %has.more = icmp ult i64 %number, %end
  %has.room = icmp ult i64 %staying, %limit
  %admits = and i1 %has.more, %has.room
  br i1 %admits, label %admit, label %swept
admit:
  %fresh = call ptr @mlirun_cpu_admit(ptr %start, ptr %values, ptr %model, i64 %number, i64 %bytes)
  store ptr %fresh, ptr %link
  %number.next = add nuw i64 %number, 1
  br label %turn
turn:
  %resident = phi ptr [%known, %look], [%fresh, %admit]
  %number.now = phi i64 [%number, %look], [%number.next, %admit]
  %started = phi i32 [0, %look], [1, %admit]
  %own = call i32 @mlirun_cpu_turn(ptr %resident, i1 %desperate)
  %with.start = or i32 %own, %started
  %news.now = or i32 %news, %with.start
  %goes.on = icmp uge i32 %own, 4
  br i1 %goes.on, label %stays, label %ended
ended:
  call void @mlirun_cpu_dismiss(ptr %link)
  br label %look
stays:
  %staying.next = add nuw i64 %staying, 1
  br label %look
swept:
  %is.empty = icmp eq i64 %staying, 0
  br i1 %is.empty, label %done, label %judge
judge:
  %polling = and i32 %news, 2
  %polls = icmp ne i32 %polling, 0
  %doubled = shl i64 %staying, 1
  %capped = call i64 @llvm.umin(i64 %doubled, i64 %most)
  %limit.next = select i1 %polls, i64 %capped, i64 %staying
  %may.grow = icmp ugt i64 %limit.next, %staying
  %grows = and i1 %may.grow, %has.more
  %has.moved = trunc i32 %news to i1
  %has.hope = or i1 %has.moved, %grows
  %is.stuck = xor i1 %has.hope, true
  %is.hopeless = and i1 %is.stuck, %desperate
  br i1 %is.hopeless, label %give.up, label %go.on
go.on:
  %vain.next = add i64 %vain, 1
  %is.long = icmp uge i64 %vain, 16
  %is.short = xor i1 %may.grow, %grows
  %takes = and i1 %is.long, %is.short
  br i1 %takes, label %take, label %sweep
take:
  %wanted = sub i64 %limit.next, %staying
  %taken = atomicrmw add ptr %next, i64 %wanted monotonic
  %past = add i64 %taken, %wanted
  %grid.x = call i64 @mlirun_cpu_size(ptr %model, i32 0)
  %grid.y = call i64 @mlirun_cpu_size(ptr %model, i32 1)
  %grid.z = call i64 @mlirun_cpu_size(ptr %model, i32 2)
  %plane = mul i64 %grid.x, %grid.y
  %blocks = call i64 @llvm.umul.fix.sat(i64 %plane, i64 %grid.z, i32 0)
  %taken.end = call i64 @llvm.umin(i64 %past, i64 %blocks)
  br label %sweep
give.up:
  call void @mlirun_cpu_give_up(ptr %list)
  br label %done
done:
  ret void
}
