; Upstream's async runtime, on one thread. A task starts as soon as it is launched, and one that
; was suspended goes on as soon as whatever woke it has stopped.

; A token, value or group: its references, the events still to come, whether one was an error, the
; number of members, and the steps that wait for it. A value's storage follows, at byte 64.
%Future = type {i64, i64, i1, i64, %Steps}
; The first and the last of a list.
%Steps = type {ptr, ptr}
; The next step, and a function with its argument.
%Step = type {ptr, ptr, ptr}
; A loop that runs steps, so that long chains of tasks need no stack: its queue, the argument of
; the step that it is in, and the loop further up the stack.
%Loop = type {%Steps, ptr, ptr}

@tasks.thread_format = private constant [24 x i8] c"Current thread id: %lu\0A\00"

declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare i64 @pthread_self()
declare i32 @printf(ptr, ...)

define internal ptr @tasks.allocate(i64 %bytes) {
entry:
  %padded = add i64 %bytes, 63
  %rounded = and i64 %padded, -64
  %memory = call ptr @aligned_alloc(i64 64, i64 %rounded)
  %is.null = icmp eq ptr %memory, null
  br i1 %is.null, label %failed, label %done
failed:
  call void @mlirunOutOfMemory(i64 %bytes)
  br label %done
done:
  ret ptr %memory
}

define internal ptr @tasks.create(i64 %references, i64 %events, i64 %storage) {
  %bytes = add i64 %storage, 64
  %future = call ptr @tasks.allocate(i64 %bytes)
  %counted = insertvalue %Future zeroinitializer, i64 %references, 0
  %whole = insertvalue %Future %counted, i64 %events, 1
  store %Future %whole, ptr %future
  ret ptr %future
}

; The second reference is the runtime's own, until the token or value is ready.
define ptr @mlirAsyncRuntimeCreateToken() {
  %token = call ptr @tasks.create(i64 2, i64 1, i64 0)
  ret ptr %token
}

define ptr @mlirAsyncRuntimeCreateValue(i64 %bytes) {
  %value = call ptr @tasks.create(i64 2, i64 1, i64 %bytes)
  ret ptr %value
}

define ptr @mlirAsyncRuntimeCreateGroup(i64 %size) {
  %group = call ptr @tasks.create(i64 1, i64 %size, i64 0)
  ret ptr %group
}

define ptr @mlirAsyncRuntimeGetValueStorage(ptr %value) {
  %storage = getelementptr i8, ptr %value, i64 64
  ret ptr %storage
}

define internal i64 @tasks.add(ptr %counter, i64 %amount) alwaysinline {
  %old = load i64, ptr %counter
  %new = add i64 %old, %amount
  store i64 %new, ptr %counter
  ret i64 %new
}

define void @mlirAsyncRuntimeAddRef(ptr %future, i64 %count) {
  call i64 @tasks.add(ptr %future, i64 %count)
  ret void
}

define void @mlirAsyncRuntimeDropRef(ptr %future, i64 %count) {
entry:
  %less = sub i64 0, %count
  %left = call i64 @tasks.add(ptr %future, i64 %less)
  %is.last = icmp eq i64 %left, 0
  br i1 %is.last, label %free, label %done
free:
  call void @free(ptr %future)
  br label %done
done:
  ret void
}

define internal i1 @tasks.is_ready(ptr %future) alwaysinline {
  %at = getelementptr %Future, ptr %future, i32 0, i32 1
  %events = load i64, ptr %at
  %is.ready = icmp sle i64 %events, 0
  ret i1 %is.ready
}

define internal i1 @tasks.is_error(ptr %future) alwaysinline {
  %at = getelementptr %Future, ptr %future, i32 0, i32 2
  %is.error = load i1, ptr %at
  ret i1 %is.error
}

; Lists of steps.

define internal void @tasks.append(ptr %list, ptr %first, ptr %last) {
  %head = load ptr, ptr %list
  %tail.at = getelementptr %Steps, ptr %list, i32 0, i32 1
  %tail = load ptr, ptr %tail.at
  %is.empty = icmp eq ptr %head, null
  %link = select i1 %is.empty, ptr %list, ptr %tail
  store ptr %first, ptr %link
  store ptr %last, ptr %tail.at
  ret void
}

define internal void @tasks.push(ptr %list, ptr %function, ptr %argument) {
  %step = call ptr @tasks.allocate(i64 24)
  %half = insertvalue %Step zeroinitializer, ptr %function, 1
  %whole = insertvalue %Step %half, ptr %argument, 2
  store %Step %whole, ptr %step
  call void @tasks.append(ptr %list, ptr %step, ptr %step)
  ret void
}

; Runs the steps of `list` and all that they wake.
define internal void @tasks.run(ptr %list) {
entry:
  %loop = alloca %Loop
  %state = call ptr @state()
  %outer = call ptr @State.tasks(ptr %state)
  %steps = load %Steps, ptr %list
  store ptr null, ptr %list
  %queued = insertvalue %Loop zeroinitializer, %Steps %steps, 0
  %linked = insertvalue %Loop %queued, ptr %outer, 2
  store %Loop %linked, ptr %loop
  call void @State.set_tasks(ptr %state, ptr %loop)
  br label %next
next:
  %first = load ptr, ptr %loop
  %is.empty = icmp eq ptr %first, null
  br i1 %is.empty, label %done, label %take
take:
  %step = load %Step, ptr %first
  call void @free(ptr %first)
  %rest = extractvalue %Step %step, 0
  %function = extractvalue %Step %step, 1
  %argument = extractvalue %Step %step, 2
  store ptr %rest, ptr %loop
  %current.at = getelementptr %Loop, ptr %loop, i32 0, i32 1
  store ptr %argument, ptr %current.at
  call void %function(ptr %argument)
  br label %next
done:
  call void @State.set_tasks(ptr %state, ptr %outer)
  ret void
}

define void @mlirAsyncRuntimeExecute(ptr %handle, ptr %resume) {
entry:
  %list = alloca %Steps
  %state = call ptr @state()
  %loop = call ptr @State.tasks(ptr %state)
  %is.outside = icmp eq ptr %loop, null
  br i1 %is.outside, label %start, label %inside
inside:
  %current.at = getelementptr %Loop, ptr %loop, i32 0, i32 1
  %current = load ptr, ptr %current.at
  %is.same = icmp eq ptr %current, %handle
  br i1 %is.same, label %again, label %start
again:  ; The running task is about to suspend. Resuming it from here would pile up frames.
  call void @tasks.push(ptr %loop, ptr %resume, ptr %handle)
  ret void
start:
  store ptr null, ptr %list
  call void @tasks.push(ptr %list, ptr %resume, ptr %handle)
  call void @tasks.run(ptr %list)
  ret void
}

; Events.

; Counts one event, and gives up the reference that was held for it.
define internal void @tasks.settle(ptr %future, i1 %is.error) {
entry:
  %was.error = call i1 @tasks.is_error(ptr %future)
  %has.error = or i1 %was.error, %is.error
  %error.at = getelementptr %Future, ptr %future, i32 0, i32 2
  store i1 %has.error, ptr %error.at
  %events.at = getelementptr %Future, ptr %future, i32 0, i32 1
  %left = call i64 @tasks.add(ptr %events.at, i64 -1)
  %list = getelementptr %Future, ptr %future, i32 0, i32 4
  %steps = load %Steps, ptr %list
  %first = extractvalue %Steps %steps, 0
  %is.ready = icmp sle i64 %left, 0
  %is.awaited = icmp ne ptr %first, null
  %wakes = and i1 %is.ready, %is.awaited
  br i1 %wakes, label %wake, label %done
wake:
  %state = call ptr @state()
  %loop = call ptr @State.tasks(ptr %state)
  %is.outside = icmp eq ptr %loop, null
  br i1 %is.outside, label %now, label %later
now:
  call void @tasks.run(ptr %list)
  br label %done
later:
  %last = extractvalue %Steps %steps, 1
  call void @tasks.append(ptr %loop, ptr %first, ptr %last)
  store ptr null, ptr %list
  br label %done
done:
  call void @mlirAsyncRuntimeDropRef(ptr %future, i64 1)
  ret void
}

define internal void @tasks.when_ready(ptr %future, ptr %argument, ptr %function) {
entry:
  %is.ready = call i1 @tasks.is_ready(ptr %future)
  br i1 %is.ready, label %now, label %later
now:
  call void @mlirAsyncRuntimeExecute(ptr %argument, ptr %function)
  ret void
later:
  %list = getelementptr %Future, ptr %future, i32 0, i32 4
  call void @tasks.push(ptr %list, ptr %function, ptr %argument)
  ret void
}

; Blocks, by running whatever is queued further up the stack.
define internal void @tasks.await(ptr %future) {
entry:
  %state = call ptr @state()
  %innermost = call ptr @State.tasks(ptr %state)
  br label %check
check:
  %loop = phi ptr [%innermost, %entry], [%outer, %help]
  %is.ready = call i1 @tasks.is_ready(ptr %future)
  br i1 %is.ready, label %done, label %waiting
waiting:
  %is.stuck = icmp eq ptr %loop, null
  br i1 %is.stuck, label %stuck, label %help
help:
  call void @tasks.run(ptr %loop)
  %outer.at = getelementptr %Loop, ptr %loop, i32 0, i32 2
  %outer = load ptr, ptr %outer.at
  br label %check
stuck:
  call void @mlirunDeadlock()
  br label %done
done:
  ret void
}

define internal void @tasks.member_is_ready(ptr %membership) {
  %pair = load {ptr, ptr}, ptr %membership
  call void @free(ptr %membership)
  %token = extractvalue {ptr, ptr} %pair, 0
  %group = extractvalue {ptr, ptr} %pair, 1
  %is.error = call i1 @tasks.is_error(ptr %token)
  call void @mlirAsyncRuntimeDropRef(ptr %token, i64 1)
  call void @tasks.settle(ptr %group, i1 %is.error)
  ret void
}

define i64 @mlirAsyncRuntimeAddTokenToGroup(ptr %token, ptr %group) {
  %members.at = getelementptr %Future, ptr %group, i32 0, i32 3
  %members = call i64 @tasks.add(ptr %members.at, i64 1)
  call void @mlirAsyncRuntimeAddRef(ptr %token, i64 1)
  call void @mlirAsyncRuntimeAddRef(ptr %group, i64 1)
  %membership = call ptr @tasks.allocate(i64 16)
  %half = insertvalue {ptr, ptr} poison, ptr %token, 0
  %pair = insertvalue {ptr, ptr} %half, ptr %group, 1
  store {ptr, ptr} %pair, ptr %membership
  call void @tasks.when_ready(ptr %token, ptr %membership, ptr @tasks.member_is_ready)
  %rank = sub i64 %members, 1
  ret i64 %rank
}

; The rest of upstream's names.

define void @mlirAsyncRuntimeEmplaceToken(ptr %future) {
  call void @tasks.settle(ptr %future, i1 false)
  ret void
}

define void @mlirAsyncRuntimeSetTokenError(ptr %future) {
  call void @tasks.settle(ptr %future, i1 true)
  ret void
}

define void @mlirAsyncRuntimeEmplaceValue(ptr %future) {
  call void @tasks.settle(ptr %future, i1 false)
  ret void
}

define void @mlirAsyncRuntimeSetValueError(ptr %future) {
  call void @tasks.settle(ptr %future, i1 true)
  ret void
}

define zeroext i1 @mlirAsyncRuntimeIsTokenError(ptr %future) {
  %is.error = call i1 @tasks.is_error(ptr %future)
  ret i1 %is.error
}

define void @mlirAsyncRuntimeAwaitToken(ptr %future) {
  call void @tasks.await(ptr %future)
  ret void
}

define void @mlirAsyncRuntimeAwaitTokenAndExecute(ptr %future, ptr %handle, ptr %resume) {
  call void @tasks.when_ready(ptr %future, ptr %handle, ptr %resume)
  ret void
}

define zeroext i1 @mlirAsyncRuntimeIsValueError(ptr %future) {
  %is.error = call i1 @tasks.is_error(ptr %future)
  ret i1 %is.error
}

define void @mlirAsyncRuntimeAwaitValue(ptr %future) {
  call void @tasks.await(ptr %future)
  ret void
}

define void @mlirAsyncRuntimeAwaitValueAndExecute(ptr %future, ptr %handle, ptr %resume) {
  call void @tasks.when_ready(ptr %future, ptr %handle, ptr %resume)
  ret void
}

define zeroext i1 @mlirAsyncRuntimeIsGroupError(ptr %future) {
  %is.error = call i1 @tasks.is_error(ptr %future)
  ret i1 %is.error
}

define void @mlirAsyncRuntimeAwaitAllInGroup(ptr %future) {
  call void @tasks.await(ptr %future)
  ret void
}

define void @mlirAsyncRuntimeAwaitAllInGroupAndExecute(ptr %future, ptr %handle, ptr %resume) {
  call void @tasks.when_ready(ptr %future, ptr %handle, ptr %resume)
  ret void
}

define i64 @mlirAsyncRuntimGetNumWorkerThreads() {
  ret i64 1
}

define void @mlirAsyncRuntimePrintCurrentThreadId() {
  %thread = call i64 @pthread_self()
  call i32 (ptr, ...) @printf(ptr @tasks.thread_format, i64 %thread)
  ret void
}
