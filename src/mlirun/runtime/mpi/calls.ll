; The ops of the mpi dialect. Each that can fail gives MPI's status, and stores its other result.
;
; A handle is an i64. MPICH's are ints, which x86-64 and AArch64 pass and store as its low half.

@start = external global i8
@prepare = external global i8
@fail = external global i8
@world = external global i64
@in_place = external global ptr
@special_ranks = external global [0 x i64]
@datatypes = external global [0 x i64]
@reductions = external global [0 x i64]
@classes = external global [0 x i64]

@is_prepared = internal global i8 0
@lock = internal global [16 x i64] zeroinitializer
@serial = internal global i64 0
@pending = internal global [256 x ptr] zeroinitializer  ; Lists, by the low byte of the serial.

declare void @mlirunAct(ptr)
declare void @mlirunApply(ptr, i64, i64, i64)
declare void @mlirunFlush()
declare i32 @fflush(ptr)
declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)

declare i32 @MPI_Finalized(ptr)
declare i32 @MPI_Finalize()
declare i32 @MPI_Abort(i64, i32)
declare i32 @MPI_Comm_rank(i64, ptr)
declare i32 @MPI_Comm_size(i64, ptr)
declare i32 @MPI_Comm_split(i64, i32, i32, ptr)
declare i32 @MPI_Isend(ptr, i32, i64, i32, i32, i64, ptr)
declare i32 @MPI_Irecv(ptr, i32, i64, i32, i32, i64, ptr)
declare i32 @MPI_Test(ptr, ptr, ptr)
declare i32 @MPI_Get_count(ptr, i64, ptr)
declare i32 @MPI_Allreduce(ptr, ptr, i32, i64, i64, i64)
declare i32 @MPI_Barrier(i64)
declare i32 @MPI_Error_class(i32, ptr)

define internal i64 @constant(ptr %table, i64 %place) alwaysinline {
  %at = getelementptr i64, ptr %table, i64 %place
  %value = load i64, ptr %at
  ret i64 %value
}

; Starting and ending.

define i32 @mlirunMpiInit() {
entry:
  %flag = load atomic i8, ptr @is_prepared acquire, align 1
  %is.prepared = trunc i8 %flag to i1
  br i1 %is.prepared, label %done, label %first
first:
  call void @mlirunAct(ptr @prepare)
  store atomic i8 1, ptr @is_prepared release, align 1
  br label %done
done:
  ret i32 0
}

define i32 @mlirunMpiStart() {
  call void @mlirunAct(ptr @start)
  ret i32 0
}

; Comes before a call that another rank can notice, or that waits for one. The device gets the
; launches that were held back, and what has been printed comes before what that rank prints next.
define internal void @approach() {
  call i32 @mlirunMpiInit()
  call void @mlirunFlush()
  %state = call ptr @mlirunState()
  %stdout = call ptr @State.stdout(ptr %state)
  call i32 @fflush(ptr %stdout)
  ret void
}

; MPI cannot start twice, and a program may be called again. So it really ends with the process.
define i32 @mlirunMpiFinalize() {
  call void @mlirunWait()
  ret i32 0
}

; For `on_exit`. To finalise after a failure would wait for ranks that are waiting for this one.
define void @mlirunMpiAtExit(i32 %status, i64 %starter) {
entry:
  %flag = alloca i32
  %process = call i32 @getpid()
  %wide = zext i32 %process to i64
  %is.starter = icmp eq i64 %wide, %starter
  br i1 %is.starter, label %ask, label %done
ask:
  call i32 @MPI_Finalized(ptr %flag)
  %has.ended = load i32, ptr %flag
  %goes.on = icmp eq i32 %has.ended, 0
  br i1 %goes.on, label %end, label %done
end:
  call i32 @fflush(ptr null)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %finalize, label %abort
finalize:
  call i32 @MPI_Finalize()
  br label %done
abort:
  %world = load i64, ptr @world
  call i32 @MPI_Abort(i64 %world, i32 %status)
  br label %done
done:
  ret void
}

; Statuses.

define void @mlirunMpiRequire(i32 %status) {
entry:
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %done, label %failed
failed:
  %wide = sext i32 %status to i64
  call void @mlirunApply(ptr @fail, i64 $STATUS, i64 %wide, i64 0)
  unreachable
done:
  ret void
}

define i32 @mlirunMpiErrorClass(i32 %status) {
  %class.at = alloca i32
  store i32 %status, ptr %class.at
  call i32 @MPI_Error_class(i32 %status, ptr %class.at)
  %class = load i32, ptr %class.at
  ret i32 %class
}

define i32 @mlirunMpiRetvalCheck(i32 %status, i64 %place) {
  %class = call i32 @mlirunMpiErrorClass(i32 %status)
  %wide = sext i32 %class to i64
  %wanted = call i64 @constant(ptr @classes, i64 %place)
  %is.it = icmp eq i64 %wide, %wanted
  %answer = zext i1 %is.it to i32
  ret i32 %answer
}

; Communicators and their collective calls.

define i64 @mlirunMpiCommWorld() {
  %world = load i64, ptr @world
  ret i64 %world
}

define i32 @mlirunMpiCommRank(i64 %comm, ptr %result) {
  call i32 @mlirunMpiInit()
  store i32 0, ptr %result
  %status = call i32 @MPI_Comm_rank(i64 %comm, ptr %result)
  ret i32 %status
}

define i32 @mlirunMpiCommSize(i64 %comm, ptr %result) {
  call i32 @mlirunMpiInit()
  store i32 0, ptr %result
  %status = call i32 @MPI_Comm_size(i64 %comm, ptr %result)
  ret i32 %status
}

define i32 @mlirunMpiCommSplit(i64 %comm, i32 %color, i32 %key, ptr %result) {
  call void @approach()
  store i64 0, ptr %result
  %status = call i32 @MPI_Comm_split(i64 %comm, i32 %color, i32 %key, ptr %result)
  ret i32 %status
}

; A rank has not reached the barrier until its kernels have.
define i32 @mlirunMpiBarrier(i64 %comm) {
  call void @mlirunWait()
  call void @approach()
  %status = call i32 @MPI_Barrier(i64 %comm)
  ret i32 %status
}

; It always works in place, so the two buffers may be one.
define i32 @mlirunMpiAllreduce(ptr %given, ptr %result, i64 %place, i64 %comm) {
entry:
  call void @approach()
  %given.count = call i64 @Message.count(ptr %given)
  %count = call i64 @Message.count(ptr %result)
  %agree = icmp eq i64 %given.count, %count
  br i1 %agree, label %reduce, label %refuse
refuse:
  call void @close(ptr %given, i64 0)
  call void @close(ptr %result, i64 0)
  call void @mlirunApply(ptr @fail, i64 $UNEQUAL, i64 %given.count, i64 %count)
  unreachable
reduce:
  %packed = call ptr @open(ptr %result, i1 true, i1 true)
  call void @move(ptr %given, ptr %packed, i1 false)
  call void @close(ptr %given, i64 0)
  %in.place = load ptr, ptr @in_place
  %short = trunc i64 %count to i32
  %datatype = call i64 @Message.datatype(ptr %result)
  %reduction = call i64 @constant(ptr @reductions, i64 %place)
  %status = call i32 @MPI_Allreduce(
      ptr %in.place, ptr %packed, i32 %short, i64 %datatype, i64 %reduction, i64 %comm)
  %is.well = icmp eq i32 %status, 0
  %arrived = select i1 %is.well, i64 %count, i64 0
  call void @close(ptr %result, i64 %arrived)
  ret i32 %status
}

; Messages between two ranks.

; If it fails, the message has ended.
define internal i32 @post(ptr %message, i1 %receives, i1 %blocks, i32 %rank, i32 %tag, i64 %comm) {
entry:
  %request.at = alloca i64
  store i64 0, ptr %request.at
  call void @approach()
  %packed = call ptr @open(ptr %message, i1 %receives, i1 %blocks)
  %wide.count = call i64 @Message.count(ptr %message)
  %count = trunc i64 %wide.count to i32
  %datatype = call i64 @Message.datatype(ptr %message)
  %inverse = xor i32 %rank, -1  ; 0 for no rank, and 1 for any.
  %is.special = icmp ult i32 %inverse, 2
  %bit = and i32 %inverse, 1
  %place = zext i32 %bit to i64
  %wide.special = call i64 @constant(ptr @special_ranks, i64 %place)
  %special = trunc i64 %wide.special to i32
  %peer = select i1 %is.special, i32 %special, i32 %rank
  %function = select i1 %receives, ptr @MPI_Irecv, ptr @MPI_Isend
  %status = call i32 %function(
      ptr %packed, i32 %count, i64 %datatype, i32 %peer, i32 %tag, i64 %comm, ptr %request.at)
  %request = load i64, ptr %request.at
  call void @Message.set_request(ptr %message, i64 %request)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %done, label %failed
failed:
  call void @close(ptr %message, i64 0)
  br label %done
done:
  ret i32 %status
}

; MPICH's own waits never yield, which stalls the sender if the two ranks share a core.
define internal i32 @complete(ptr %message) {
entry:
  %request.at = alloca i64
  %flag.at = alloca i32
  %arrived.at = alloca i32
  %outcome = alloca [8 x i64]  ; Room for any `MPI_Status`.
  %request = call i64 @Message.request(ptr %message)
  store i64 %request, ptr %request.at
  store i32 0, ptr %arrived.at
  br label %test
test:
  %status = call i32 @MPI_Test(ptr %request.at, ptr %flag.at, ptr %outcome)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %look, label %done
look:
  %flag = load i32, ptr %flag.at
  %goes.on = icmp eq i32 %flag, 0
  br i1 %goes.on, label %pause, label %over
pause:
  call i32 @sched_yield()
  br label %test
over:
  %direction = call i64 @Message.is_received(ptr %message)
  %is.received = trunc i64 %direction to i1
  br i1 %is.received, label %count, label %done
count:
  %datatype = call i64 @Message.datatype(ptr %message)
  call i32 @MPI_Get_count(ptr %outcome, i64 %datatype, ptr %arrived.at)
  br label %done
done:
  %arrived = load i32, ptr %arrived.at
  %wide = sext i32 %arrived to i64
  call void @close(ptr %message, i64 %wide)
  %is.whole = icmp sge i32 %arrived, 0
  br i1 %is.whole, label %return, label %refuse
refuse:
  call void @mlirunApply(ptr @fail, i64 $OTHER_TYPE, i64 0, i64 0)
  unreachable
return:
  ret i32 %status
}

define internal i32 @exchange(ptr %message, i1 %receives, i32 %rank, i32 %tag, i64 %comm) {
entry:
  %status = call i32 @post(ptr %message, i1 %receives, i1 true, i32 %rank, i32 %tag, i64 %comm)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %wait, label %failed
wait:
  %outcome = call i32 @complete(ptr %message)
  ret i32 %outcome
failed:
  ret i32 %status
}

define i32 @mlirunMpiSend(ptr %message, i32 %rank, i32 %tag, i64 %comm) {
  %status = call i32 @exchange(ptr %message, i1 false, i32 %rank, i32 %tag, i64 %comm)
  ret i32 %status
}

define i32 @mlirunMpiRecv(ptr %message, i32 %rank, i32 %tag, i64 %comm) {
  %status = call i32 @exchange(ptr %message, i1 true, i32 %rank, i32 %tag, i64 %comm)
  ret i32 %status
}

; Requests. The program has a number that is never used again, so a second wait is noticed.

define internal ptr @list_of(i64 %serial) alwaysinline {
  %place = and i64 %serial, 255
  %list = getelementptr ptr, ptr @pending, i64 %place
  ret ptr %list
}

define internal i32 @begin(ptr %message, i1 %receives, i32 %rank, i32 %tag, i64 %comm, ptr %result) {
entry:
  store i64 0, ptr %result
  %status = call i32 @post(ptr %message, i1 %receives, i1 false, i32 %rank, i32 %tag, i64 %comm)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %enter, label %done
enter:
  call i32 @pthread_mutex_lock(ptr @lock)
  %last = load i64, ptr @serial
  %serial = add i64 %last, 1
  store i64 %serial, ptr @serial
  %list = call ptr @list_of(i64 %serial)
  %others = load ptr, ptr %list
  call void @Message.set_serial(ptr %message, i64 %serial)
  call void @Message.set_next(ptr %message, ptr %others)
  store ptr %message, ptr %list
  call i32 @pthread_mutex_unlock(ptr @lock)
  store i64 %serial, ptr %result
  br label %done
done:
  ret i32 %status
}

; Removes the message of this number from the list at `first`, and gives it. Else null.
define internal ptr @take(ptr %first, i64 %serial) {
entry:
  br label %loop
loop:
  %link = phi ptr [%first, %entry], [%next.at, %compare]
  %message = load ptr, ptr %link
  %is.end = icmp eq ptr %message, null
  br i1 %is.end, label %done, label %compare
compare:
  %next.at = getelementptr i8, ptr %message, i64 $NEXT_OFFSET
  %own = call i64 @Message.serial(ptr %message)
  %is.it = icmp eq i64 %own, %serial
  br i1 %is.it, label %unlink, label %loop
unlink:
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %link
  br label %done
done:
  ret ptr %message
}

define i32 @mlirunMpiIsend(ptr %message, i32 %rank, i32 %tag, i64 %comm, ptr %result) {
  %status = call i32 @begin(ptr %message, i1 false, i32 %rank, i32 %tag, i64 %comm, ptr %result)
  ret i32 %status
}

define i32 @mlirunMpiIrecv(ptr %message, i32 %rank, i32 %tag, i64 %comm, ptr %result) {
  %status = call i32 @begin(ptr %message, i1 true, i32 %rank, i32 %tag, i64 %comm, ptr %result)
  ret i32 %status
}

define i32 @mlirunMpiWait(i64 %serial) {
entry:
  call void @approach()
  %list = call ptr @list_of(i64 %serial)
  call i32 @pthread_mutex_lock(ptr @lock)
  %message = call ptr @take(ptr %list, i64 %serial)
  call i32 @pthread_mutex_unlock(ptr @lock)
  %is.unknown = icmp eq ptr %message, null
  br i1 %is.unknown, label %refuse, label %wait
refuse:
  call void @mlirunApply(ptr @fail, i64 $NOT_PENDING, i64 0, i64 0)
  unreachable
wait:
  %status = call i32 @complete(ptr %message)
  ret i32 %status
}
