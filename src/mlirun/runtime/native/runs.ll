; Holding launches back until the runtime does anything else. A run of them that comes a second time
; is recorded, by `session/runs.py`, and from then on the device replays it as one.

define internal i64 @mixed(i64 %hash, i64 %word) alwaysinline {
  %both = xor i64 %hash, %word
  %spread = mul i64 %both, u0x9E3779B97F4A7C15
  %turned = call i64 @llvm.fshl(i64 %spread, i64 %spread, i64 29)
  ret i64 %turned
}

define internal ptr @following(ptr %held) alwaysinline {
  %length = call i64 @Held.length(ptr %held)
  %next = getelementptr i8, ptr %held, i64 %length
  ret ptr %next
}

define internal i64 @words_of(ptr %sizes, i64 %place) alwaysinline {
  %at = getelementptr i32, ptr %sizes, i64 %place
  %short = load i32, ptr %at
  %words = zext i32 %short to i64
  ret i64 %words
}

; A long run ends where it comes round to its first kernel, so that a loop gives equal runs.
define internal i1 @ends_before(ptr %run, ptr %handle) alwaysinline {
  %count = call i64 @Run.count(ptr %run)
  %first = call ptr @Run.launches(ptr %run)
  %firsts = call ptr @Held.handle(ptr %first)
  %is.round = icmp eq ptr %handle, %firsts
  %is.long = icmp uge i64 %count, 60  ; It has many divisors, for the periods of parameters.
  %is.due = and i1 %is.round, %is.long
  %used = call i64 @Run.used(ptr %run)
  %is.full = icmp uge i64 %used, 524288  ; Half of `RUN_BYTES`. No launch takes the other half.
  %is.longest = icmp uge i64 %count, 1024
  %is.over = or i1 %is.full, %is.longest
  %ends = or i1 %is.due, %is.over
  ret i1 %ends
}

; `sizes` has the words of each parameter.
define internal void @hold(ptr %state, ptr %run, ptr %handle, ptr %launch, ptr %parameters, ptr %sizes) {
entry:
  call void @stop_if_interrupted(ptr %state)
  %ends = call i1 @ends_before(ptr %run, ptr %handle)
  br i1 %ends, label %flush, label %begin
flush:
  call void @flush(ptr %state)
  br label %begin
begin:
  call void @State.set_is_busy(ptr %state, i64 1)
  %launches = call ptr @Run.launches(ptr %run)
  %used = call i64 @Run.used(ptr %run)
  %held = getelementptr i8, ptr %launches, i64 %used
  %sizes.of.launch = load <11 x i64>, ptr %launch, align 8
  store <11 x i64> %sizes.of.launch, ptr %held, align 8
  call void @Held.set_handle(ptr %held, ptr %handle)
  call void @Held.set_sizes(ptr %held, ptr %sizes)
  %count = call i64 @Launch.count(ptr %launch)
  %values = call ptr @Held.at(ptr %held, i64 1)
  br label %loop
loop:
  %i = phi i64 [0, %begin], [%i.next, %copy]
  %target = phi ptr [%values, %begin], [%behind, %copy]
  %is.end = icmp eq i64 %i, %count
  br i1 %is.end, label %finish, label %copy
copy:
  %words = call i64 @words_of(ptr %sizes, i64 %i)
  %source.at = getelementptr ptr, ptr %parameters, i64 %i
  %source = load ptr, ptr %source.at
  call void @copy_words(ptr %target, ptr %source, i64 %words)
  %behind = getelementptr i64, ptr %target, i64 %words
  %i.next = add i64 %i, 1
  br label %loop
finish:
  %start = ptrtoint ptr %held to i64
  %end = ptrtoint ptr %target to i64
  %length = sub i64 %end, %start
  call void @Held.set_length(ptr %held, i64 %length)
  %now.used = add i64 %used, %length
  call void @Run.set_used(ptr %run, i64 %now.used)
  %earlier = call i64 @Run.count(ptr %run)
  %more = add i64 %earlier, 1
  call void @Run.set_count(ptr %run, i64 %more)
  %old.hash = call i64 @Run.hash(ptr %run)
  %word = ptrtoint ptr %handle to i64
  %hash = call i64 @mixed(i64 %old.hash, i64 %word)
  call void @Run.set_hash(ptr %run, i64 %hash)
  ret void
}

define internal void @copy_words(ptr %target, ptr %source, i64 %words) alwaysinline {
entry:
  %is.one = icmp eq i64 %words, 1
  br i1 %is.one, label %one, label %several
one:
  %word = load i64, ptr %source, align 1
  store i64 %word, ptr %target
  ret void
several:
  %bytes = shl i64 %words, 3
  call void @llvm.memcpy(ptr %target, ptr %source, i64 %bytes, i1 false)
  ret void
}

; Starts a launch that was held or, given a recording, puts it into that at a place.
define internal i32 @issue(ptr %state, ptr %held, ptr %recording, i64 %place) noinline {
entry:
  %count = call i64 @Launch.count(ptr %held)
  %parameters = alloca ptr, i64 %count
  %sizes = call ptr @Held.sizes(ptr %held)
  %values = call ptr @Held.at(ptr %held, i64 1)
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%i.next, %point]
  %value = phi ptr [%values, %entry], [%behind, %point]
  %is.end = icmp eq i64 %i, %count
  br i1 %is.end, label %ready, label %point
point:
  %at = getelementptr ptr, ptr %parameters, i64 %i
  store ptr %value, ptr %at
  %words = call i64 @words_of(ptr %sizes, i64 %i)
  %behind = getelementptr i64, ptr %value, i64 %words
  %i.next = add i64 %i, 1
  br label %loop
ready:
  %device = call ptr @State.state(ptr %state)
  %handle = call ptr @Held.handle(ptr %held)
  %is.direct = icmp eq ptr %recording, null
  br i1 %is.direct, label %direct, label %update
direct:
  %launch = call ptr @State.launch(ptr %state)
  %stream = call ptr @State.main_stream(ptr %state)
  %status = call i32 %launch(ptr %device, ptr %handle, ptr %held, ptr %stream, ptr %parameters)
  ret i32 %status
update:
  %call = call ptr @State.update(ptr %state)
  %updated = call i32 %call(
      ptr %device, ptr %recording, i64 %place, ptr %handle, ptr %held, ptr %parameters)
  ret i32 %updated
}

define internal void @issue_all(ptr %state, ptr %launches, i64 %count) {
entry:
  br label %loop
loop:
  %left = phi i64 [%count, %entry], [%fewer, %loop]
  %held = phi ptr [%launches, %entry], [%next, %loop]
  %status = call i32 @issue(ptr %state, ptr %held, ptr null, i64 0)
  call void @check(i32 %status)
  %next = call ptr @following(ptr %held)
  %fewer = sub i64 %left, 1
  %is.end = icmp eq i64 %fewer, 0
  br i1 %is.end, label %done, label %loop
done:
  ret void
}

; Makes a recording of as many bytes agree with these launches. Says whether it could.
define internal i1 @bring_up_to_date(ptr %state, ptr %seen, ptr %launches, i64 %count) {
entry:
  %recording = call ptr @Seen.recording(ptr %seen)
  %recorded = call ptr @Seen.launches(ptr %seen)
  %update = call ptr @State.update(ptr %state)
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %new = phi ptr [%launches, %entry], [%new.next, %next]
  %old = phi ptr [%recorded, %entry], [%old.next, %next]
  %length = call i64 @Held.length(ptr %new)
  %difference = call i32 @memcmp(ptr %new, ptr %old, i64 %length)
  %is.same = icmp eq i32 %difference, 0
  br i1 %is.same, label %next, label %compare
compare:
  %new.handle = call ptr @Held.handle(ptr %new)
  %old.handle = call ptr @Held.handle(ptr %old)
  %same.kernel = icmp eq ptr %new.handle, %old.handle
  %can.update = icmp ne ptr %update, null
  %may.change = and i1 %same.kernel, %can.update
  br i1 %may.change, label %change, label %no
change:
  %status = call i32 @issue(ptr %state, ptr %new, ptr %recording, i64 %i)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %note, label %no
note:
  call void @llvm.memcpy(ptr %old, ptr %new, i64 %length, i1 false)
  br label %next
next:
  %new.next = getelementptr i8, ptr %new, i64 %length
  %old.next = getelementptr i8, ptr %old, i64 %length
  %i.next = add i64 %i, 1
  %is.end = icmp eq i64 %i.next, %count
  br i1 %is.end, label %yes, label %loop
yes:
  ret i1 true
no:
  ret i1 false
}

; Where a recording cannot be changed, runs are the same only if all their words are.
define internal i64 @identity(ptr %state, ptr %launches, i64 %used, i64 %of.kernels) {
entry:
  %update = call ptr @State.update(ptr %state)
  %is.fixed = icmp eq ptr %update, null
  br i1 %is.fixed, label %loop, label %done
loop:
  %at = phi i64 [0, %entry], [%at.next, %loop]
  %hash = phi i64 [%of.kernels, %entry], [%hash.next, %loop]
  %word.at = getelementptr i8, ptr %launches, i64 %at
  %word = load i64, ptr %word.at
  %hash.next = call i64 @mixed(i64 %hash, i64 %word)
  %at.next = add i64 %at, 8
  %is.end = icmp eq i64 %at.next, %used
  br i1 %is.end, label %done, label %loop
done:
  %whole = phi i64 [%of.kernels, %entry], [%hash.next, %loop]
  ret i64 %whole
}

define internal void @start_run(ptr %state, ptr %run, i64 %count) noinline {
entry:
  %launches = call ptr @Run.launches(ptr %run)
  %used = call i64 @Run.used(ptr %run)
  %of.kernels = call i64 @Run.hash(ptr %run)
  call void @Run.set_count(ptr %run, i64 0)
  call void @Run.set_used(ptr %run, i64 0)
  call void @Run.set_hash(ptr %run, i64 0)
  %is.short = icmp ult i64 %count, 3
  br i1 %is.short, label %direct, label %ask
ask:
  %is.captured = call i1 @is_captured(ptr %state)
  br i1 %is.captured, label %direct, label %look
look:
  %hash = call i64 @identity(ptr %state, ptr %launches, i64 %used, i64 %of.kernels)
  %table = call ptr @Run.seen(ptr %run)
  %place = and i64 %hash, 255  ; Below `SEEN_RUNS`.
  %seen = call ptr @Seen.at(ptr %table, i64 %place)
  %known = call i64 @Seen.hash(ptr %seen)
  %is.known = icmp eq i64 %known, %hash
  br i1 %is.known, label %recall, label %new
new:
  %candidate = call i64 @Seen.candidate(ptr %seen)
  call void @Seen.set_candidate(ptr %seen, i64 %hash)
  %is.again = icmp eq i64 %candidate, %hash
  br i1 %is.again, label %record, label %direct
record:
  call void @mlirunRecordRun(i64 %place, i64 %used)
  call void @Seen.set_hash(ptr %seen, i64 %hash)
  br label %recall
recall:
  call void @Seen.set_candidate(ptr %seen, i64 0)
  %recording = call ptr @Seen.recording(ptr %seen)
  %recorded = call i64 @Seen.used(ptr %seen)
  %exists = icmp ne ptr %recording, null
  %is.as.long = icmp eq i64 %recorded, %used
  %may.serve = and i1 %exists, %is.as.long
  br i1 %may.serve, label %compare, label %direct
compare:
  %agrees = call i1 @bring_up_to_date(ptr %state, ptr %seen, ptr %launches, i64 %count)
  br i1 %agrees, label %replay, label %direct
replay:
  %device = call ptr @State.state(ptr %state)
  %call = call ptr @State.replay(ptr %state)
  %stream = call ptr @State.main_stream(ptr %state)
  %status = call i32 %call(ptr %device, ptr %recording, ptr %stream)
  call void @check(i32 %status)
  ret void
direct:
  call void @issue_all(ptr %state, ptr %launches, i64 %count)
  ret void
}

define internal void @flush(ptr %state) alwaysinline {
entry:
  %run = call ptr @State.run(ptr %state)
  %holds.none = icmp eq ptr %run, null
  br i1 %holds.none, label %done, label %look
look:
  %count = call i64 @Run.count(ptr %run)
  %is.empty = icmp eq i64 %count, 0
  br i1 %is.empty, label %done, label %start
start:
  call void @start_run(ptr %state, ptr %run, i64 %count)
  br label %done
done:
  ret void
}

define void @mlirunFlush() {
  %state = call ptr @state()
  call void @flush(ptr %state)
  ret void
}
