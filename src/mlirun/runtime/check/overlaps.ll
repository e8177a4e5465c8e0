; Whether an op reads an element at one index and writes it at another. If the spans of its two
; memrefs meet, each byte that it will write is marked, and each read is looked up there.

@marks = internal global ptr null  ; One for each byte from `marks.start` up to `marks.end`.
@marks.start = internal global i64 0
@marks.end = internal global i64 0

declare ptr @memchr(ptr, i32, i64)

; The address of a memref's lowest byte or, with `is.end`, the one past its highest.
define internal i64 @bound_of(ptr %memref, i64 %rank, i64 %step, i1 %is.end) {
entry:
  %offset = call i64 @word(ptr %memref, i64 2)
  %past = zext i1 %is.end to i64
  %first = add i64 %offset, %past
  br label %next
next:
  %dim = phi i64 [0, %entry], [%dim.next, %reach]
  %position = phi i64 [%first, %entry], [%position.next, %reach]
  %more = icmp ult i64 %dim, %rank
  br i1 %more, label %reach, label %done
reach:
  %size = call i64 @extent(ptr %memref, i64 %dim)
  %stride.at = add i64 %rank, %dim
  %stride = call i64 @extent(ptr %memref, i64 %stride.at)
  %last = sub i64 %size, 1
  %distance = mul i64 %last, %stride
  %rises = icmp sgt i64 %distance, 0
  %counts = icmp eq i1 %rises, %is.end
  %added = select i1 %counts, i64 %distance, i64 0
  %position.next = add i64 %position, %added
  %dim.next = add nuw i64 %dim, 1
  br label %next
done:
  %aligned = call i64 @word(ptr %memref, i64 1)
  %bytes = mul i64 %position, %step
  %address = add i64 %aligned, %bytes
  ret i64 %address
}

; False if the two are plainly apart. Else all bytes that they may share are now unmarked.
define i1 @__mlirun_check_may_overlap(
    i64 %source.step, i64 %source.rank, ptr %source, i64 %step, i64 %rank, ptr %target) {
entry:
  %from = load ptr, ptr %source
  %to = load ptr, ptr %target
  %is.same.buffer = icmp eq ptr %from, %to
  br i1 %is.same.buffer, label %compare, label %apart
compare:
  %buffer = call ptr @or_nothing(ptr %to)
  %memory = call ptr @Buffer.start(ptr %buffer)
  %buffer.start = ptrtoint ptr %memory to i64
  %buffer.size = call i64 @Buffer.size(ptr %buffer)
  %buffer.end = add i64 %buffer.start, %buffer.size
  %source.start = call i64 @bound_of(ptr %source, i64 %source.rank, i64 %source.step, i1 false)
  %source.end = call i64 @bound_of(ptr %source, i64 %source.rank, i64 %source.step, i1 true)
  %target.start = call i64 @bound_of(ptr %target, i64 %rank, i64 %step, i1 false)
  %target.end = call i64 @bound_of(ptr %target, i64 %rank, i64 %step, i1 true)
  %both.start = call i64 @llvm.smax(i64 %source.start, i64 %target.start)
  %both.end = call i64 @llvm.smin(i64 %source.end, i64 %target.end)
  %start = call i64 @llvm.smax(i64 %both.start, i64 %buffer.start)
  %end = call i64 @llvm.smin(i64 %both.end, i64 %buffer.end)
  %meet = icmp slt i64 %start, %end
  br i1 %meet, label %begin, label %apart
begin:
  call void @__mlirun_check_drop_marks()
  %count = sub i64 %end, %start
  %marks = call ptr @calloc(i64 %count, i64 1)
  call void @need_memory(ptr %marks, i64 %count)
  store ptr %marks, ptr @marks
  store i64 %start, ptr @marks.start
  store i64 %end, ptr @marks.end
  ret i1 true
apart:
  ret i1 false
}

define void @__mlirun_check_drop_marks() {
  %marks = load ptr, ptr @marks
  call void @free(ptr %marks)
  store ptr null, ptr @marks
  ret void
}

; The number of the mark for an address, or of the nearest end of the marks.
define internal i64 @mark_number(i64 %address) alwaysinline {
  %start = load i64, ptr @marks.start
  %end = load i64, ptr @marks.end
  %raised = call i64 @llvm.smax(i64 %address, i64 %start)
  %inside = call i64 @llvm.smin(i64 %raised, i64 %end)
  %number = sub i64 %inside, %start
  ret i64 %number
}

define internal {ptr, i64} @marks_of(i64 %address, i64 %size) alwaysinline {
  %end = call i64 @llvm.sadd.sat(i64 %address, i64 %size)
  %first = call i64 @mark_number(i64 %address)
  %past = call i64 @mark_number(i64 %end)
  %count = sub i64 %past, %first
  %marks = load ptr, ptr @marks
  %at = getelementptr i8, ptr %marks, i64 %first
  %half = insertvalue {ptr, i64} poison, ptr %at, 0
  %both = insertvalue {ptr, i64} %half, i64 %count, 1
  ret {ptr, i64} %both
}

define void @__mlirun_check_mark(i64 %address, i64 %size) {
  %marks = call {ptr, i64} @marks_of(i64 %address, i64 %size)
  %at = extractvalue {ptr, i64} %marks, 0
  %count = extractvalue {ptr, i64} %marks, 1
  call void @llvm.memset(ptr %at, i8 1, i64 %count, i1 false)
  ret void
}

; The op reads at `address`, whose indices are in `place`, in order to write the bytes at `own`.
define void @__mlirun_check_look_up(
    i64 %access, ptr %buffer, i64 %address, i64 %size, i64 %own, i64 %own.size) {
entry:
  %offset = sub i64 %address, %own
  %end = call i64 @llvm.uadd.sat(i64 %offset, i64 %size)
  %is.own = icmp ule i64 %end, %own.size
  br i1 %is.own, label %done, label %look
look:
  %marks = call {ptr, i64} @marks_of(i64 %address, i64 %size)
  %at = extractvalue {ptr, i64} %marks, 0
  %count = extractvalue {ptr, i64} %marks, 1
  %found = call ptr @memchr(ptr %at, i32 1, i64 %count)
  %is.clear = icmp eq ptr %found, null
  br i1 %is.clear, label %done, label %report
report:
  call void @fault(i64 $OVERLAP, i64 %access, ptr %buffer, i64 0)
  br label %done
done:
  ret void
}

define internal void @check_overlap_of_copy(i64 %read, i64 %step, ptr %source, ptr %target) {
entry:
  %rank = call i64 @rank_of(i64 %read)
  %may.overlap = call i1 @__mlirun_check_may_overlap(
      i64 %step, i64 %rank, ptr %source, i64 %step, i64 %rank, ptr %target)
  br i1 %may.overlap, label %begin, label %done
begin:
  %count = call i64 @scalar_count(i64 %rank, ptr %source, ptr %target, i64 1)
  %buffer = load ptr, ptr %source
  br label %mark
mark:
  %i = phi i64 [0, %begin], [%i.next, %mark]
  %written = call i64 @scalar_at(i64 %read, ptr %target, ptr %source, i64 %step, i64 1, i64 %i)
  call void @__mlirun_check_mark(i64 %written, i64 %step)
  %i.next = add nuw i64 %i, 1
  %marks.more = icmp ult i64 %i.next, %count
  br i1 %marks.more, label %mark, label %look
look:
  %j = phi i64 [0, %mark], [%j.next, %look]
  %own = call i64 @scalar_at(i64 %read, ptr %target, ptr %source, i64 %step, i64 1, i64 %j)
  %loaded = call i64 @scalar_at(i64 %read, ptr %source, ptr %target, i64 %step, i64 1, i64 %j)
  call void @__mlirun_check_look_up(
      i64 %read, ptr %buffer, i64 %loaded, i64 %step, i64 %own, i64 %step)
  %j.next = add nuw i64 %j, 1
  %looks.more = icmp ult i64 %j.next, %count
  br i1 %looks.more, label %look, label %drop
drop:
  call void @__mlirun_check_drop_marks()
  br label %done
done:
  ret void
}
