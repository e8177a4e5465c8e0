; The runner's utilities that programs call in loops. The others are in `utilities.py`.

%Vector = type {ptr, ptr, i64, [1 x i64], [1 x i64]}

@stdout = external global ptr
@signed = private constant [4 x i8] c"%ld\00"
@unsigned = private constant [4 x i8] c"%lu\00"
@general = private constant [3 x i8] c"%g\00"
@open = private constant [3 x i8] c"( \00"
@close = private constant [3 x i8] c" )\00"
@comma = private constant [3 x i8] c", \00"
@newline = private constant [2 x i8] c"\0A\00"
@no_memory = private constant [56 x i8] c"warning: out of host memory: cannot allocate %lu bytes\0A\00"

declare i32 @dprintf(i32, ptr, ...)
declare i32 @fprintf(ptr, ptr, ...)
declare i32 @vfprintf(ptr, ptr, ptr)
declare i32 @fputc(i32, ptr)
declare ptr @__errno_location()
declare i32 @clock_gettime(i32, ptr)

define internal ptr @out() {
entry:
  %state = call ptr @state()
  %is.foreign = icmp eq ptr %state, null
  br i1 %is.foreign, label %standard, label %own
standard:
  %stdout = load ptr, ptr @stdout
  ret ptr %stdout
own:
  %stream = call ptr @State.stdout(ptr %state)
  ret ptr %stream
}

; Takes what a function of <stdio.h> gave.
define internal void @check_written(i32 %outcome) alwaysinline {
entry:
  %has.failed = icmp slt i32 %outcome, 0
  br i1 %has.failed, label %report, label %done
report:
  %errno.at = call ptr @__errno_location()
  %errno = load i32, ptr %errno.at
  call void @mlirunCannotPrint(i32 %errno)
  br label %done
done:
  %state = call ptr @state()
  %is.foreign = icmp eq ptr %state, null
  br i1 %is.foreign, label %leave, label %poll
poll:  ; A prod seldom finds a loop of prints outside the C library.
  call void @stop_if_interrupted(ptr %state)
  br label %leave
leave:
  ret void
}

define void @printI64(i64 %value) {
  %out = call ptr @out()
  %written = call i32 (ptr, ptr, ...) @fprintf(ptr %out, ptr @signed, i64 %value)
  call void @check_written(i32 %written)
  ret void
}

define void @printU64(i64 %value) {
  %out = call ptr @out()
  %written = call i32 (ptr, ptr, ...) @fprintf(ptr %out, ptr @unsigned, i64 %value)
  call void @check_written(i32 %written)
  ret void
}

define void @printF64(double %value) {
  %out = call ptr @out()
  %written = call i32 (ptr, ptr, ...) @fprintf(ptr %out, ptr @general, double %value)
  call void @check_written(i32 %written)
  ret void
}

define void @printF32(float %value) {
  %wide = fpext float %value to double
  call void @printF64(double %wide)
  ret void
}

define void @printF16(i16 %bits) {
  %value = bitcast i16 %bits to half
  %wide = fpext half %value to float
  call void @printF32(float %wide)
  ret void
}

define void @printBF16(i16 %bits) {
  %value = bitcast i16 %bits to bfloat
  %wide = fpext bfloat %value to float
  call void @printF32(float %wide)
  ret void
}

define void @printString(ptr %text) {
  %out = call ptr @out()
  %written = call i32 @fputs(ptr %text, ptr %out)
  call void @check_written(i32 %written)
  ret void
}

define void @printOpen() {
  call void @printString(ptr @open)
  ret void
}

define void @printClose() {
  call void @printString(ptr @close)
  ret void
}

define void @printComma() {
  call void @printString(ptr @comma)
  ret void
}

define void @printNewline() {
  call void @printString(ptr @newline)
  ret void
}

; These stand in for the C library's, so that a program's own calls go where its other output goes.
define i32 @mlirun_printf(ptr %format, ...) {
  %values = alloca [4 x i64]
  call void @llvm.va_start(ptr %values)
  %out = call ptr @out()
  %count = call i32 @vfprintf(ptr %out, ptr %format, ptr %values)
  call void @llvm.va_end(ptr %values)
  call void @check_written(i32 %count)
  ret i32 %count
}

define i32 @mlirun_puts(ptr %text) {
  call void @printString(ptr %text)
  call void @printNewline()
  ret i32 1
}

define i32 @mlirun_putchar(i32 %character) {
  %out = call ptr @out()
  %written = call i32 @fputc(i32 %character, ptr %out)
  call void @check_written(i32 %written)
  ret i32 %written
}

; Upstream's lowering does not look at what `malloc` gives, so a crash will follow unexplained.
define ptr @mlirun_malloc(i64 %bytes) {
entry:
  %start = call ptr @malloc(i64 %bytes)
  %has.failed = icmp eq ptr %start, null
  br i1 %has.failed, label %warn, label %done
warn:
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @no_memory, i64 %bytes)
  br label %done
done:
  ret ptr %start
}

define i64 @_mlir_ciface_nanoTime() {
  %time = alloca {i64, i64}
  call i32 @clock_gettime(i32 0, ptr %time)
  %parts = load {i64, i64}, ptr %time
  %seconds = extractvalue {i64, i64} %parts, 0
  %rest = extractvalue {i64, i64} %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  ret i64 %now
}

define double @rtclock() {
  %nanoseconds = call i64 @_mlir_ciface_nanoTime()
  %value = sitofp i64 %nanoseconds to double
  %seconds = fdiv double %value, 1.0e9
  ret double %seconds
}

define %Vector @mgpuMemGetDeviceMemRef1dFloat(
    ptr %allocated, ptr %aligned, i64 %offset, i64 %size, i64 %stride) {
  %first = getelementptr i32, ptr %aligned, i64 %offset
  %first.alias = call ptr @mlirunDeviceAlias(ptr %first)
  %back = sub i64 0, %offset
  %alias = getelementptr i32, ptr %first.alias, i64 %back
  %one = insertvalue %Vector poison, ptr %alias, 0
  %two = insertvalue %Vector %one, ptr %alias, 1
  %three = insertvalue %Vector %two, i64 %offset, 2
  %four = insertvalue %Vector %three, i64 %size, 3, 0
  %all = insertvalue %Vector %four, i64 %stride, 4, 0
  ret %Vector %all
}

define %Vector @mgpuMemGetDeviceMemRef1dInt32(
    ptr %allocated, ptr %aligned, i64 %offset, i64 %size, i64 %stride) {
  %same = call %Vector @mgpuMemGetDeviceMemRef1dFloat(
      ptr %allocated, ptr %aligned, i64 %offset, i64 %size, i64 %stride)
  ret %Vector %same
}

define internal ptr @first_element(ptr %descriptor, i64 %element) alwaysinline {
  %head = load {ptr, ptr, i64}, ptr %descriptor
  %aligned = extractvalue {ptr, ptr, i64} %head, 1
  %offset = extractvalue {ptr, ptr, i64} %head, 2
  %bytes = mul i64 %offset, %element
  %first = getelementptr i8, ptr %aligned, i64 %bytes
  ret ptr %first
}

define internal i64 @extent(ptr %descriptor, i64 %position) alwaysinline {
  %at = getelementptr {ptr, ptr, i64, [0 x i64]}, ptr %descriptor, i64 0, i32 3, i64 %position
  %extent = load i64, ptr %at
  ret i64 %extent
}

; Copies dimension `dim` and all inside it. `from` and `to` are the two descriptors.
define internal void @copy_from(
    i64 %dim, i64 %rank, i64 %element, ptr %from, ptr %to, ptr %source, ptr %target) {
entry:
  %is.element = icmp eq i64 %dim, %rank
  br i1 %is.element, label %element.only, label %measure
element.only:
  call void @llvm.memmove(ptr %target, ptr %source, i64 %element, i1 false)
  ret void
measure:
  %size = call i64 @extent(ptr %from, i64 %dim)
  %position = add i64 %rank, %dim
  %source.stride = call i64 @extent(ptr %from, i64 %position)
  %target.stride = call i64 @extent(ptr %to, i64 %position)
  %source.step = mul i64 %source.stride, %element
  %target.step = mul i64 %target.stride, %element
  %inner = add i64 %dim, 1
  %is.innermost = icmp eq i64 %inner, %rank
  %source.is.dense = icmp eq i64 %source.stride, 1
  %target.is.dense = icmp eq i64 %target.stride, 1
  %both.dense = and i1 %source.is.dense, %target.is.dense
  %is.one.run = and i1 %is.innermost, %both.dense
  br i1 %is.one.run, label %run, label %loop
run:
  %bytes = mul i64 %size, %element
  call void @llvm.memmove(ptr %target, ptr %source, i64 %bytes, i1 false)
  ret void
loop:
  %i = phi i64 [0, %measure], [%i.next, %body]
  %read = phi ptr [%source, %measure], [%read.next, %body]
  %write = phi ptr [%target, %measure], [%write.next, %body]
  %more = icmp slt i64 %i, %size
  br i1 %more, label %body, label %done
body:
  call void @copy_from(i64 %inner, i64 %rank, i64 %element, ptr %from, ptr %to, ptr %read, ptr %write)
  %i.next = add i64 %i, 1
  %read.next = getelementptr i8, ptr %read, i64 %source.step
  %write.next = getelementptr i8, ptr %write, i64 %target.step
  br label %loop
done:
  ret void
}

define void @memrefCopy(i64 %element, ptr %source, ptr %target) {
  %source.parts = load {i64, ptr}, ptr %source
  %target.parts = load {i64, ptr}, ptr %target
  %rank = extractvalue {i64, ptr} %source.parts, 0
  %from = extractvalue {i64, ptr} %source.parts, 1
  %to = extractvalue {i64, ptr} %target.parts, 1
  %read = call ptr @first_element(ptr %from, i64 %element)
  %write = call ptr @first_element(ptr %to, i64 %element)
  call void @copy_from(i64 0, i64 %rank, i64 %element, ptr %from, ptr %to, ptr %read, ptr %write)
  ret void
}
