; Whether an earlier access is ordered before the present one, and what a cell remembers.

define internal i64 @stamp(ptr %s, i64 %access) alwaysinline {
  %time = call i64 @Checker.time(ptr %s)
  %when = shl i64 %time, $TIME_SHIFT
  %thread = call i64 @Checker.thread(ptr %s)
  %who = shl i64 %thread, $THREAD_SHIFT
  %both = or i64 %when, %who
  %kept = or i64 $SITE_MASK, $ATOMIC
  %what = and i64 %access, %kept
  %stamp = or i64 %both, %what
  ret i64 %stamp
}

; The bit that marks an atomic among reads means `REPEATED` in a write.
define internal i64 @without_atomic(i64 %stamp) alwaysinline {
  %others = xor i64 $ATOMIC, -1
  %plain = and i64 %stamp, %others
  ret i64 %plain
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

; 0 if an access is ordered before the present without the help of atomics. Else 1 if it is of this
; subgroup, 2 of this block, 3 of this launch, and 4 of another step. `meetings` has the times of
; the subgroup ops that order this kind of access.
define internal i64 @distance(ptr %s, i64 %stamp, ptr %meetings) alwaysinline {
entry:
  %time = lshr i64 %stamp, $TIME_SHIFT
  %floor = call i64 @Checker.floor(ptr %s)
  %is.past = icmp ult i64 %time, %floor
  br i1 %is.past, label %ordered, label %recent
recent:
  %phase = call i64 @Checker.phase(ptr %s)
  %is.in.phase = icmp uge i64 %time, %phase
  br i1 %is.in.phase, label %in.phase, label %earlier
in.phase:
  %high = lshr i64 %stamp, $THREAD_SHIFT
  %other = urem i64 %high, $MOST_THREADS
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
  %distance = phi i64 [1, %in.subgroup], [2, %in.block], [3, %other.block], [4, %other.step]
  ret i64 %distance
}

; Any subgroup op orders a read before what follows, since the value has been fetched by then. Only
; the loads and stores of matrices make a write visible.
define internal i64 @distance_of_read(ptr %s, i64 %stamp) alwaysinline {
  %meetings = call ptr @Checker.met(ptr %s)
  %distance = call i64 @distance(ptr %s, i64 %stamp, ptr %meetings)
  ret i64 %distance
}

define internal i64 @distance_of_write(ptr %s, i64 %stamp) alwaysinline {
  %meetings = call ptr @Checker.fenced(ptr %s)
  %distance = call i64 @distance(ptr %s, i64 %stamp, ptr %meetings)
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

; Atomics are kept among the reads: two of a kind do not conflict, and one of each does.
define internal i64 @rival_of_other_kind(
    ptr %s, i64 %stamp, i64 %distance, i64 %access, i64 %found) alwaysinline {
  %difference = xor i64 %stamp, %access
  %differ = call i1 @has(i64 %difference, i64 $ATOMIC)
  %counted = select i1 %differ, i64 %distance, i64 0
  %rival = call i64 @rival(ptr %s, i64 %stamp, i64 %counted, i64 %access, i64 %found)
  ret i64 %rival
}

; A load and an atomic, one after the other, conflict with all that a store does. So the earlier
; takes the place of the last store as it loses its own, unless a subgroup op has come between.
define internal void @promote(ptr %s, ptr %cell, i64 %earlier, i64 %stamp) alwaysinline {
entry:
  %difference = xor i64 %earlier, %stamp
  %differ = call i1 @has(i64 %difference, i64 $ATOMIC)
  %exists = icmp ne i64 %earlier, 0
  %is.pair = and i1 %differ, %exists
  br i1 %is.pair, label %pair, label %done
pair:
  %write = load i64, ptr %cell
  %marks = or i64 $HAD_ORIGIN, $STILL_BLANK
  %is.marked = call i1 @has(i64 %write, i64 %marks)
  %time = lshr i64 %earlier, $TIME_SHIFT
  %meetings = call ptr @Checker.met(ptr %s)
  %thread = call i64 @Checker.thread(ptr %s)
  %met = call i64 @word(ptr %meetings, i64 %thread)
  %has.met = icmp ugt i64 %met, %time
  %stays = or i1 %is.marked, %has.met
  %plain = call i64 @without_atomic(i64 %earlier)
  %kept = select i1 %stays, i64 %write, i64 %plain
  store i64 %kept, ptr %cell
  br label %done
done:
  ret void
}

; Keeps the two reads that are farthest apart, since nothing short of a full join follows both.
; `last` is the index of the cell's last stamp. Gives a stamp that `access` races with, or `found`.
define internal i64 @add_read(
    ptr %s, ptr %cell, i64 %last, i64 %stamp, i64 %access, i64 %found) alwaysinline {
  %first = call i64 @word(ptr %cell, i64 1)
  %second = call i64 @word(ptr %cell, i64 %last)
  %to.first = call i64 @distance_of_read(ptr %s, i64 %first)
  %to.second = call i64 @distance_of_read(ptr %s, i64 %second)
  %one = call i64 @rival_of_other_kind(ptr %s, i64 %first, i64 %to.first, i64 %access, i64 %found)
  %rival = call i64 @rival_of_other_kind(ptr %s, i64 %second, i64 %to.second, i64 %access, i64 %one)
  %is.first.free = icmp eq i64 %to.first, 0
  %is.second.free = icmp eq i64 %to.second, 0
  %are.close = icmp eq i64 %to.first, %to.second
  %may.replace = or i1 %is.second.free, %are.close
  %new.second = select i1 %may.replace, i64 %stamp, i64 %second
  %final.second = select i1 %is.first.free, i64 %second, i64 %new.second
  call void @set_word(ptr %cell, i64 %last, i64 %final.second)
  %final.first = select i1 %is.first.free, i64 %stamp, i64 %first
  call void @set_word(ptr %cell, i64 1, i64 %final.first)
  %second.if.free = select i1 %is.second.free, i64 %second, i64 0
  %followed = select i1 %is.first.free, i64 %first, i64 %second.if.free
  call void @promote(ptr %s, ptr %cell, i64 %followed, i64 %stamp)
  ret i64 %rival
}

define internal i64 @read_cell(
    ptr %s, ptr %cell, i64 %last, i64 %stamp, i64 %access, i64 %found) alwaysinline {
  %write = load i64, ptr %cell
  %distance = call i64 @distance_of_write(ptr %s, i64 %write)
  %one = call i64 @rival(ptr %s, i64 %write, i64 %distance, i64 %access, i64 %found)
  %rival = call i64 @add_read(ptr %s, ptr %cell, i64 %last, i64 %stamp, i64 %access, i64 %one)
  ret i64 %rival
}

; Unordered stores of the same bits are no race, with each other or with reads of those bits. The
; earlier store then counts as a read, so that it still conflicts with a store of other bits.
define internal i64 @write_cell(
    ptr %s, ptr %cell, i64 %last, i64 %stamp, i64 %access, ptr %address, i64 %found) alwaysinline {
entry:
  %write = load i64, ptr %cell
  %distance = call i64 @distance_of_write(ptr %s, i64 %write)
  %races = call i1 @races(ptr %s, i64 %write, i64 %distance, i64 %access)
  %was.repeated = call i1 @has(i64 %write, i64 $REPEATED)
  %may.repeat = or i1 %races, %was.repeated
  br i1 %may.repeat, label %compare, label %replace
compare:
  %size = call i64 @size_of(i64 %access)
  %order = call i32 @memcmp(ptr %address, ptr @__mlirun_check_value, i64 %size)
  %is.same = icmp eq i32 %order, 0
  br i1 %is.same, label %repeat, label %replace
repeat:
  %repeated = or i64 %stamp, $REPEATED
  store i64 %repeated, ptr %cell
  br i1 %races, label %demote, label %done
demote:
  %as.read = call i64 @without_atomic(i64 %write)
  %rival.atomic = call i64 @add_read(
      ptr %s, ptr %cell, i64 %last, i64 %as.read, i64 %access, i64 %found)
  ret i64 %rival.atomic
replace:
  %first = call i64 @word(ptr %cell, i64 1)
  %second = call i64 @word(ptr %cell, i64 %last)
  %to.first = call i64 @distance_of_read(ptr %s, i64 %first)
  %to.second = call i64 @distance_of_read(ptr %s, i64 %second)
  %one = select i1 %races, i64 %write, i64 %found
  %two = call i64 @rival(ptr %s, i64 %second, i64 %to.second, i64 %access, i64 %one)
  %rival = call i64 @rival(ptr %s, i64 %first, i64 %to.first, i64 %access, i64 %two)
  store i64 %stamp, ptr %cell
  call void @set_word(ptr %cell, i64 1, i64 0)
  call void @set_word(ptr %cell, i64 %last, i64 0)
  ret i64 %rival
done:
  ret i64 %found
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

; Three words for `atomics.py`: the address, made odd in workgroup memory; the stamp; and the phase.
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
  %phase = call i64 @Checker.phase(ptr %s)
  call void @append(ptr %atomics, i64 %phase)
  ret void
}

; Freeing conflicts with every access.
define internal void @check_unused(ptr %s, ptr %buffer, i64 %site) {
entry:
  %shadow = call ptr @Buffer.shadow(ptr %buffer)
  %count = call i64 @shadow_words(ptr %buffer)
  %floor = call i64 @Checker.floor(ptr %s)
  %block = call i64 @Checker.block(ptr %s)
  %is.all.past = icmp uge i64 %floor, %block
  br i1 %is.all.past, label %done, label %next
next:
  %i = phi i64 [0, %entry], [%i.next, %look]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %read, label %done
read:
  %stamp = call i64 @word(ptr %shadow, i64 %i)
  %distance = call i64 @distance_of_read(ptr %s, i64 %stamp)
  %races = call i1 @races(ptr %s, i64 %stamp, i64 %distance, i64 %site)
  br label %look
look:
  %i.next = add nuw i64 %i, 1
  br i1 %races, label %report, label %next
report:
  call void @fault(i64 $EARLY_FREE, i64 %site, ptr %buffer, i64 %stamp)
  br label %done
done:
  ret void
}
