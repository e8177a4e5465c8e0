; Entering and leaving a program. Each thread finds its `State` through a pthread key.

@key = internal global i32 0
@is_crashing = internal global i32 0
@crash_status = internal global i32 0
@crash_message = internal global ptr null
@stderr = external global ptr

declare i32 @pthread_key_create(ptr, ptr)
declare i32 @pthread_setspecific(i32, ptr)
declare ptr @pthread_getspecific(i32)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare ptr @signal(i32, ptr)
declare i32 @sleep(i32)
declare i32 @raise(i32)
declare void @_exit(i32) noreturn
declare void @abort() noreturn
declare i32 @fflush(ptr)
declare i32 @fputs(ptr, ptr)

define void @mlirunStart() {
  call i32 @pthread_key_create(ptr @key, ptr null)
  ret void
}

define internal ptr @state() alwaysinline {
  %key = load i32, ptr @key
  %state = call ptr @pthread_getspecific(i32 %key)
  ret ptr %state
}

define internal i32 @call_if_set(ptr %function, ptr %first, ptr %second) {
entry:
  %is.unset = icmp eq ptr %function, null
  br i1 %is.unset, label %done, label %call
call:
  %status = call i32 %function(ptr %first, ptr %second)
  ret i32 %status
done:
  ret i32 0
}

; Calls `function(argument)`. Gives 0 if it returned, and 1 if it was abandoned.
define i32 @mlirunEnter(ptr %state, ptr %function, ptr %argument) noinline optnone {
entry:
  %exit = alloca [64 x i64], align 16
  %saved = alloca ptr
  %key = load i32, ptr @key
  %outer.state = call ptr @pthread_getspecific(i32 %key)
  %outer.exit = call ptr @State.exit(ptr %state)
  %outer.tasks = call ptr @State.tasks(ptr %state)
  call i32 @pthread_setspecific(i32 %key, ptr %state)
  call void @State.set_exit(ptr %state, ptr %exit)
  %push = call ptr @State.push(ptr %state)
  %context = call ptr @State.context(ptr %state)
  %pushed = call i32 @call_if_set(ptr %push, ptr %context, ptr %saved)
  %jumped = call i32 @_setjmp(ptr %exit) returns_twice
  %is.start = icmp eq i32 %jumped, 0
  br i1 %is.start, label %run, label %leave
run:
  call void @check(i32 %pushed)
  call void %function(ptr %argument)
  call void @flush(ptr %state)
  br label %leave
leave:
  %pop = call ptr @State.pop(ptr %state)
  %has.pushed = icmp eq i32 %pushed, 0
  %undo = select i1 %has.pushed, ptr %pop, ptr null
  call i32 @call_if_set(ptr %undo, ptr %saved, ptr null)
  call void @State.set_exit(ptr %state, ptr %outer.exit)
  call void @State.set_tasks(ptr %state, ptr %outer.tasks)
  call i32 @pthread_setspecific(i32 %key, ptr %outer.state)
  ret i32 %jumped
}

define internal void @queue_call(ptr %call) {
  %function = load ptr, ptr %call
  %slots = getelementptr ptr, ptr %call, i64 1
  call void %function(ptr %slots)
  %state = call ptr @state()
  call void @leave_arena(ptr %state)
  ret void
}

; Enters a function that returns nothing. Its address is followed by its slots, of which the first
; holds the caller's stream. Gives 2 if it has left something that must be seen to before it returns.
define i32 @mlirunQueue(ptr %state, ptr %call) {
entry:
  %stream.at = getelementptr ptr, ptr %call, i64 1
  %stream = load ptr, ptr %stream.at
  call void @State.set_main_stream(ptr %state, ptr %stream)
  %outcome = call i32 @mlirunEnter(ptr %state, ptr @queue_call, ptr %call)
  %is.captured = call i1 @is_captured(ptr %state)
  %now = zext i1 %is.captured to i64
  %before = call i64 @State.was_captured(ptr %state)
  %ever = or i64 %before, %now
  call void @State.set_was_captured(ptr %state, i64 %ever)
  %regions = call i64 @State.region_count(ptr %state)
  %copying = call i64 @State.copying_end(ptr %state)
  %owned = call i64 @State.owned_count(ptr %state)
  %either = or i64 %regions, %copying
  %any = or i64 %either, %owned
  %is.left = icmp ne i64 %any, 0
  %has.returned = icmp eq i32 %outcome, 0
  %is.unsettled = and i1 %is.left, %has.returned
  %status = select i1 %is.unsettled, i32 2, i32 %outcome
  ret i32 %status
}

define ptr @mlirunState() {
  %state = call ptr @state()
  ret ptr %state
}

; Makes the innermost `mlirunEnter` give 1.
define internal void @abandon(ptr %state) noreturn cold {
entry:
  %is.foreign = icmp eq ptr %state, null
  br i1 %is.foreign, label %give.up, label %jump
jump:
  %exit = call ptr @State.exit(ptr %state)
  call void @_longjmp(ptr %exit, i32 1)
  unreachable
give.up:
  call void @abort()
  unreachable
}

; Says where in the source the next runtime call stands.
define void @mlirunAt(ptr %site) {
  %state = call ptr @state()
  call void @State.set_site(ptr %state, ptr %site)
  ret void
}

; Keeps what was printed before a crash. With a status of 0, the signal then takes its course.
define internal void @on_crash(i32 %signal) {
entry:
  %was.crashing = atomicrmw xchg ptr @is_crashing, i32 1 seq_cst
  %is.first = icmp eq i32 %was.crashing, 0
  br i1 %is.first, label %salvage, label %stand.by
stand.by:  ; A bad kernel crashes on several threads at once.
  call i32 @sleep(i32 20)
  br label %end
salvage:
  call void @salvage_output()
  call i32 @fflush(ptr null)
  br label %end
end:
  call ptr @signal(i32 %signal, ptr null)
  %status = load i32, ptr @crash_status
  %passes = icmp eq i32 %status, 0
  br i1 %passes, label %again, label %report
again:
  call i32 @raise(i32 %signal)
  ret void
report:
  %message = load ptr, ptr @crash_message
  %stream = load ptr, ptr @stderr
  call i32 @fputs(ptr %message, ptr %stream)
  call void @_exit(i32 %status)
  unreachable
}

define ptr @mlirunCrashHandler(i32 %status, ptr %message) {
  store i32 %status, ptr @crash_status
  store ptr %message, ptr @crash_message
  ret ptr @on_crash
}
