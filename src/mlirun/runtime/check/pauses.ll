; Threads that give way to others. If a whole block waits for a later one, the two take turns.

; `address` is that of the barrier that the thread waits for, and `id` its number in the program.
define void @__mlirun_check_pause(i64 %site, i64 %address, i64 %id) {
  %s = call ptr @state()
  %thread = call ptr @own_record(ptr %s)
  call void @Thread.set_paused_at(ptr %thread, i64 %site)
  call void @Thread.set_awaited(ptr %thread, i64 %address)
  call void @Thread.set_awaited_id(ptr %thread, i64 %id)
  %before = call i64 @Checker.paused(ptr %s)
  %paused = add i64 %before, 1
  call void @Checker.set_paused(ptr %s, i64 %paused)
  ret void
}

define void @__mlirun_check_go_on(i64 %is.hopeless) {
entry:
  %s = call ptr @state()
  %gives.up = icmp ne i64 %is.hopeless, 0
  br i1 %gives.up, label %report, label %done
report:
  call i64 @ask(i64 $GIVE_UP, i64 0, i64 0, i64 0)
  br label %done
done:
  %thread = call ptr @own_record(ptr %s)
  call void @Thread.set_paused_at(ptr %thread, i64 0)
  %before = call i64 @Checker.paused(ptr %s)
  %paused = sub i64 %before, 1
  call void @Checker.set_paused(ptr %s, i64 %paused)
  %changes = call i64 @Checker.changes(ptr %s)
  call void @Thread.set_changes_at_pause(ptr %thread, i64 %changes)
  ret void
}

; A loop that reads memory begins a new round, which `repeats` if it carries the same values.
; Gives 0 if the thread should go on, `STUCK` if another must change something first, and else 2.
define i64 @__mlirun_check_poll(i64 %repeats) {
  %s = call ptr @state()
  %thread = call ptr @own_record(ptr %s)
  %changes = call i64 @Checker.changes(ptr %s)
  %at.poll = call i64 @Thread.changes_at_poll(ptr %thread)
  call void @Thread.set_changes_at_poll(ptr %thread, i64 %changes)
  %is.idle = icmp eq i64 %changes, %at.poll
  ; A thread that backs off carries a new value each time. Its atomics would fill the log.
  %fruitless = call i64 @Checker.fruitless_atomics(ptr %s)
  %is.futile = icmp uge i64 %fruitless, $MOST_FRUITLESS
  %is.same = icmp ne i64 %repeats, 0
  %is.repeated = or i1 %is.same, %is.futile
  %spins = and i1 %is.idle, %is.repeated
  %at.pause = call i64 @Thread.changes_at_pause(ptr %thread)
  %has.done.nothing = icmp eq i64 %changes, %at.pause
  %is.stuck = and i1 %spins, %has.done.nothing
  %weight = select i1 %is.idle, i64 64, i64 1
  %before = call i64 @Thread.rounds(ptr %thread)
  %rounds = add i64 %before, %weight
  %is.long = icmp uge i64 %rounds, $MOST_ROUNDS
  %pauses = or i1 %spins, %is.long
  %left = select i1 %pauses, i64 0, i64 %rounds
  call void @Thread.set_rounds(ptr %thread, i64 %left)
  %if.busy = select i1 %pauses, i64 2, i64 0
  %verdict = select i1 %is.stuck, i64 $STUCK, i64 %if.busy
  ret i64 %verdict
}

; Whether a time since the block began was another's turn. `turns` has the times at which this one
; stopped and went on.
define internal i1 @was_another_block(ptr %s, i64 %time) alwaysinline {
entry:
  %turns = call ptr @Checker.turns(ptr %s)
  %count = call i64 @Checker.turn_count(ptr %s)
  br label %next
next:
  %low = phi i64 [0, %entry], [%low.next, %halve]
  %high = phi i64 [%count, %entry], [%high.next, %halve]
  %more = icmp ult i64 %low, %high
  br i1 %more, label %halve, label %done
halve:
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %change = call i64 @word(ptr %turns, i64 %middle)
  %is.before = icmp ule i64 %change, %time
  %above = add i64 %middle, 1
  %low.next = select i1 %is.before, i64 %above, i64 %low
  %high.next = select i1 %is.before, i64 %high, i64 %middle
  br label %next
done:
  %is.odd = trunc i64 %low to i1
  ret i1 %is.odd
}
