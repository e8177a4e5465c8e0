; The CPU device's calls. Its `state` is the number of threads; a launch returns when it is done.

; Entry, parameters, launch, the number of blocks, how many to take at once, and the next to take.
%Job = type {ptr, ptr, ptr, i64, i64, i64}

@is_taken = internal global i32 0, align 64  ; A launch has the pool. Any other runs alone.
@started = internal global i64 1             ; Threads, counting the one that launches.
@job = internal global ptr null, align 64
@caller = internal global ptr null           ; The state of the thread that launched the job.
@round = internal global i64 0               ; Counts the jobs, so that a worker joins each once.
@joined = internal global i64 0, align 64    ; Workers that may be looking at the job.
@asleep = internal global i64 0, align 64
@tiny = internal global [64 x ptr] zeroinitializer, align 64 ; Kernels that last ended at once.
@mutex = internal global [16 x i64] zeroinitializer, align 64
@alarm = internal global [16 x i64] zeroinitializer, align 64

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare ptr @mlirunState()
declare ptr @mlirunNewHelper()
declare void @mlirunForgetHelpers()
declare i32 @mlirunEnter(ptr, ptr, ptr)  ; Kernels run under this, so that Ctrl-C can end them.

define internal void @work(ptr %job) {
entry:
  %fields = load {ptr, ptr, ptr, i64, i64}, ptr %job
  %kernel = extractvalue {ptr, ptr, ptr, i64, i64} %fields, 0
  %parameters = extractvalue {ptr, ptr, ptr, i64, i64} %fields, 1
  %launch = extractvalue {ptr, ptr, ptr, i64, i64} %fields, 2
  %count = extractvalue {ptr, ptr, ptr, i64, i64} %fields, 3
  %share = extractvalue {ptr, ptr, ptr, i64, i64} %fields, 4
  %next.at = getelementptr %Job, ptr %job, i32 0, i32 5
  br label %take
take:
  %first = atomicrmw add ptr %next.at, i64 %share monotonic
  %is.left = icmp ult i64 %first, %count
  br i1 %is.left, label %run, label %done
run:
  %past = add i64 %first, %share
  %end = call i64 @llvm.umin(i64 %past, i64 %count)
  call void %kernel(ptr %parameters, ptr %launch, i64 %first, i64 %end, ptr %next.at)
  br label %take
done:
  ret void
}

define internal void @work_alone(ptr %job) {
  %fields = load %Job, ptr %job
  %kernel = extractvalue %Job %fields, 0
  %parameters = extractvalue %Job %fields, 1
  %launch = extractvalue %Job %fields, 2
  %count = extractvalue %Job %fields, 3
  %first = extractvalue %Job %fields, 5
  %next.at = getelementptr %Job, ptr %job, i32 0, i32 5
  store i64 %count, ptr %next.at
  call void %kernel(ptr %parameters, ptr %launch, i64 %first, i64 %count, ptr %next.at)
  ret void
}

define internal i64 @nanoseconds() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 1, ptr %time)  ; CLOCK_MONOTONIC
  %both = load [2 x i64], ptr %time
  %seconds = extractvalue [2 x i64] %both, 0
  %rest = extractvalue [2 x i64] %both, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  ret i64 %now
}

define internal ptr @place_among_tiny(ptr %kernel) {
  %address = ptrtoint ptr %kernel to i64
  %mixed = mul i64 %address, u0x9E3779B97F4A7C15
  %slot = lshr i64 %mixed, 58
  %place = getelementptr ptr, ptr @tiny, i64 %slot
  ret ptr %place
}

; Notes whether a launch is not worth waking workers for, from the time of one of its `parts`.
define internal i1 @judge(ptr %kernel, i64 %start, i64 %parts) {
  %now = call i64 @nanoseconds()
  %taken = sub i64 %now, %start
  %whole = mul i64 %taken, %parts
  %is.tiny = icmp ult i64 %whole, 8000
  %note = select i1 %is.tiny, ptr %kernel, ptr null
  %place = call ptr @place_among_tiny(ptr %kernel)
  store atomic ptr %note, ptr %place monotonic, align 8
  ret i1 %is.tiny
}

; Waits for a round after `seen`: briefly by looking, since launches come in bursts; then asleep.
define internal i64 @await(i64 %seen) {
entry:
  br label %look
look:
  %tries = phi i64 [0, %entry], [%tries.next, %pause]
  %now = load atomic i64, ptr @round acquire, align 8
  %is.same = icmp eq i64 %now, %seen
  br i1 %is.same, label %pause, label %found
found:
  ret i64 %now
pause:
  call i32 @sched_yield()
  %tries.next = add i64 %tries, 1
  %is.patient = icmp ult i64 %tries.next, 400
  br i1 %is.patient, label %look, label %lie.down
lie.down:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr @asleep, i64 1 seq_cst
  br label %check
check:
  %later = load atomic i64, ptr @round seq_cst, align 8
  %is.still = icmp eq i64 %later, %seen
  br i1 %is.still, label %sleep, label %get.up
sleep:
  call i32 @pthread_cond_wait(ptr @alarm, ptr @mutex)
  br label %check
get.up:
  atomicrmw sub ptr @asleep, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @mutex)
  ret i64 %later
}

define internal ptr @worker(ptr %unused) {
entry:
  %helper = call ptr @mlirunNewHelper()
  br label %wait
wait:
  %seen = phi i64 [0, %entry], [%round, %leave]
  %round = call i64 @await(i64 %seen)
  atomicrmw add ptr @joined, i64 1 seq_cst
  %job = load atomic ptr, ptr @job seq_cst, align 8
  %is.over = icmp eq ptr %job, null
  br i1 %is.over, label %leave, label %help
help:
  %caller = load ptr, ptr @caller
  call void @State.set_helped(ptr %helper, ptr %caller)
  call i32 @mlirunEnter(ptr %helper, ptr @work, ptr %job)
  br label %leave
leave:
  atomicrmw sub ptr @joined, i64 1 release
  br label %wait
}

; A thread that cannot be started is not missed: the others take its blocks.
define internal void @start_workers(i64 %wanted) {
entry:
  %attributes = alloca [16 x i64]
  %thread = alloca i64
  br label %loop
loop:
  %started = load i64, ptr @started
  %is.short = icmp ult i64 %started, %wanted
  br i1 %is.short, label %start, label %done
start:
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 16777216)
  call i32 @pthread_create(ptr %thread, ptr %attributes, ptr @worker, ptr null)
  %more = add i64 %started, 1
  store i64 %more, ptr @started
  br label %loop
done:
  ret void
}

define i32 @mlirun_cpu_launch(ptr %state, ptr %kernel, ptr %launch, ptr %stream, ptr %parameters) {
entry:
  %job = alloca %Job, align 64
  %gx = call i64 @Launch.grid_x(ptr %launch)
  %gy = call i64 @Launch.grid_y(ptr %launch)
  %gz = call i64 @Launch.grid_z(ptr %launch)
  %gxy = mul i64 %gx, %gy
  %count = call i64 @llvm.umul.fix.sat(i64 %gxy, i64 %gz, i32 0)
  %available = ptrtoint ptr %state to i64
  %threads = call i64 @llvm.umin(i64 %available, i64 %count)
  %shares = mul i64 %threads, 16
  %even = udiv i64 %count, %shares
  %share = call i64 @llvm.umax(i64 %even, i64 1)
  %with.kernel = insertvalue %Job zeroinitializer, ptr %kernel, 0
  %with.parameters = insertvalue %Job %with.kernel, ptr %parameters, 1
  %with.launch = insertvalue %Job %with.parameters, ptr %launch, 2
  %with.count = insertvalue %Job %with.launch, i64 %count, 3
  %whole = insertvalue %Job %with.count, i64 %share, 4
  store %Job %whole, ptr %job
  %caller = call ptr @mlirunState()
  %is.single = icmp eq i64 %threads, 1
  br i1 %is.single, label %alone, label %recall
recall:
  %place = call ptr @place_among_tiny(ptr %kernel)
  %noted = load atomic ptr, ptr %place monotonic, align 8
  %was.tiny = icmp eq ptr %noted, %kernel
  br i1 %was.tiny, label %sample, label %ask
sample:  ; Its arguments may have grown since, so the first share shows whether it still is.
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %sampled = call i64 @llvm.umin(i64 %share, i64 256)
  store i64 %sampled, ptr %count.at
  %sample.start = call i64 @nanoseconds()
  %left.sample = call i32 @mlirunEnter(ptr %caller, ptr @work_alone, ptr %job)
  store i64 %count, ptr %count.at
  %parts = udiv i64 %count, %sampled
  %is.tiny = call i1 @judge(ptr %kernel, i64 %sample.start, i64 %parts)
  %is.whole = icmp eq i32 %left.sample, 0
  br i1 %is.whole, label %choose, label %done
choose:
  br i1 %is.tiny, label %alone, label %ask
ask:
  %was.taken = atomicrmw xchg ptr @is_taken, i32 1 acquire
  %is.mine = icmp eq i32 %was.taken, 0
  br i1 %is.mine, label %publish, label %alone
alone:
  %left.alone = call i32 @mlirunEnter(ptr %caller, ptr @work_alone, ptr %job)
  br label %done
publish:
  call void @start_workers(i64 %threads)
  store ptr %caller, ptr @caller
  store atomic ptr %job, ptr @job release, align 8
  atomicrmw add ptr @round, i64 1 seq_cst
  %asleep = load atomic i64, ptr @asleep seq_cst, align 8
  %all.awake = icmp eq i64 %asleep, 0
  br i1 %all.awake, label %help, label %wake
wake:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @alarm)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %help
help:
  %start = call i64 @nanoseconds()
  %left = call i32 @mlirunEnter(ptr %caller, ptr @work, ptr %job)
  store atomic ptr null, ptr @job seq_cst, align 8
  br label %drain
drain:
  %joined = load atomic i64, ptr @joined seq_cst, align 8
  %all.left = icmp eq i64 %joined, 0
  br i1 %all.left, label %give.back, label %pause
pause:
  call i32 @sched_yield()
  br label %drain
give.back:
  call i1 @judge(ptr %kernel, i64 %start, i64 1)
  store atomic i32 0, ptr @is_taken release, align 4
  br label %done
done:
  %was.left = phi i32 [%left.sample, %sample], [%left.alone, %alone], [%left, %give.back]
  %flag = call i64 @State.is_interrupted(ptr %caller)
  %is.interrupted = trunc i64 %flag to i32
  %is.cut.short = or i32 %was.left, %is.interrupted
  %status = shl i32 %is.cut.short, 31  ; RAISED
  ret i32 %status
}

; For the child of a fork, in which no worker lives on to let go of what it held.
define void @mlirun_cpu_forget_workers() {
  call void @mlirunForgetHelpers()
  store i32 0, ptr @is_taken
  store i64 1, ptr @started
  store ptr null, ptr @job
  store i64 0, ptr @joined
  store i64 0, ptr @asleep
  store [16 x i64] zeroinitializer, ptr @mutex
  store [16 x i64] zeroinitializer, ptr @alarm
  ret void
}

define i32 @mlirun_cpu_synchronize(ptr %state, ptr %stream) {
  ret i32 0
}

define i32 @mlirun_cpu_copy(ptr %state, ptr %target, ptr %source, i64 %bytes, ptr %stream) {
  call void @llvm.memmove(ptr %target, ptr %source, i64 %bytes, i1 false)
  ret i32 0
}

define i32 @mlirun_cpu_fill(ptr %state, ptr %target, i32 %bits, i64 %width, i64 %count, ptr %stream) {
entry:
  %short = trunc i32 %bits to i16
  %is.short = icmp eq i64 %width, 2
  br i1 %is.short, label %shorts, label %words
shorts:
  %i = phi i64 [0, %entry], [%i.next, %shorts]
  %short.at = getelementptr i16, ptr %target, i64 %i
  store i16 %short, ptr %short.at
  %i.next = add nuw i64 %i, 1
  %i.more = icmp ult i64 %i.next, %count
  br i1 %i.more, label %shorts, label %done
words:
  %j = phi i64 [0, %entry], [%j.next, %words]
  %word.at = getelementptr i32, ptr %target, i64 %j
  store i32 %bits, ptr %word.at
  %j.next = add nuw i64 %j, 1
  %j.more = icmp ult i64 %j.next, %count
  br i1 %j.more, label %words, label %done
done:
  ret i32 0
}
