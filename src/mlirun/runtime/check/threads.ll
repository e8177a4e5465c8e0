; Which thread runs, and what its meetings order. Blocks run one after another on the calling
; thread.

; The site of each one's barrier.
@mlirun_check_waiting = global [$MOST_THREADS x i64] zeroinitializer
@furthest = internal global [$MOST_THREADS x i64] zeroinitializer  ; The last that each has come to.
@released = internal global i64 0

; For each thread: the subgroup op that it waits at, the origin that it offers, and that origin as
; it was when they met.
@pending = internal global [$MOST_THREADS x i64] zeroinitializer
@offered = internal global [$MOST_THREADS x i64] zeroinitializer
@taken = internal global [$MOST_THREADS x i64] zeroinitializer

define internal i64 @tick(ptr %s) alwaysinline {
  %before = call i64 @Checker.time(ptr %s)
  %time = add i64 %before, 1
  call void @Checker.set_time(ptr %s, i64 %time)
  ret i64 %time
}

define void @__mlirun_check_resume(i64 %thread) {
  %s = call ptr @state()
  call void @Checker.set_thread(ptr %s, i64 %thread)
  call void @Checker.set_proved(ptr %s, i64 0)
  call void @Checker.set_spins(ptr %s, i64 0)
  ret void
}

define void @__mlirun_check_start(i64 %thread) {
entry:
  call void @__mlirun_check_resume(i64 %thread)
  call void @set_word(ptr @mlirun_check_waiting, i64 %thread, i64 0)
  call void @set_word(ptr @furthest, i64 %thread, i64 0)
  call void @set_word(ptr @pending, i64 %thread, i64 0)
  %is.first = icmp eq i64 %thread, 0
  br i1 %is.first, label %block, label %done
block:
  %s = call ptr @state()
  %time = call i64 @tick(ptr %s)
  call void @Checker.set_block(ptr %s, i64 %time)
  call void @Checker.set_phase(ptr %s, i64 %time)
  %last = call i64 @Checker.block_number(ptr %s)
  %number = add i64 %last, 1
  call void @Checker.set_block_number(ptr %s, i64 %number)
  %blocks = call ptr @Checker.blocks(ptr %s)
  call void @append(ptr %blocks, i64 %time)
  br label %done
done:
  ret void
}

; Barriers. Their sites rise in the order of the code.

; The thread is at this barrier, or at work beyond it.
define void @__mlirun_check_reach(i64 %site) {
  %s = call ptr @state()
  %thread = call i64 @Checker.thread(ptr %s)
  %before = call i64 @word(ptr @furthest, i64 %thread)
  %furthest = call i64 @llvm.umax(i64 %before, i64 %site)
  call void @set_word(ptr @furthest, i64 %thread, i64 %furthest)
  ret void
}

define void @__mlirun_check_arrive(i64 %site) {
  call void @__mlirun_check_reach(i64 %site)
  %s = call ptr @state()
  %thread = call i64 @Checker.thread(ptr %s)
  call void @set_word(ptr @mlirun_check_waiting, i64 %thread, i64 %site)
  ret void
}

; If threads wait at different barriers, only those at the earliest go on. The others wait again,
; as their author will have meant, so one mistake does not bring a train of reports. A thread that
; has ended short of the barrier is not missed, unless the barrier `needs.all`.
define i1 @__mlirun_check_must_wait(i64 %site, i1 %needs.all) {
entry:
  %s = call ptr @state()
  %thread = call i64 @Checker.thread(ptr %s)
  %count = call i64 @Checker.thread_count(ptr %s)
  %own = call i64 @word(ptr @mlirun_check_waiting, i64 %thread)
  %is.settled = icmp eq i64 %own, 0
  br i1 %is.settled, label %done, label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %look]
  %least = phi i64 [-1, %entry], [%least.now, %look]
  %agree = phi i1 [true, %entry], [%agree.now, %look]
  %other = call i64 @word(ptr @mlirun_check_waiting, i64 %i)
  %less.one = sub i64 %other, 1  ; So that a thread which has ended comes last.
  %least.now = call i64 @llvm.umin(i64 %least, i64 %less.one)
  %is.same = icmp eq i64 %other, %site
  %has.ended = icmp eq i64 %other, 0
  %furthest = call i64 @word(ptr @furthest, i64 %i)
  %is.short = icmp ult i64 %furthest, %site
  %has.left = and i1 %has.ended, %is.short
  %is.excused = select i1 %needs.all, i1 false, i1 %has.left
  %is.well = or i1 %is.same, %is.excused
  %agree.now = and i1 %agree, %is.well
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %look, label %judge
judge:
  %earliest = add i64 %least.now, 1
  br i1 %agree.now, label %release, label %report
report:
  call void @fault(i64 $BARRIER, i64 %earliest, ptr @nothing, i64 0)
  br label %release
release:
  store i64 %earliest, ptr @released
  %bytes = shl i64 %count, 3
  call void @llvm.memset(ptr @mlirun_check_waiting, i8 0, i64 %bytes, i1 false)
  %time = call i64 @tick(ptr %s)
  call void @Checker.set_phase(ptr %s, i64 %time)
  br label %done
done:
  %released = load i64, ptr @released
  %must.wait = icmp ne i64 %released, %site
  ret i1 %must.wait
}

; Subgroup ops.

define void @__mlirun_check_offer(i64 %site, i32 %origin) {
  %s = call ptr @state()
  %thread = call i64 @Checker.thread(ptr %s)
  call void @set_word(ptr @pending, i64 %thread, i64 %site)
  %wide = zext i32 %origin to i64
  call void @set_word(ptr @offered, i64 %thread, i64 %wide)
  ret void
}

; The first lane to go on does this for all that have met. The others find -1 for an origin.
define internal void @meet(ptr %s, i64 %site, i64 %first, i1 %is.fence) {
entry:
  %time = call i64 @tick(ptr %s)
  %met = call ptr @Checker.met(ptr %s)
  %fences = call ptr @Checker.fenced(ptr %s)
  %fenced = select i1 %is.fence, ptr %fences, ptr %met
  %lanes = call i64 @Checker.lanes(ptr %s)
  %end = add i64 %first, %lanes
  %count = call i64 @Checker.thread_count(ptr %s)
  br label %look
look:
  %i = phi i64 [%first, %entry], [%i.next, %next]
  call void @set_word(ptr @taken, i64 %i, i64 -1)
  %other = call i64 @word(ptr @pending, i64 %i)
  %is.same = icmp eq i64 %other, %site
  %exists = icmp ult i64 %i, %count
  %is.here = and i1 %is.same, %exists
  br i1 %is.here, label %here, label %next
here:
  call void @set_word(ptr @pending, i64 %i, i64 0)
  %origin = call i64 @word(ptr @offered, i64 %i)
  call void @set_word(ptr @taken, i64 %i, i64 %origin)
  call void @set_word(ptr %met, i64 %i, i64 %time)
  call void @set_word(ptr %fenced, i64 %i, i64 %time)
  br label %next
next:
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, %end
  br i1 %more, label %look, label %done
done:
  ret void
}

; The origin of what this thread has read from `lane`.
define i32 @__mlirun_check_take(i64 %site, i32 %lane, i1 %is.fence) {
entry:
  %s = call ptr @state()
  %thread = call i64 @Checker.thread(ptr %s)
  %lanes = call i64 @Checker.lanes(ptr %s)
  %high.bits = sub i64 0, %lanes
  %first = and i64 %thread, %high.bits
  %own = call i64 @word(ptr @pending, i64 %thread)
  %has.met = icmp eq i64 %own, 0
  br i1 %has.met, label %look, label %meet
meet:
  call void @meet(ptr %s, i64 %site, i64 %first, i1 %is.fence)
  br label %look
look:
  %wanted = sext i32 %lane to i64
  %exists = icmp ult i64 %wanted, %lanes
  br i1 %exists, label %read, label %absent
read:
  %source = add i64 %first, %wanted
  %taken = call i64 @word(ptr @taken, i64 %source)
  %is.absent = icmp eq i64 %taken, -1
  br i1 %is.absent, label %absent, label %present
present:
  %origin = trunc i64 %taken to i32
  ret i32 %origin
absent:
  store i64 %wanted, ptr @__mlirun_check_place
  %rank = shl i64 1, $RANK_SHIFT
  %access = or i64 %site, %rank
  %undefined = call i32 @__mlirun_check_define(i64 %access, i1 false)
  ret i32 %undefined
}

; Ends the run if a thread does nothing but look at one word, which no other gets a turn to change.
; Atomics count for more, since each is logged.
define internal void @count_spin(ptr %s, i64 %access, i64 %address) alwaysinline {
entry:
  %before = call i64 @Checker.spun_at(ptr %s)
  call void @Checker.set_spun_at(ptr %s, i64 %address)
  %is.again = icmp eq i64 %address, %before
  %is.atomic = call i1 @has(i64 %access, i64 $ATOMIC)
  %weight = select i1 %is.atomic, i64 64, i64 1
  %count = call i64 @Checker.spins(ptr %s)
  %more = add i64 %count, %weight
  %spins = select i1 %is.again, i64 %more, i64 0
  call void @Checker.set_spins(ptr %s, i64 %spins)
  %is.long = icmp uge i64 %spins, $MOST_SPINS
  br i1 %is.long, label %long, label %done
long:
  %block = call i64 @Checker.block_number(ptr %s)
  %is.on.host = icmp slt i64 %block, 0
  br i1 %is.on.host, label %done, label %stuck
stuck:
  %site = call i64 @site_of(i64 %access)
  call i64 @ask(i64 $SPINS, i64 %site, i64 0, i64 0)
  br label %done
done:
  ret void
}
