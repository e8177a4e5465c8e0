; Ops on whole memrefs of any rank, a scalar at a time. An element has `parts` scalars of the size
; in `access`, and is `step` bytes from the next.

; The buffer, the aligned pointer, the offset, and then the sizes and the strides.
%Descriptor = type {ptr, i64, i64, [0 x i64]}

define internal i64 @extent(ptr %descriptor, i64 %index) alwaysinline {
  %at = getelementptr %Descriptor, ptr %descriptor, i32 0, i32 3, i64 %index
  %extent = load i64, ptr %at
  ret i64 %extent
}

; Two memrefs are walked as one of the larger size in each dimension, so neither hides a mismatch.
define internal i64 @larger_size(ptr %first, ptr %second, i64 %dim) alwaysinline {
  %one = call i64 @extent(ptr %first, i64 %dim)
  %other = call i64 @extent(ptr %second, i64 %dim)
  %larger = call i64 @llvm.smax(i64 %one, i64 %other)
  %size = call i64 @llvm.smax(i64 %larger, i64 0)
  ret i64 %size
}

define internal i64 @scalar_count(i64 %rank, ptr %first, ptr %second, i64 %parts) {
entry:
  br label %next
next:
  %dim = phi i64 [0, %entry], [%dim.next, %multiply]
  %count = phi i64 [%parts, %entry], [%product, %multiply]
  %more = icmp ult i64 %dim, %rank
  br i1 %more, label %multiply, label %done
multiply:
  %size = call i64 @larger_size(ptr %first, ptr %second, i64 %dim)
  %product = call i64 @llvm.umul.fix.sat(i64 %count, i64 %size, i32 0)
  %dim.next = add nuw i64 %dim, 1
  br label %next
done:
  ret i64 %count
}

; The address of the scalar with this number. Its indices go to `place`.
define internal i64 @scalar_at(
    i64 %access, ptr %memref, ptr %other, i64 %step, i64 %parts, i64 %number) {
entry:
  %rank = call i64 @rank_of(i64 %access)
  %part = urem i64 %number, %parts
  %element = udiv i64 %number, %parts
  %offset = call i64 @word(ptr %memref, i64 2)
  br label %next
next:
  %left = phi i64 [%rank, %entry], [%dim, %split]
  %rest = phi i64 [%element, %entry], [%rest.next, %split]
  %position = phi i64 [%offset, %entry], [%position.next, %split]
  %more = icmp ne i64 %left, 0
  br i1 %more, label %split, label %done
split:
  %dim = sub i64 %left, 1
  %walked = call i64 @larger_size(ptr %memref, ptr %other, i64 %dim)
  %index = urem i64 %rest, %walked
  %rest.next = udiv i64 %rest, %walked
  %pair = getelementptr [2 x i64], ptr @__mlirun_check_place, i64 %dim
  call void @set_word(ptr %pair, i64 0, i64 %index)
  %size = call i64 @extent(ptr %memref, i64 %dim)
  call void @set_word(ptr %pair, i64 1, i64 %size)
  %stride.at = add i64 %rank, %dim
  %stride = call i64 @extent(ptr %memref, i64 %stride.at)
  %distance = mul i64 %index, %stride
  %position.next = add i64 %position, %distance
  br label %next
done:
  %aligned = call i64 @word(ptr %memref, i64 1)
  %bytes = mul i64 %position, %step
  %start = add i64 %aligned, %bytes
  %scalar.size = call i64 @size_of(i64 %access)
  %inside = mul i64 %part, %scalar.size
  %address = add i64 %start, %inside
  ret i64 %address
}

define ptr @__mlirun_check_start_of(ptr %given) {
  %buffer = call ptr @or_nothing(ptr %given)
  %start = call ptr @Buffer.start(ptr %buffer)
  ret ptr %start
}

define internal i64 @with_rank(i64 %access, i64 %rank) alwaysinline {
  %bits = shl i64 %rank, $RANK_SHIFT
  %whole = or i64 %access, %bits
  ret i64 %whole
}

; It goes backwards if the target lies behind the source, so that an overlap spoils nothing more.
define void @__mlirun_check_copy(
    i64 %reading, i64 %step, i64 %parts, i64 %rank, ptr %source, ptr %target, i64 %writing) {
entry:
  %read = call i64 @with_rank(i64 %reading, i64 %rank)
  %write = call i64 @with_rank(i64 %writing, i64 %rank)
  %from = load ptr, ptr %source
  %to = load ptr, ptr %target
  %count = call i64 @scalar_count(i64 %rank, ptr %source, ptr %target, i64 %parts)
  %is.empty = icmp eq i64 %count, 0
  br i1 %is.empty, label %done, label %begin
begin:
  call void @check_overlap_of_copy(i64 %read, i64 %step, ptr %source, ptr %target)
  %source.start = call i64 @scalar_at(i64 %read, ptr %source, ptr %target, i64 %step, i64 1, i64 0)
  %target.start = call i64 @scalar_at(i64 %read, ptr %target, ptr %source, i64 %step, i64 1, i64 0)
  %is.behind = icmp ugt i64 %target.start, %source.start
  %is.same.buffer = icmp eq ptr %from, %to
  %is.backwards = and i1 %is.behind, %is.same.buffer
  br label %copy
copy:
  %i = phi i64 [0, %begin], [%i.next, %copy]
  %i.next = add nuw i64 %i, 1
  %from.end = sub i64 %count, %i.next
  %n = select i1 %is.backwards, i64 %from.end, i64 %i
  %loaded = call i64 @scalar_at(i64 %read, ptr %source, ptr %target, i64 %step, i64 %parts, i64 %n)
  %origin = call i32 @__mlirun_check_load(i64 %read, ptr %from, i64 %loaded)
  %stored = call i64 @scalar_at(i64 %read, ptr %target, ptr %source, i64 %step, i64 %parts, i64 %n)
  call void @__mlirun_check_store(i64 %write, ptr %to, i64 %stored, i32 %origin)
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %copy, label %done
done:
  ret void
}

; Code that is not checked is about to show the memref or, without a `sink`, to write all of it.
; The run ends if that could crash.
define void @__mlirun_check_show(
    i64 %reading, i64 %step, i64 %parts, i64 %rank, ptr %memref, ptr %sink) {
entry:
  %s = call ptr @state()
  %read = call i64 @with_rank(i64 %reading, i64 %rank)
  %buffer = load ptr, ptr %memref
  %count = call i64 @scalar_count(i64 %rank, ptr %memref, ptr %memref, i64 %parts)
  %before = call i64 @Checker.skipped(ptr %s)
  br label %next
next:
  %i = phi i64 [0, %entry], [%i.next, %use], [%i.next, %write]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %show, label %shown
show:
  %address = call i64 @scalar_at(i64 %read, ptr %memref, ptr %memref, i64 %step, i64 %parts, i64 %i)
  %origin = call i32 @__mlirun_check_load(i64 %read, ptr %buffer, i64 %address)
  %i.next = add nuw i64 %i, 1
  %writes = icmp eq ptr %sink, null
  br i1 %writes, label %write, label %use
use:
  call void @__mlirun_check_use(i32 %origin, ptr %sink)
  br label %next
write:
  call void @__mlirun_check_store(i64 %read, ptr %buffer, i64 %address, i32 0)
  br label %next
shown:
  %after = call i64 @Checker.skipped(ptr %s)
  %is.safe = icmp eq i64 %before, %after
  br i1 %is.safe, label %done, label %stop
stop:
  call i64 @ask(i64 $STOP, i64 0, i64 0, i64 0)
  br label %done
done:
  ret void
}

; The same for a caller's array, which is defined unless the program has stored what is not.
define void @__mlirun_check_hand_back(
    i64 %reading, i64 %step, i64 %parts, i64 %rank, ptr %memref, ptr %sink) {
entry:
  %buffer = load ptr, ptr %memref
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %has.origins = call i1 @has(i64 %flags, i64 $HAS_ORIGINS)
  br i1 %has.origins, label %show, label %done
show:
  call void @__mlirun_check_show(
      i64 %reading, i64 %step, i64 %parts, i64 %rank, ptr %memref, ptr %sink)
  br label %done
done:
  ret void
}
