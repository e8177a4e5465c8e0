; Which thread runs, and what its meetings order. Blocks run on the calling thread.

define internal ptr @record_of(ptr %s, i64 %number) alwaysinline {
  %threads = call ptr @Checker.threads(ptr %s)
  %thread = call ptr @Thread.at(ptr %threads, i64 %number)
  ret ptr %thread
}

define internal ptr @own_record(ptr %s) alwaysinline {
  %number = call i64 @Checker.thread(ptr %s)
  %thread = call ptr @record_of(ptr %s, i64 %number)
  ret ptr %thread
}

define internal i1 @has_agents(ptr %s) alwaysinline {
  %abilities = call i64 @Checker.abilities(ptr %s)
  %has = call i1 @has(i64 %abilities, i64 $USES_AGENTS)
  ret i1 %has
}

define internal i64 @tick(ptr %s) alwaysinline {
  %before = call i64 @Checker.time(ptr %s)
  %time = add i64 %before, 1
  call void @Checker.set_time(ptr %s, i64 %time)
  ret i64 %time
}

define void @__mlirun_check_resume(i64 %thread, i64 %block) {
entry:
  %s = call ptr @state()
  call void @Checker.set_thread(ptr %s, i64 %thread)
  call void @Checker.set_proved(ptr %s, i64 0)
  %current = call i64 @Checker.block_number(ptr %s)
  %is.same = icmp eq i64 %block, %current
  br i1 %is.same, label %done, label %switch
switch:
  call i64 @ask(i64 $SWITCH, i64 %block, i64 0, i64 0)
  br label %done
done:
  ret void
}

; Two loads stand for those between them if no thread can come to follow both, but not the others.
define internal i64 @covering_distance(i64 %abilities) alwaysinline {
  %meets = call i1 @has(i64 %abilities, i64 $MEETS_IN_SUBGROUPS)
  %if.meeting = select i1 %meets, i64 2, i64 1
  %has.agents = call i1 @has(i64 %abilities, i64 $USES_AGENTS)
  %with.agents = select i1 %has.agents, i64 3, i64 %if.meeting
  %hands.over = call i1 @has(i64 %abilities, i64 $HANDS_OVER)
  %distance = select i1 %hands.over, i64 4, i64 %with.agents
  ret i64 %distance
}

define internal void @begin_phase(ptr %s) alwaysinline {
  %time = call i64 @tick(ptr %s)
  call void @Checker.set_phase(ptr %s, i64 %time)
  call void @Checker.set_last_barrier(ptr %s, i64 %time)
  ret void
}

define internal void @begin_block(ptr %s, i64 %abilities) {
entry:
  %number = call i64 @Checker.block_count(ptr %s)
  %paused = call i64 @Checker.paused(ptr %s)
  %has.ended = icmp eq i64 %paused, 0
  %turns = call i64 @Checker.turn_count(ptr %s)
  %was.whole = icmp eq i64 %turns, 0
  %is.free = and i1 %has.ended, %was.whole
  br i1 %is.free, label %begin, label %switch
switch:
  call i64 @ask(i64 $SWITCH, i64 %number, i64 0, i64 0)
  br label %begin
begin:
  call void @Checker.set_block_number(ptr %s, i64 %number)
  %count = add i64 %number, 1
  call void @Checker.set_block_count(ptr %s, i64 %count)
  call void @begin_phase(ptr %s)
  %time = call i64 @Checker.time(ptr %s)
  call void @Checker.set_block(ptr %s, i64 %time)
  %blocks = call ptr @Checker.blocks(ptr %s)
  call void @append(ptr %blocks, i64 %time)
  call void @Checker.set_abilities(ptr %s, i64 %abilities)
  %agents = and i64 %abilities, $USES_AGENTS
  call void @Checker.set_is_intricate(ptr %s, i64 %agents)
  %covering = call i64 @covering_distance(i64 %abilities)
  call void @Checker.set_covering(ptr %s, i64 %covering)
  %barriers = call ptr @Checker.barriers(ptr %s)
  call void @List.set_count(ptr %barriers, i64 0)
  ret void
}

; Gives the block's number. Its threads start one after another.
define i64 @__mlirun_check_start(i64 %thread, i64 %abilities) {
entry:
  %s = call ptr @state()
  %is.first = icmp eq i64 %thread, 0
  br i1 %is.first, label %block, label %done
block:
  call void @begin_block(ptr %s, i64 %abilities)
  br label %done
done:
  %number = call i64 @Checker.block_number(ptr %s)
  call void @__mlirun_check_resume(i64 %thread, i64 %number)
  %record = call ptr @own_record(ptr %s)
  store [$THREAD_WORDS x i64] zeroinitializer, ptr %record
  ret i64 %number
}

; Barriers. Their sites rise in the order of the code.

; The thread is at this barrier, or at work beyond it.
define void @__mlirun_check_reach(i64 %site) {
  %s = call ptr @state()
  %thread = call ptr @own_record(ptr %s)
  %before = call i64 @Thread.furthest(ptr %thread)
  %furthest = call i64 @llvm.umax(i64 %before, i64 %site)
  call void @Thread.set_furthest(ptr %thread, i64 %furthest)
  ret void
}

define void @__mlirun_check_arrive(i64 %site) {
  call void @__mlirun_check_reach(i64 %site)
  %s = call ptr @state()
  %thread = call ptr @own_record(ptr %s)
  call void @Thread.set_barrier(ptr %thread, i64 %site)
  ret void
}

; If threads wait at different barriers, only those at the earliest go on. The others wait again,
; as their author will have meant, so one mistake does not bring a train of reports. A thread that
; has ended short of the barrier is not missed, unless the barrier `needs.all`.
define i1 @__mlirun_check_must_wait(i64 %site, i1 %needs.all) {
entry:
  %s = call ptr @state()
  %thread = call ptr @own_record(ptr %s)
  %count = call i64 @Checker.thread_count(ptr %s)
  %own = call i64 @Thread.barrier(ptr %thread)
  %is.settled = icmp eq i64 %own, 0
  br i1 %is.settled, label %done, label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %look]
  %least = phi i64 [-1, %entry], [%least.now, %look]
  %agree = phi i1 [true, %entry], [%agree.now, %look]
  %record = call ptr @record_of(ptr %s, i64 %i)
  %other = call i64 @Thread.barrier(ptr %record)
  %less.one = sub i64 %other, 1  ; So that a thread which has ended comes last.
  %least.now = call i64 @llvm.umin(i64 %least, i64 %less.one)
  %is.same = icmp eq i64 %other, %site
  %has.ended = icmp eq i64 %other, 0
  %furthest = call i64 @Thread.furthest(ptr %record)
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
  %j = phi i64 [0, %judge], [0, %report], [%j.next, %release]
  %freed = call ptr @record_of(ptr %s, i64 %j)
  call void @Thread.set_barrier(ptr %freed, i64 0)
  %j.next = add nuw i64 %j, 1
  %frees.more = icmp ult i64 %j.next, %count
  br i1 %frees.more, label %release, label %open
open:
  call void @Checker.set_released(ptr %s, i64 %earliest)
  call void @begin_phase(ptr %s)
  %has.agents = call i1 @has_agents(ptr %s)
  br i1 %has.agents, label %tell, label %done
tell:
  call void @tell_block(ptr %s)
  br label %done
done:
  %released = call i64 @Checker.released(ptr %s)
  %must.wait = icmp ne i64 %released, %site
  ret i1 %must.wait
}

; Subgroup ops.

define void @__mlirun_check_offer(i64 %site, i32 %origin) {
  %s = call ptr @state()
  %thread = call ptr @own_record(ptr %s)
  call void @Thread.set_subgroup_op(ptr %thread, i64 %site)
  %wide = zext i32 %origin to i64
  call void @Thread.set_offered(ptr %thread, i64 %wide)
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
  %lane = call ptr @record_of(ptr %s, i64 %i)
  call void @Thread.set_taken(ptr %lane, i64 -1)
  %other = call i64 @Thread.subgroup_op(ptr %lane)
  %is.same = icmp eq i64 %other, %site
  %exists = icmp ult i64 %i, %count
  %is.here = and i1 %is.same, %exists
  br i1 %is.here, label %here, label %next
here:
  call void @Thread.set_subgroup_op(ptr %lane, i64 0)
  %origin = call i64 @Thread.offered(ptr %lane)
  call void @Thread.set_taken(ptr %lane, i64 %origin)
  call void @set_word(ptr %met, i64 %i, i64 %time)
  call void @set_word(ptr %fenced, i64 %i, i64 %time)
  br label %next
next:
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, %end
  br i1 %more, label %look, label %have.met
have.met:
  %has.agents = call i1 @has_agents(ptr %s)
  %shares.news = and i1 %is.fence, %has.agents
  br i1 %shares.news, label %tell, label %done
tell:
  call void @tell_lanes(ptr %s, i64 %first, i64 %time)
  br label %done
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
  %record = call ptr @own_record(ptr %s)
  %own = call i64 @Thread.subgroup_op(ptr %record)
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
  %other = call ptr @record_of(ptr %s, i64 %source)
  %taken = call i64 @Thread.taken(ptr %other)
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
