; The allocations that nothing can reach once the call has ended. `session/memory.py` frees them.

declare ptr @realloc(ptr, i64)

; An entry is the address, plus 1 if it is from `gpu.alloc`.
define void @mlirunOwn(i64 %address, i64 %kind) {
entry:
  %state = call ptr @state()
  %count = call i64 @State.owned_count(ptr %state)
  %room = call i64 @State.owned_room(ptr %state)
  %old = call ptr @State.owned(ptr %state)
  %is.full = icmp eq i64 %count, %room
  br i1 %is.full, label %grow, label %add
grow:
  %doubled = shl i64 %room, 1
  %more = add i64 %doubled, 16
  %bytes = shl i64 %more, 3
  %new = call ptr @realloc(ptr %old, i64 %bytes)
  %has.failed = icmp eq ptr %new, null
  br i1 %has.failed, label %report, label %keep
report:
  call void @mlirunOutOfMemory(i64 %bytes)
  ret void
keep:
  call void @State.set_owned(ptr %state, ptr %new)
  call void @State.set_owned_room(ptr %state, i64 %more)
  br label %add
add:
  %list = call ptr @State.owned(ptr %state)
  %at = getelementptr i64, ptr %list, i64 %count
  %marked = or i64 %address, %kind
  store i64 %marked, ptr %at
  %next = add i64 %count, 1
  call void @State.set_owned_count(ptr %state, i64 %next)
  ret void
}

; The program is about to free it. The newest come first, since they are freed most often.
define void @mlirunDisown(i64 %address) {
entry:
  %state = call ptr @state()
  %count = call i64 @State.owned_count(ptr %state)
  %list = call ptr @State.owned(ptr %state)
  br label %loop
loop:
  %left = phi i64 [%count, %entry], [%i, %compare]
  %is.end = icmp eq i64 %left, 0
  br i1 %is.end, label %done, label %compare
compare:
  %i = sub i64 %left, 1
  %at = getelementptr i64, ptr %list, i64 %i
  %marked = load i64, ptr %at
  %plain = and i64 %marked, -2
  %is.it = icmp eq i64 %plain, %address
  br i1 %is.it, label %remove, label %loop
remove:
  %fewer = sub i64 %count, 1
  %last.at = getelementptr i64, ptr %list, i64 %fewer
  %last = load i64, ptr %last.at
  store i64 %last, ptr %at
  call void @State.set_owned_count(ptr %state, i64 %fewer)
  br label %done
done:
  ret void
}
