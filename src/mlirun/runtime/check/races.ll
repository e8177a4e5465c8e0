; Whether an earlier access is ordered before the present one.

define internal i64 @stamp(ptr %s, i64 %access) alwaysinline {
  %time = call i64 @Checker.time(ptr %s)
  %when = shl i64 %time, $TIME_SHIFT
  %thread = call i64 @Checker.thread(ptr %s)
  %actor = call i64 @Checker.actor(ptr %s)
  %is.async = call i1 @has(i64 %access, i64 $ASYNC)
  %number = select i1 %is.async, i64 %actor, i64 %thread
  %who = shl i64 %number, $THREAD_SHIFT
  %both = or i64 %when, %who
  %site = call i64 @site_of(i64 %access)
  %stamp = or i64 %both, %site
  ret i64 %stamp
}

define internal i64 @thread_of(i64 %stamp) alwaysinline {
  %high = lshr i64 %stamp, $THREAD_SHIFT
  %thread = urem i64 %high, $MOST_THREADS
  ret i64 %thread
}

; For a time before the current step. Python's last few answers are kept.
define internal i1 @follows(ptr %s, i64 %time) noinline {
entry:
  %answers = call ptr @Checker.answers(ptr %s)
  br label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %answer = call ptr @Answer.at(ptr %answers, i64 %i)
  %start = call i64 @Answer.start(ptr %answer)
  %end = call i64 @Answer.end(ptr %answer)
  %has.begun = icmp uge i64 %time, %start
  %goes.on = icmp ult i64 %time, %end
  %applies = and i1 %has.begun, %goes.on
  br i1 %applies, label %known, label %next
next:
  %i.next = add nuw i64 %i, 1
  %more = icmp ult i64 %i.next, $ANSWERS
  br i1 %more, label %look, label %ask
known:
  %kept = call i64 @Answer.is_ordered(ptr %answer)
  br label %done
ask:
  %fresh = call i64 @ask(i64 $FOLLOWS, i64 %time, i64 0, i64 0)
  br label %done
done:
  %is.ordered = phi i64 [%kept, %known], [%fresh, %ask]
  %follows = icmp ne i64 %is.ordered, 0
  ret i1 %follows
}

; For a block that has agents, or has taken turns with others. -1 if neither decides the distance.
define internal i64 @intricate_distance(ptr %s, i64 %stamp, i1 %is.load) noinline {
entry:
  %time = lshr i64 %stamp, $TIME_SHIFT
  %block = call i64 @Checker.block(ptr %s)
  %is.earlier = icmp ult i64 %time, %block
  br i1 %is.earlier, label %done, label %since.start
since.start:
  %is.foreign = call i1 @was_another_block(ptr %s, i64 %time)
  br i1 %is.foreign, label %done, label %own
own:
  %has.agents = call i1 @has_agents(ptr %s)
  br i1 %has.agents, label %by.clocks, label %done
by.clocks:
  %by = call i64 @distance_by_clocks(ptr %s, i64 %stamp, i1 %is.load)
  br label %done
done:
  %distance = phi i64 [-1, %entry], [3, %since.start], [-1, %own], [%by, %by.clocks]
  ret i64 %distance
}

; 0 if an access is ordered before the present without the help of atomics. Else 1 if it is of this
; subgroup, 2 of this block, 3 of this launch, and 4 of another step. `meetings` has the times of
; the subgroup ops that order this kind of access.
define internal i64 @distance(ptr %s, i64 %stamp, ptr %meetings, i1 %is.load) alwaysinline {
entry:
  %time = lshr i64 %stamp, $TIME_SHIFT
  %floor = call i64 @Checker.floor(ptr %s)
  %is.past = icmp ult i64 %time, %floor
  br i1 %is.past, label %ordered, label %choose
choose:
  %is.intricate = call i64 @Checker.is_intricate(ptr %s)
  %is.simple = icmp eq i64 %is.intricate, 0
  br i1 %is.simple, label %recent, label %intricate
intricate:
  %decided = call i64 @intricate_distance(ptr %s, i64 %stamp, i1 %is.load)
  %is.open = icmp eq i64 %decided, -1
  br i1 %is.open, label %recent, label %done
recent:
  %phase = call i64 @Checker.phase(ptr %s)
  %is.in.phase = icmp uge i64 %time, %phase
  br i1 %is.in.phase, label %in.phase, label %earlier
in.phase:
  %other = call i64 @thread_of(i64 %stamp)
  %thread = call i64 @Checker.thread(ptr %s)
  %apart = xor i64 %other, %thread
  %is.own = icmp eq i64 %apart, 0
  br i1 %is.own, label %ordered, label %in.block
in.block:
  %lanes = call i64 @Checker.lanes(ptr %s)
  %is.near = icmp ult i64 %apart, %lanes
  br i1 %is.near, label %in.subgroup, label %done
in.subgroup:
  %theirs = call i64 @word(ptr %meetings, i64 %other)
  %mine = call i64 @word(ptr %meetings, i64 %thread)
  %both = call i64 @llvm.umin(i64 %theirs, i64 %mine)
  %have.met = icmp ugt i64 %both, %time
  br i1 %have.met, label %ordered, label %done
earlier:
  %block = call i64 @Checker.block(ptr %s)
  %is.in.block = icmp uge i64 %time, %block
  br i1 %is.in.block, label %ordered, label %other.block
other.block:
  %step = call i64 @Checker.step(ptr %s)
  %is.in.step = icmp uge i64 %time, %step
  br i1 %is.in.step, label %done, label %other.step
other.step:
  %follows = call i1 @follows(ptr %s, i64 %time)
  br i1 %follows, label %ordered, label %done
ordered:
  ret i64 0
done:
  %distance = phi i64 [1, %in.subgroup], [2, %in.block], [3, %other.block], [4, %other.step],
      [%decided, %intricate]
  ret i64 %distance
}

; Any subgroup op orders a read before what follows, since the value has been fetched by then. Only
; `bar.warp.sync` and the loads and stores of matrices make a write visible.
define internal i64 @distance_of_read(ptr %s, i64 %stamp) alwaysinline {
  %meetings = call ptr @Checker.met(ptr %s)
  %distance = call i64 @distance(ptr %s, i64 %stamp, ptr %meetings, i1 true)
  ret i64 %distance
}

define internal i64 @distance_of_write(ptr %s, i64 %stamp) alwaysinline {
  %meetings = call ptr @Checker.fenced(ptr %s)
  %distance = call i64 @distance(ptr %s, i64 %stamp, ptr %meetings, i1 false)
  ret i64 %distance
}

; Whether a chain of atomics leads from an access to the present. The search is slow, so a site
; that has raced already is not given the benefit of it.
define internal i1 @is_handed_over(ptr %s, i64 %stamp, i64 %access) noinline {
entry:
  %atomics = call ptr @Checker.atomics(ptr %s)
  %count = call i64 @List.count(ptr %atomics)
  %has.none = icmp eq i64 %count, 0
  br i1 %has.none, label %no, label %recall
recall:
  %who = lshr i64 %stamp, $THREAD_SHIFT
  %proved = call i64 @Checker.proved(ptr %s)
  %is.proved = icmp eq i64 %who, %proved
  br i1 %is.proved, label %yes, label %unproved
unproved:
  %site = call i64 @site_of(i64 %access)
  %counter = call ptr @counter(i64 %site, i64 $RACE)
  %races = load i64, ptr %counter
  %has.raced = icmp ne i64 %races, 0
  br i1 %has.raced, label %no, label %ask
ask:
  %answer = call i64 @ask(i64 $IS_HANDED_OVER, i64 %stamp, i64 0, i64 0)
  %is.ordered = icmp ne i64 %answer, 0
  br i1 %is.ordered, label %yes, label %no
yes:
  call void @Checker.set_proved(ptr %s, i64 %who)
  ret i1 true
no:
  ret i1 false
}

define internal i1 @races(ptr %s, i64 %stamp, i64 %distance, i64 %access) alwaysinline {
entry:
  %is.ordered = icmp eq i64 %distance, 0
  br i1 %is.ordered, label %done, label %unordered
unordered:
  %is.handed.over = call i1 @is_handed_over(ptr %s, i64 %stamp, i64 %access)
  %races = xor i1 %is.handed.over, true
  ret i1 %races
done:
  ret i1 false
}

; `stamp` if it races with the present access; else `found`.
define internal i64 @rival(
    ptr %s, i64 %stamp, i64 %distance, i64 %access, i64 %found) alwaysinline {
  %races = call i1 @races(ptr %s, i64 %stamp, i64 %distance, i64 %access)
  %rival = select i1 %races, i64 %stamp, i64 %found
  ret i64 %rival
}

; Loads conflict with the last store and with atomics, and atomics with that store and with loads.
; Gives a stamp that the access races with, or else `found`.
define internal i64 @read_cell(
    ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access, i64 %found) alwaysinline {
entry:
  %write = load i64, ptr %cell
  %distance = call i64 @distance_of_write(ptr %s, i64 %write)
  %one = call i64 @rival(ptr %s, i64 %write, i64 %distance, i64 %access, i64 %found)
  %is.atomic = call i1 @has(i64 %access, i64 $ATOMIC)
  br i1 %is.atomic, label %atomic, label %load
atomic:
  %or.load = call i64 @rival_load(ptr %s, ptr %buffer, ptr %cell, i64 %access, i64 %one)
  call void @add_atomic(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access)
  ret i64 %or.load
load:
  %or.atomic = call i64 @rival_atomic(ptr %s, ptr %buffer, ptr %cell, i64 %access, i64 %one)
  call void @add_load(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access)
  %is.async = call i1 @has(i64 %access, i64 $ASYNC)
  %is.ordered = icmp eq i64 %distance, 0
  %may.be.stale = and i1 %is.async, %is.ordered
  br i1 %may.be.stale, label %async, label %done
async:
  call void @check_fenced(ptr %s, ptr %buffer, i64 %write, i64 %access)
  br label %done
done:
  ret i64 %or.atomic
}

; Unordered stores of the same bits are no race, with each other or with loads of those bits. They
; then count as loads too, so that each still conflicts with a store of other bits.
define internal i64 @write_cell(
    ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access, ptr %address, i64 %found) alwaysinline {
entry:
  %write = load i64, ptr %cell
  %distance = call i64 @distance_of_write(ptr %s, i64 %write)
  %races = call i1 @races(ptr %s, i64 %write, i64 %distance, i64 %access)
  %or.atomic = call i64 @rival_atomic(ptr %s, ptr %buffer, ptr %cell, i64 %access, i64 %found)
  %was.repeated = call i1 @has(i64 %write, i64 $REPEATED)
  %may.repeat = or i1 %races, %was.repeated
  br i1 %may.repeat, label %compare, label %replace
compare:
  %size = call i64 @size_of(i64 %access)
  %order = call i32 @memcmp(ptr %address, ptr @__mlirun_check_value, i64 %size)
  %is.same = icmp eq i32 %order, 0
  br i1 %is.same, label %repeat, label %replace
repeat:
  call void @repeat_write(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access)
  ret i64 %or.atomic
replace:
  %or.write = select i1 %races, i64 %write, i64 %or.atomic
  %rival = call i64 @rival_load(ptr %s, ptr %buffer, ptr %cell, i64 %access, i64 %or.write)
  store i64 %stamp, ptr %cell
  call void @set_word(ptr %cell, i64 1, i64 0)
  ret i64 %rival
}

define internal void @repeat_write(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access) noinline {
entry:
  %write = load i64, ptr %cell
  %repeated = or i64 %stamp, $REPEATED
  store i64 %repeated, ptr %cell
  %was.repeated = call i1 @has(i64 %write, i64 $REPEATED)
  br i1 %was.repeated, label %done, label %first
first:
  call void @remember_as_load(ptr %s, ptr %buffer, ptr %cell, i64 %write)
  br label %done
done:
  %as.load = call i64 @plain(i64 %stamp)
  call void @add_load(ptr %s, ptr %buffer, ptr %cell, i64 %as.load, i64 %access)
  ret void
}

define internal void @report_race(i64 %rival, i64 %access, ptr %buffer) alwaysinline {
entry:
  %is.alone = icmp eq i64 %rival, 0
  br i1 %is.alone, label %done, label %report
report:
  call void @fault(i64 $RACE, i64 %access, ptr %buffer, i64 %rival)
  br label %done
done:
  ret void
}

; Three words for `atomics.py`: the address, made odd in workgroup memory; the stamp; and when a
; barrier of the block last opened.
define internal void @log_atomic(ptr %s, i64 %access, ptr %buffer, ptr %cell) noinline {
  %atomics = call ptr @Checker.atomics(ptr %s)
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.local = call i1 @has(i64 %flags, i64 $WORKGROUP)
  %odd = zext i1 %is.local to i64
  %address = ptrtoint ptr %cell to i64
  %location = or i64 %address, %odd
  call void @append(ptr %atomics, i64 %location)
  %stamp = call i64 @stamp(ptr %s, i64 0)
  %acquires = and i64 %access, $ACQUIRES
  %marked = or i64 %stamp, %acquires
  call void @append(ptr %atomics, i64 %marked)
  %opened = call i64 @Checker.last_barrier(ptr %s)
  call void @append(ptr %atomics, i64 %opened)
  %time = call i64 @Checker.time(ptr %s)
  call void @Checker.set_last_atomic(ptr %s, i64 %time)
  ret void
}

; Freeing conflicts with every access.
define internal void @check_unused(ptr %s, ptr %buffer, i64 %site) {
entry:
  %shadow = call ptr @Buffer.shadow(ptr %buffer)
  %count = call i64 @cell_count(ptr %buffer)
  %floor = call i64 @Checker.floor(ptr %s)
  %block = call i64 @Checker.block(ptr %s)
  %is.all.past = icmp uge i64 %floor, %block
  br i1 %is.all.past, label %done, label %next
next:
  %i = phi i64 [0, %entry], [%i.next, %look]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %look, label %done
look:
  %cell = getelementptr [2 x i64], ptr %shadow, i64 %i
  %write = load i64, ptr %cell
  %distance = call i64 @distance_of_read(ptr %s, i64 %write)
  %one = call i64 @rival(ptr %s, i64 %write, i64 %distance, i64 %site, i64 0)
  %or.load = call i64 @rival_load(ptr %s, ptr %buffer, ptr %cell, i64 %site, i64 %one)
  %rival = call i64 @rival_atomic(ptr %s, ptr %buffer, ptr %cell, i64 %site, i64 %or.load)
  %i.next = add nuw i64 %i, 1
  %races = icmp ne i64 %rival, 0
  br i1 %races, label %report, label %next
report:
  call void @fault(i64 $EARLY_FREE, i64 %site, ptr %buffer, i64 %rival)
  br label %done
done:
  ret void
}
