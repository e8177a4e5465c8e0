; Ending a call early on a signal. `interrupts.py` says how.

@watch = external global [0 x i64]
@helpers = internal global ptr null

declare i32 @sem_post(ptr)
declare i32 @pthread_kill(i64, i32)
declare i32 @usleep(i32)
declare i32 @PyGILState_Check()
declare ptr @calloc(i64, i64)

define void @mlirunOnSignal(i32 %number) {
entry:
  %earlier = call i64 @Watch.signals(ptr @watch)
  %more = add i64 %earlier, 1
  call void @Watch.set_signals(ptr @watch, i64 %more)
  %is.first = icmp eq i64 %earlier, 0
  br i1 %is.first, label %mark, label %done
mark:
  %wide = sext i32 %number to i64
  call void @Watch.set_number(ptr @watch, i64 %wide)
  %state = call ptr @Watch.state(ptr @watch)
  call void @State.set_is_interrupted(ptr %state, i64 1)
  %semaphore = call ptr @Watch.semaphore(ptr @watch)
  call i32 @sem_post(ptr %semaphore)
  br label %done
done:
  ret void
}

; After a crash, lets the watchdog show what kernels printed. It needs the GIL for that.
define internal void @salvage_output() {
entry:
  %semaphore = call ptr @Watch.semaphore(ptr @watch)
  %has.watchdog = icmp ne ptr %semaphore, null
  %holds.lock = call i32 @PyGILState_Check()
  %is.free = icmp eq i32 %holds.lock, 0
  %can.ask = and i1 %has.watchdog, %is.free
  br i1 %can.ask, label %ask, label %done
ask:
  call void @Watch.set_has_crashed(ptr @watch, i64 1)
  call i32 @sem_post(ptr %semaphore)
  br label %wait
wait:
  %waited = phi i32 [0, %ask], [%longer, %wait]
  call i32 @usleep(i32 1000)
  %longer = add i32 %waited, 1
  %flag = call i64 @Watch.has_crashed(ptr @watch)
  %is.pending = trunc i64 %flag to i1
  %is.patient = icmp ult i32 %longer, 10000
  %goes.on = and i1 %is.pending, %is.patient
  br i1 %goes.on, label %wait, label %done
done:
  ret void
}

define internal void @stop_if_interrupted(ptr %state) alwaysinline {
entry:
  %flag = call i64 @State.is_interrupted(ptr %state)
  %goes.on = icmp eq i64 %flag, 0
  br i1 %goes.on, label %done, label %stop
stop:
  call void @abandon(ptr %state)
  unreachable
done:
  ret void
}

; Whether a wait for the device must end now, with the status of an interrupted call.
define i1 @mlirunGivesUp() {
entry:
  %state = call ptr @state()
  %is.outside = icmp eq ptr %state, null
  br i1 %is.outside, label %no, label %look
look:
  %flag = call i64 @State.gives_up(ptr %state)
  %goes.on = icmp eq i64 %flag, 0
  br i1 %goes.on, label %no, label %yes
yes:
  call void @State.set_is_stuck(ptr %state, i64 1)
  ret i1 true
no:
  ret i1 false
}

; Comes before a call in which the driver would wait for a stream, and could not be interrupted.
; Gives a negative status if interrupted, 1 if it has seen the stream idle, and else 0.
define i32 @mlirunAwaitStream(ptr %stream) {
entry:
  %state = call ptr @state()
  %query = call ptr @State.query(ptr %state)
  %watched = call ptr @Watch.state(ptr @watch)
  %flag = call i64 @State.gives_up(ptr %state)
  %is.watched = icmp eq ptr %watched, %state
  %is.hurried = icmp ne i64 %flag, 0
  %may.end = or i1 %is.watched, %is.hurried
  %can.ask = icmp ne ptr %query, null
  %polls = and i1 %may.end, %can.ask
  br i1 %polls, label %poll, label %done
poll:
  %count = phi i64 [0, %entry], [%next, %busy], [%count, %rest]
  %status = call i32 %query(ptr %stream)
  %is.busy = icmp eq i32 %status, 600  ; CUDA's and HIP's "not ready".
  br i1 %is.busy, label %ask, label %ended
ended:
  %is.idle = icmp eq i32 %status, 0
  %answer = zext i1 %is.idle to i32
  ret i32 %answer
ask:
  %gives.up = call i1 @mlirunGivesUp()
  br i1 %gives.up, label %interrupted, label %busy
busy:
  %next = add i64 %count, 1
  %is.soon = icmp ult i64 %count, 50000
  br i1 %is.soon, label %poll, label %rest
rest:
  call i32 @usleep(i32 20)
  br label %poll
interrupted:
  ret i32 -2147483648
done:
  ret i32 0
}

; The handler of the watchdog's prods. The program's own code holds no lock, so it may be left.
define void @mlirunOnProd(i32 %number, ptr %information, ptr %context) {
entry:
  %state = call ptr @state()
  %is.idle = icmp eq ptr %state, null
  br i1 %is.idle, label %done, label %whose
whose:
  %helped = call ptr @State.helped(ptr %state)
  %is.own = icmp eq ptr %helped, null
  %caller = select i1 %is.own, ptr %state, ptr %helped
  %flag = call i64 @State.is_interrupted(ptr %caller)
  %goes.on = icmp eq i64 %flag, 0
  br i1 %goes.on, label %done, label %where
where:
  %offset = call i64 @Watch.counter_offset(ptr @watch)
  %counter.at = getelementptr i8, ptr %context, i64 %offset
  %counter = load i64, ptr %counter.at
  %ranges = call ptr @Watch.code(ptr @watch)
  br label %loop
loop:
  %range = phi ptr [%ranges, %where], [%following, %compare]
  %start = load i64, ptr %range
  %is.last = icmp eq i64 %start, 0
  br i1 %is.last, label %done, label %compare
compare:
  %size.at = getelementptr i64, ptr %range, i64 1
  %size = load i64, ptr %size.at
  %distance = sub i64 %counter, %start
  %is.inside = icmp ult i64 %distance, %size
  %following = getelementptr i64, ptr %range, i64 2
  br i1 %is.inside, label %stop, label %loop
stop:
  call void @abandon(ptr %state)
  unreachable
done:
  ret void
}

; Makes this thread one that may run a program's code for another. It must never end.
define ptr @mlirunNewHelper() {
entry:
  %end = call ptr @Helper.at(ptr null, i64 1)
  %size = ptrtoint ptr %end to i64
  %helper = call ptr @calloc(i64 1, i64 %size)
  %thread = call i64 @pthread_self()
  call void @Helper.set_thread(ptr %helper, i64 %thread)
  br label %link
link:
  %first = load atomic ptr, ptr @helpers monotonic, align 8
  call void @Helper.set_next(ptr %helper, ptr %first)
  %outcome = cmpxchg ptr @helpers, ptr %first, ptr %helper release monotonic
  %is.linked = extractvalue {ptr, i1} %outcome, 1
  br i1 %is.linked, label %done, label %link
done:
  ret ptr %helper
}

define void @mlirunProdHelpers(i32 %signal) {
entry:
  %first = load atomic ptr, ptr @helpers acquire, align 8
  br label %loop
loop:
  %helper = phi ptr [%first, %entry], [%next, %prod]
  %is.end = icmp eq ptr %helper, null
  br i1 %is.end, label %done, label %prod
prod:
  %thread = call i64 @Helper.thread(ptr %helper)
  call i32 @pthread_kill(i64 %thread, i32 %signal)
  %next = call ptr @Helper.next(ptr %helper)
  br label %loop
done:
  ret void
}

; For the child of a fork, which has no other threads.
define void @mlirunForgetHelpers() {
  store ptr null, ptr @helpers
  ret void
}
