; What mbarriers, numbered barriers and waits for asynchronous work order, as vector clocks.
;
; A clock has a time for each agent of the block: its accesses before that time are known to be
; done. Each thread has one, and each barrier two: what its arrivals knew, and that as it was when
; it last opened. Times only rise, so what an earlier block has left in a clock means nothing.

define internal ptr @kept_zeros(ptr %s, ptr %at, i64 %words) {
entry:
  %known = load ptr, ptr %at
  %is.missing = icmp eq ptr %known, null
  br i1 %is.missing, label %make, label %done
make:
  %made = call ptr @calloc(i64 %words, i64 8)
  %bytes = shl i64 %words, 3
  call void @need_memory(ptr %made, i64 %bytes)
  store ptr %made, ptr %at
  %kept = call ptr @Checker.kept(ptr %s)
  %address = ptrtoint ptr %made to i64
  call void @append(ptr %kept, i64 %address)
  ret ptr %made
done:
  ret ptr %known
}

; The clocks are made on first use. Those of the threads come first.
define internal ptr @clock(ptr %s, i64 %number) {
  %at = call ptr @Checker.clocks(ptr %s)
  %table = call ptr @kept_zeros(ptr %s, ptr %at, i64 $CLOCK_COUNT)
  %slot = getelementptr ptr, ptr %table, i64 %number
  %clock = call ptr @kept_zeros(ptr %s, ptr %slot, i64 $CLOCK_WORDS)
  ret ptr %clock
}

define internal ptr @own_clock(ptr %s) {
  %thread = call i64 @Checker.thread(ptr %s)
  %clock = call ptr @clock(ptr %s, i64 %thread)
  ret ptr %clock
}

define internal ptr @barrier_clock(ptr %s, i64 %barrier, i1 %as.opened) {
  %pair = shl i64 %barrier, 1
  %which = zext i1 %as.opened to i64
  %place = or i64 %pair, %which
  %number = add i64 %place, $FIRST_BARRIER_CLOCK
  %clock = call ptr @clock(ptr %s, i64 %number)
  ret ptr %clock
}

; An agent's place in a clock.
define internal i64 @agent(ptr %s, i64 %kind, i64 %number) alwaysinline {
  %threads = call i64 @Checker.thread_count(ptr %s)
  %before = mul i64 %kind, %threads
  %agent = add i64 %before, %number
  ret i64 %agent
}

define internal i64 @kind_of(ptr %s, i64 %stamp) alwaysinline {
  %site = call i64 @site_of(i64 %stamp)
  %kinds = call ptr @Checker.agents(ptr %s)
  %kind = call i64 @word(ptr %kinds, i64 %site)
  ret i64 %kind
}

define internal i64 @agent_of(ptr %s, i64 %stamp) alwaysinline {
  %kind = call i64 @kind_of(ptr %s, i64 %stamp)
  %number = call i64 @thread_of(i64 %stamp)
  %agent = call i64 @agent(ptr %s, i64 %kind, i64 %number)
  ret i64 %agent
}

; That of the present thread's agent of a kind. A warpgroup's threads share their products.
define internal i64 @own_number(ptr %s, i64 %kind) alwaysinline {
  %thread = call i64 @Checker.thread(ptr %s)
  %leader = and i64 %thread, -128
  %is.shared = icmp eq i64 %kind, $PRODUCTS
  %number = select i1 %is.shared, i64 %leader, i64 %thread
  ret i64 %number
}

define internal i64 @own_agent(ptr %s, i64 %kind) alwaysinline {
  %number = call i64 @own_number(ptr %s, i64 %kind)
  %agent = call i64 @agent(ptr %s, i64 %kind, i64 %number)
  ret i64 %agent
}

define internal void @raise(ptr %clock, i64 %agent, i64 %time) alwaysinline {
  %before = call i64 @word(ptr %clock, i64 %agent)
  %later = call i64 @llvm.umax(i64 %before, i64 %time)
  call void @set_word(ptr %clock, i64 %agent, i64 %later)
  ret void
}

define internal void @join(ptr %s, ptr noalias %clock, ptr noalias %other) {
entry:
  %barriers = call ptr @Checker.barriers(ptr %s)
  %count = call i64 @List.count(ptr %barriers)
  %width = call i64 @agent(ptr %s, i64 $MBARRIER, i64 %count)
  br label %next
next:
  %agent = phi i64 [0, %entry], [%agent.next, %next]
  %time = call i64 @word(ptr %other, i64 %agent)
  call void @raise(ptr %clock, i64 %agent, i64 %time)
  %agent.next = add nuw i64 %agent, 1
  %more = icmp ult i64 %agent.next, %width
  br i1 %more, label %next, label %done
done:
  ret void
}

; The present thread has waited for an agent. The block's next barrier will tell the others.
define internal void @learn(ptr %s, i64 %agent, i64 %time) {
  %own = call ptr @own_clock(ptr %s)
  call void @raise(ptr %own, i64 %agent, i64 %time)
  %seen = call ptr @clock(ptr %s, i64 $SEEN_CLOCK)
  call void @raise(ptr %seen, i64 %agent, i64 %time)
  ret void
}

define internal void @tell_block(ptr %s) {
  %seen = call ptr @clock(ptr %s, i64 $SEEN_CLOCK)
  %common = call ptr @clock(ptr %s, i64 $COMMON_CLOCK)
  call void @join(ptr %s, ptr %common, ptr %seen)
  ret void
}

; The lanes from `first` on that have met at `time` now know what each of them knew.
define internal void @tell_lanes(ptr %s, i64 %first, i64 %time) {
entry:
  %fenced = call ptr @Checker.fenced(ptr %s)
  %all = call ptr @clock(ptr %s, i64 $SPARE_CLOCK)
  %barriers = call ptr @Checker.barriers(ptr %s)
  %count = call i64 @List.count(ptr %barriers)
  %width = call i64 @agent(ptr %s, i64 $MBARRIER, i64 %count)
  %bytes = shl i64 %width, 3
  call void @llvm.memset(ptr %all, i8 0, i64 %bytes, i1 false)
  br label %look
look:
  %round = phi i64 [0, %entry], [%round.next, %next]
  %lane = urem i64 %round, 32
  %thread = add i64 %first, %lane
  %met = call i64 @word(ptr %fenced, i64 %thread)
  %is.here = icmp eq i64 %met, %time
  br i1 %is.here, label %here, label %next
here:
  %clock = call ptr @clock(ptr %s, i64 %thread)
  call void @raise(ptr %clock, i64 %thread, i64 %time)
  %gathers = icmp ult i64 %round, 32
  %into = select i1 %gathers, ptr %all, ptr %clock
  %from = select i1 %gathers, ptr %clock, ptr %all
  call void @join(ptr %s, ptr %into, ptr %from)
  br label %next
next:
  %round.next = add nuw i64 %round, 1
  %more = icmp ult i64 %round.next, 64
  br i1 %more, label %look, label %done
done:
  ret void
}

; For an access of this block: 0 if a clock orders it, 2 if it is an agent's and none does, and else
; -1, which leaves it to the block's barriers and subgroup ops.
define internal i64 @distance_by_clocks(ptr %s, i64 %stamp, i1 %is.load) alwaysinline {
entry:
  %time = lshr i64 %stamp, $TIME_SHIFT
  %kind = call i64 @kind_of(ptr %s, i64 %stamp)
  %agent = call i64 @agent_of(ptr %s, i64 %stamp)
  %own = call ptr @own_clock(ptr %s)
  %known = call i64 @word(ptr %own, i64 %agent)
  %is.known = icmp ugt i64 %known, %time
  br i1 %is.known, label %ordered, label %unknown
unknown:
  %is.thread = icmp eq i64 %kind, $THREAD
  br i1 %is.thread, label %of.thread, label %of.agent
of.thread:
  %loads = call i64 @agent(ptr %s, i64 $LOADS, i64 %agent)
  %loaded = call i64 @word(ptr %own, i64 %loads)
  %has.loaded = icmp ugt i64 %loaded, %time
  %is.over = and i1 %is.load, %has.loaded
  %verdict = select i1 %is.over, i64 0, i64 -1
  ret i64 %verdict
of.agent:
  %common = call ptr @clock(ptr %s, i64 $COMMON_CLOCK)
  %awaited = call i64 @word(ptr %common, i64 %agent)
  %is.awaited = icmp ugt i64 %awaited, %time
  %distance = select i1 %is.awaited, i64 0, i64 2
  ret i64 %distance
ordered:
  ret i64 0
}

; Barriers get their numbers as the block first uses them.
define internal i64 @barrier_at(ptr %s, i64 %address) {
entry:
  %barriers = call ptr @Checker.barriers(ptr %s)
  %count = call i64 @List.count(ptr %barriers)
  %addresses = call ptr @List.first(ptr %barriers)
  br label %next
next:
  %number = phi i64 [0, %entry], [%number.next, %look]
  %more = icmp ult i64 %number, %count
  br i1 %more, label %look, label %add
look:
  %other = call i64 @word(ptr %addresses, i64 %number)
  %number.next = add nuw i64 %number, 1
  %is.same = icmp eq i64 %other, %address
  br i1 %is.same, label %done, label %next
add:
  call void @append(ptr %barriers, i64 %address)
  %is.too.many = icmp uge i64 %count, $MOST_THREADS
  br i1 %is.too.many, label %refuse, label %done
refuse:
  call i64 @ask(i64 $TOO_MANY_BARRIERS, i64 0, i64 0, i64 0)
  br label %done
done:
  ret i64 %number
}

; An arrival passes on all that the thread knows, and the loads of the lanes that it has met since.
define void @__mlirun_check_release(i64 %address) {
entry:
  %s = call ptr @state()
  %barrier = call i64 @barrier_at(ptr %s, i64 %address)
  %clock = call ptr @barrier_clock(ptr %s, i64 %barrier, i1 false)
  %own = call ptr @own_clock(ptr %s)
  call void @join(ptr %s, ptr %clock, ptr %own)
  %thread = call i64 @Checker.thread(ptr %s)
  %time = call i64 @tick(ptr %s)
  call void @raise(ptr %clock, i64 %thread, i64 %time)
  %met = call ptr @Checker.met(ptr %s)
  %mine = call i64 @word(ptr %met, i64 %thread)
  %first = and i64 %thread, -32
  %past = add i64 %first, 32
  %threads = call i64 @Checker.thread_count(ptr %s)
  %end = call i64 @llvm.umin(i64 %past, i64 %threads)
  br label %next
next:
  %other = phi i64 [%first, %entry], [%other.next, %next]
  %theirs = call i64 @word(ptr %met, i64 %other)
  %both = call i64 @llvm.umin(i64 %mine, i64 %theirs)
  %loads = call i64 @agent(ptr %s, i64 $LOADS, i64 %other)
  call void @raise(ptr %clock, i64 %loads, i64 %both)
  %other.next = add nuw i64 %other, 1
  %more = icmp ult i64 %other.next, %end
  br i1 %more, label %next, label %done
done:
  ret void
}

define void @__mlirun_check_open(i64 %address) {
  %s = call ptr @state()
  %barrier = call i64 @barrier_at(ptr %s, i64 %address)
  %gathered = call ptr @barrier_clock(ptr %s, i64 %barrier, i1 false)
  %opened = call ptr @barrier_clock(ptr %s, i64 %barrier, i1 true)
  call void @join(ptr %s, ptr %opened, ptr %gathered)
  %time = call i64 @tick(ptr %s)
  %copies = call i64 @agent(ptr %s, i64 $MBARRIER, i64 %barrier)
  call void @raise(ptr %opened, i64 %copies, i64 %time)
  call void @Checker.set_last_barrier(ptr %s, i64 %time)
  ret void
}

define void @__mlirun_check_acquire(i64 %address) {
  %s = call ptr @state()
  %barrier = call i64 @barrier_at(ptr %s, i64 %address)
  %opened = call ptr @barrier_clock(ptr %s, i64 %barrier, i1 true)
  %own = call ptr @own_clock(ptr %s)
  call void @join(ptr %s, ptr %own, ptr %opened)
  %copies = call i64 @agent(ptr %s, i64 $MBARRIER, i64 %barrier)
  %time = call i64 @word(ptr %opened, i64 %copies)
  call void @learn(ptr %s, i64 %copies, i64 %time)
  ret void
}

; The next asynchronous accesses are those of the thread's agent of a kind, or of an mbarrier.
define void @__mlirun_check_act_as(i64 %kind, i64 %address) {
entry:
  %s = call ptr @state()
  %own = call i64 @own_number(ptr %s, i64 %kind)
  %is.counted = icmp eq i64 %kind, $MBARRIER
  br i1 %is.counted, label %counted, label %done
counted:
  %barrier = call i64 @barrier_at(ptr %s, i64 %address)
  br label %done
done:
  %actor = phi i64 [%own, %entry], [%barrier, %counted]
  call void @Checker.set_actor(ptr %s, i64 %actor)
  ret void
}

; Behind its clock, a thread has for each kind a count of its groups, and the times of the last.
define internal ptr @groups(ptr %s, i64 %kind) {
  %own = call ptr @own_clock(ptr %s)
  %all = getelementptr i64, ptr %own, i64 $MOST_AGENTS
  %groups = getelementptr {i64, [$KEPT_GROUPS x i64]}, ptr %all, i64 %kind
  ret ptr %groups
}

define internal ptr @group_at(ptr %groups, i64 %number) alwaysinline {
  %slot = urem i64 %number, $KEPT_GROUPS
  %at = getelementptr {i64, [$KEPT_GROUPS x i64]}, ptr %groups, i64 0, i32 1, i64 %slot
  ret ptr %at
}

; Gives the group's time.
define i64 @__mlirun_check_commit(i64 %kind) {
  %s = call ptr @state()
  %groups = call ptr @groups(ptr %s, i64 %kind)
  %before = load i64, ptr %groups
  %count = add i64 %before, 1
  store i64 %count, ptr %groups
  %time = call i64 @tick(ptr %s)
  %at = call ptr @group_at(ptr %groups, i64 %count)
  store i64 %time, ptr %at
  ret i64 %time
}

define void @__mlirun_check_await(i64 %kind, i64 %in.flight) {
  %s = call ptr @state()
  %groups = call ptr @groups(ptr %s, i64 %kind)
  %count = load i64, ptr %groups
  %number = sub i64 %count, %in.flight
  %at = call ptr @group_at(ptr %groups, i64 %number)
  %kept = load i64, ptr %at
  %is.kept = icmp ult i64 %in.flight, $KEPT_GROUPS
  %time = select i1 %is.kept, i64 %kept, i64 0
  %agent = call i64 @own_agent(ptr %s, i64 %kind)
  call void @learn(ptr %s, i64 %agent, i64 %time)
  ret void
}

; Whether the thread itself has waited for its group of that time.
define i64 @__mlirun_check_has_awaited(i64 %kind, i64 %time) {
  %s = call ptr @state()
  %own = call ptr @own_clock(ptr %s)
  %agent = call i64 @own_agent(ptr %s, i64 %kind)
  %known = call i64 @word(ptr %own, i64 %agent)
  %has = icmp uge i64 %known, %time
  %answer = zext i1 %has to i64
  ret i64 %answer
}

define void @__mlirun_check_fence_proxy() {
  %s = call ptr @state()
  %time = call i64 @tick(ptr %s)
  call void @Checker.set_last_proxy_fence(ptr %s, i64 %time)
  ret void
}

; Tensor cores and the copy engine may not see a thread's store in workgroup memory before a fence.
define internal void @check_fenced(ptr %s, ptr %buffer, i64 %write, i64 %access) noinline {
entry:
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.local = call i1 @has(i64 %flags, i64 $WORKGROUP)
  %kind = call i64 @kind_of(ptr %s, i64 %write)
  %is.of.thread = icmp ne i64 %kind, $MBARRIER
  %time = lshr i64 %write, $TIME_SHIFT
  %fence = call i64 @Checker.last_proxy_fence(ptr %s)
  %block = call i64 @Checker.block(ptr %s)
  %since = call i64 @llvm.umax(i64 %fence, i64 %block)
  %is.recent = icmp uge i64 %time, %since
  %needs.fence = and i1 %is.local, %is.of.thread
  %lacks.it = and i1 %needs.fence, %is.recent
  br i1 %lacks.it, label %report, label %done
report:
  call void @fault(i64 $UNFENCED, i64 %access, ptr %buffer, i64 %write)
  br label %done
done:
  ret void
}
