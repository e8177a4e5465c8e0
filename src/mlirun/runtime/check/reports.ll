; The checker's state, and the way from a fault to Python. `$$NAME` stands for a shared constant.

@checker = internal global ptr null
@__mlirun_check_place = global [$PLACE_WORDS x i64] zeroinitializer, align 64
@__mlirun_check_value = global [$VALUE_BYTES x i8] zeroinitializer, align 4096
; The origins of arguments and results, on their way from one function to another.
@__mlirun_check_passed = global [$PASSED_BYTES x i8] zeroinitializer, align 4096

declare void @mlirunDeviceFailed(i32)
declare void @mlirunOutOfMemory(i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i32 @memcmp(ptr, ptr, i64)

define void @mlirun_check_select(ptr %checker) {
  store ptr %checker, ptr @checker
  ret void
}

define internal ptr @state() alwaysinline {
  %checker = load ptr, ptr @checker
  ret ptr %checker
}

define internal i64 @word(ptr %words, i64 %index) alwaysinline {
  %at = getelementptr i64, ptr %words, i64 %index
  %word = load i64, ptr %at
  ret i64 %word
}

define internal void @set_word(ptr %words, i64 %index, i64 %word) alwaysinline {
  %at = getelementptr i64, ptr %words, i64 %index
  store i64 %word, ptr %at
  ret void
}

define internal i1 @has(i64 %flags, i64 %any) alwaysinline {
  %common = and i64 %flags, %any
  %has = icmp ne i64 %common, 0
  ret i1 %has
}

define internal i64 @site_of(i64 %access) alwaysinline {
  %site = and i64 %access, $SITE_MASK
  ret i64 %site
}

define internal i64 @rank_of(i64 %access) alwaysinline {
  %high = lshr i64 %access, $RANK_SHIFT
  %rank = and i64 %high, 255
  ret i64 %rank
}

define internal i64 @size_of(i64 %access) alwaysinline {
  %size = lshr i64 %access, $SIZE_SHIFT
  ret i64 %size
}

define internal void @need_memory(ptr %memory, i64 %bytes) {
entry:
  %is.null = icmp eq ptr %memory, null
  br i1 %is.null, label %failed, label %done
failed:
  call void @mlirunOutOfMemory(i64 %bytes)
  br label %done
done:
  ret void
}

; The array's room doubles whenever its length is a power of two.
define internal void @append(ptr %list, i64 %word) {
entry:
  %count = call i64 @List.count(ptr %list)
  %ones = call i64 @llvm.ctpop(i64 %count)
  %is.full = icmp ule i64 %ones, 1
  br i1 %is.full, label %grow, label %put
grow:
  %old = call ptr @List.first(ptr %list)
  %doubled = shl i64 %count, 4
  %bytes = call i64 @llvm.umax(i64 %doubled, i64 4096)
  %new = call ptr @realloc(ptr %old, i64 %bytes)
  call void @need_memory(ptr %new, i64 %bytes)
  call void @List.set_first(ptr %list, ptr %new)
  br label %put
put:
  %words = call ptr @List.first(ptr %list)
  call void @set_word(ptr %words, i64 %count, i64 %word)
  %more = add i64 %count, 1
  call void @List.set_count(ptr %list, i64 %more)
  ret void
}

define internal i64 @ask(i64 %call, i64 %first, i64 %second, i64 %third) noinline cold {
entry:
  %s = call ptr @state()
  %python = call ptr @Checker.python(ptr %s)
  %status = call i32 %python(ptr null, i64 %call, i64 %first, i64 %second, i64 %third)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %done, label %failed
failed:
  call void @mlirunDeviceFailed(i32 %status)
  br label %done
done:
  %after = call ptr @state()
  %answer = call i64 @Checker.answer(ptr %after)
  ret i64 %answer
}

define i64 @__mlirun_check_tell(i64 %event, i64 %count) {
  %answer = call i64 @ask(i64 %event, i64 %count, i64 0, i64 0)
  ret i64 %answer
}

; Notes the circumstances of an access, for a report that may follow. Sample 0 is for one at once.
define internal ptr @sample(i64 %number, i64 %access, ptr %buffer) noinline {
  %s = call ptr @state()
  %samples = call ptr @Checker.samples(ptr %s)
  %sample = getelementptr [$SAMPLE_WORDS x i64], ptr %samples, i64 %number
  %step = call i64 @Checker.step(ptr %s)
  call void @Sample.set_step(ptr %sample, i64 %step)
  %block = call i64 @Checker.block_number(ptr %s)
  call void @Sample.set_block(ptr %sample, i64 %block)
  %thread = call i64 @Checker.thread(ptr %s)
  call void @Sample.set_thread(ptr %sample, i64 %thread)
  %allocated.at = call i64 @Buffer.site(ptr %buffer)
  call void @Sample.set_allocated_at(ptr %sample, i64 %allocated.at)
  %freed.at = call i64 @Buffer.freed_at(ptr %buffer)
  call void @Sample.set_freed_at(ptr %sample, i64 %freed.at)
  %rank = call i64 @rank_of(i64 %access)
  call void @Sample.set_rank(ptr %sample, i64 %rank)
  %place = call ptr @Sample.at(ptr %sample, i64 1)
  %all = shl i64 %rank, 1
  %words = call i64 @llvm.umin(i64 %all, i64 $SAMPLED_WORDS)
  %bytes = shl i64 %words, 3
  call void @llvm.memcpy(ptr %place, ptr @__mlirun_check_place, i64 %bytes, i1 false)
  ret ptr %sample
}

define internal ptr @counter(i64 %site, i64 %fault) alwaysinline {
  %s = call ptr @state()
  %counts = call ptr @Checker.counts(ptr %s)
  %counter = getelementptr [$FAULT_COUNT x i64], ptr %counts, i64 %site, i64 %fault
  ret ptr %counter
}

; Python hears only of a fault's first occurrence at each site.
define internal void @fault(i64 %fault, i64 %access, ptr %buffer, i64 %detail) noinline cold {
entry:
  %site = call i64 @site_of(i64 %access)
  %counter = call ptr @counter(i64 %site, i64 %fault)
  %before = load i64, ptr %counter
  %count = add i64 %before, 1
  store i64 %count, ptr %counter
  switch i64 %count, label %done [i64 1, label %report i64 $MOST_REPEATS, label %stop]
report:
  call ptr @sample(i64 0, i64 %access, ptr %buffer)
  call i64 @ask(i64 $REPORT, i64 %site, i64 %fault, i64 %detail)
  br label %done
stop:
  call i64 @ask(i64 $STOP, i64 0, i64 0, i64 0)
  br label %done
done:
  ret void
}

; Compiled code has tested a condition, and left the numbers for its message in `place`.
define void @__mlirun_check_require(i64 %site, i1 %holds, ptr %given) {
entry:
  br i1 %holds, label %done, label %unmet
unmet:
  %buffer = call ptr @or_nothing(ptr %given)
  call void @fault(i64 $UNMET, i64 %site, ptr %buffer, i64 0)
  br label %done
done:
  ret void
}

; The same for a condition without which a value is undefined. Gives that value's origin.
define i32 @__mlirun_check_define(i64 %access, i1 %holds) {
entry:
  br i1 %holds, label %done, label %unmet
unmet:
  %site = call i64 @site_of(i64 %access)
  call ptr @sample(i64 %site, i64 %access, ptr @nothing)
  %origin = trunc i64 %site to i32
  ret i32 %origin
done:
  ret i32 0
}

; A value decides a branch or an address, or is shown. `sink` is a text that says which, and where.
define void @__mlirun_check_use(i32 %origin, ptr %sink) {
entry:
  %site = zext i32 %origin to i64
  %is.defined = icmp ult i64 %site, $FIRST_SITE
  br i1 %is.defined, label %done, label %undefined
undefined:
  %s = call ptr @state()
  %count = call i64 @Checker.site_count(ptr %s)
  %is.site = icmp ult i64 %site, %count  ; The origin of a poison value may be anything.
  br i1 %is.site, label %used, label %done
used:
  %detail = ptrtoint ptr %sink to i64
  call void @fault(i64 $USED, i64 %site, ptr @nothing, i64 %detail)
  br label %done
done:
  ret void
}
