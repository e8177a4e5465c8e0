; Loads and stores. Each moves one scalar between memory and `value`; a faulty one is skipped.

; False for another size than 1, 2, 4 or 8, which it leaves.
define internal i1 @move_scalar(ptr %target, ptr %source, i64 %size) alwaysinline {
entry:
  %is.usual = icmp eq i64 %size, 4
  br i1 %is.usual, label %four, label %rarer
rarer:
  switch i64 %size, label %other [i64 1, label %one i64 2, label %two i64 8, label %eight]
one:
  call void @llvm.memcpy(ptr %target, ptr %source, i64 1, i1 false)
  ret i1 true
two:
  call void @llvm.memcpy(ptr %target, ptr %source, i64 2, i1 false)
  ret i1 true
four:
  call void @llvm.memcpy(ptr %target, ptr %source, i64 4, i1 false)
  ret i1 true
eight:
  call void @llvm.memcpy(ptr %target, ptr %source, i64 8, i1 false)
  ret i1 true
other:
  ret i1 false
}

define internal void @move(ptr %target, ptr %source, i64 %size) alwaysinline {
entry:
  %is.moved = call i1 @move_scalar(ptr %target, ptr %source, i64 %size)
  br i1 %is.moved, label %done, label %other
other:
  call void @llvm.memcpy(ptr %target, ptr %source, i64 %size, i1 false)
  br label %done
done:
  ret void
}

; An atomic has changed nothing since the last change. Only then are other stores compared too.
define internal i1 @is_polled(ptr %s) alwaysinline {
  %tries = call i64 @Checker.fruitless_atomics(ptr %s)
  %is = icmp ne i64 %tries, 0
  ret i1 %is
}

define internal void @note_change(ptr %s) alwaysinline {
  call void @Checker.set_fruitless_atomics(ptr %s, i64 0)
  %before = call i64 @Checker.changes(ptr %s)
  %changes = add i64 %before, 1
  call void @Checker.set_changes(ptr %s, i64 %changes)
  ret void
}

define internal i1 @is_in_shape(i64 %rank) alwaysinline {
entry:
  br label %next
next:
  %dim = phi i64 [0, %entry], [%dim.next, %look]
  %more = icmp ult i64 %dim, %rank
  br i1 %more, label %look, label %done
look:
  %pair = getelementptr [2 x i64], ptr @__mlirun_check_place, i64 %dim
  %index = call i64 @word(ptr %pair, i64 0)
  %size = call i64 @word(ptr %pair, i64 1)
  %extent = call i64 @llvm.smax(i64 %size, i64 0)
  %is.inside = icmp ult i64 %index, %extent
  %dim.next = add nuw i64 %dim, 1
  br i1 %is.inside, label %next, label %done
done:
  %all = phi i1 [true, %next], [false, %look]
  ret i1 %all
}

define internal i1 @is_in_buffer(ptr %buffer, i64 %address, i64 %size) alwaysinline {
  %start = call ptr @Buffer.start(ptr %buffer)
  %base = ptrtoint ptr %start to i64
  %offset = sub i64 %address, %base
  %end = call i64 @llvm.uadd.sat(i64 %offset, i64 %size)
  %bytes = call i64 @Buffer.size(ptr %buffer)
  %is.inside = icmp ule i64 %end, %bytes
  ret i1 %is.inside
}

; For a view: a freed buffer is not its fault, but that of whatever uses it.
define i1 @__mlirun_check_holds(ptr %given, i64 %address, i64 %size) {
  %buffer = call ptr @or_nothing(ptr %given)
  %is.inside = call i1 @is_in_buffer(ptr %buffer, i64 %address, i64 %size)
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.freed = call i1 @has(i64 %flags, i64 $FREED)
  %holds = or i1 %is.inside, %is.freed
  ret i1 %holds
}

; Reports an access that is not plainly right, and says whether it can be made all the same. The
; store of an atomic says nothing that its load has said.
define internal i1 @judge(
    ptr %s, i64 %access, ptr %buffer, i1 %in.shape, i1 %in.buffer) noinline cold {
entry:
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.freed = call i1 @has(i64 %flags, i64 $FREED)
  %writes = call i1 @has(i64 %access, i64 $WRITES)
  %is.constant = call i1 @has(i64 %flags, i64 $CONSTANT)
  %is.refused = and i1 %writes, %is.constant
  %if.inside = select i1 %is.refused, i64 $READ_ONLY, i64 $ON_DEVICE
  %if.in.shape = select i1 %in.buffer, i64 %if.inside, i64 $OUTSIDE_BUFFER
  %if.live = select i1 %in.shape, i64 %if.in.shape, i64 $OUTSIDE_SHAPE
  %fault = select i1 %is.freed, i64 $AFTER_FREE, i64 %if.live
  %is.possible = icmp eq i64 %fault, $ON_DEVICE
  %skips = select i1 %is.possible, i64 0, i64 1
  %before = call i64 @Checker.skipped(ptr %s)
  %skipped = add i64 %before, %skips
  call void @Checker.set_skipped(ptr %s, i64 %skipped)
  %is.atomic = call i1 @has(i64 %access, i64 $ATOMIC)
  %is.second.half = and i1 %is.atomic, %writes
  %is.known = icmp ne i64 %fault, $READ_ONLY
  %is.silent = and i1 %is.second.half, %is.known
  br i1 %is.silent, label %done, label %report
report:
  call void @fault(i64 %fault, i64 %access, ptr %buffer, i64 0)
  br label %done
done:
  ret i1 %is.possible
}

define internal i1 @admits(
    ptr %s, i64 %access, ptr %buffer, i64 %address, i64 %refused) alwaysinline {
entry:
  %rank = call i64 @rank_of(i64 %access)
  %in.shape = call i1 @is_in_shape(i64 %rank)
  %size = call i64 @size_of(i64 %access)
  %in.buffer = call i1 @is_in_buffer(ptr %buffer, i64 %address, i64 %size)
  %forbidden = call i64 @Checker.forbidden(ptr %s)
  %wrong.flags = or i64 %forbidden, %refused
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.wrong = call i1 @has(i64 %flags, i64 %wrong.flags)
  %is.inside = and i1 %in.shape, %in.buffer
  %is.right = select i1 %is.wrong, i1 false, i1 %is.inside
  br i1 %is.right, label %done, label %judge
judge:
  %is.possible = call i1 @judge(ptr %s, i64 %access, ptr %buffer, i1 %in.shape, i1 %in.buffer)
  ret i1 %is.possible
done:
  ret i1 true
}

define internal ptr @cell_at(ptr %buffer, i64 %address) alwaysinline {
  %start = call ptr @Buffer.start(ptr %buffer)
  %base = ptrtoint ptr %start to i64
  %offset = sub i64 %address, %base
  %shift = call i64 @Buffer.shift(ptr %buffer)
  %number = lshr i64 %offset, %shift
  %shadow = call ptr @Buffer.shadow(ptr %buffer)
  %cell = getelementptr [2 x i64], ptr %shadow, i64 %number
  ret ptr %cell
}

define internal ptr @last_cell(ptr %buffer, i64 %address, i64 %size) alwaysinline {
  %end = add i64 %address, %size
  %last.byte = sub i64 %end, 1
  %cell = call ptr @cell_at(ptr %buffer, i64 %last.byte)
  ret ptr %cell
}

; A stamp has no room for an origin, so each site keeps the last one that it stored.
define internal i32 @origin_in(ptr %s, i64 %write, i64 %access, ptr %buffer) noinline {
entry:
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %is.exposed = call i1 @has(i64 %flags, i64 $EXPOSED)
  br i1 %is.exposed, label %defined, label %look
defined:
  ret i32 0
look:
  %had.origin = call i1 @has(i64 %write, i64 $HAD_ORIGIN)
  br i1 %had.origin, label %carried, label %blank
carried:
  %writer = call i64 @site_of(i64 %write)
  %table = call ptr @Checker.carried(ptr %s)
  %kept = call i64 @word(ptr %table, i64 %writer)
  %carried.origin = trunc i64 %kept to i32
  ret i32 %carried.origin
blank:
  %copies = call i1 @has(i64 %access, i64 $COPIES)
  br i1 %copies, label %copied, label %born
copied:
  ret i32 $UNWRITTEN
born:
  %site = call i64 @site_of(i64 %access)
  %sample = call ptr @sample(i64 %site, i64 %access, ptr %buffer)
  %copier = call i64 @site_of(i64 %write)
  call void @Sample.set_copied_at(ptr %sample, i64 %copier)
  %origin = trunc i64 %site to i32
  ret i32 %origin
}

; The flags that record an origin in the stamp of a write.
define internal i64 @marks_for(ptr %s, i32 %origin, i64 %access, ptr %buffer) alwaysinline {
entry:
  %is.defined = icmp eq i32 %origin, 0
  br i1 %is.defined, label %defined, label %undefined
defined:
  ret i64 0
undefined:
  call void @add_flags(ptr %buffer, i64 $HAS_ORIGINS)
  %is.blank = icmp eq i32 %origin, $UNWRITTEN
  br i1 %is.blank, label %blank, label %carry
blank:
  ret i64 $STILL_BLANK
carry:
  %site = call i64 @site_of(i64 %access)
  %table = call ptr @Checker.carried(ptr %s)
  %wide = zext i32 %origin to i64
  call void @set_word(ptr %table, i64 %site, i64 %wide)
  ret i64 $HAD_ORIGIN
}

; Gives the value's origin.
define internal i32 @load(i64 %access, ptr %given, i64 %address) noinline {
entry:
  %s = call ptr @state()
  %buffer = call ptr @or_nothing(ptr %given)
  %size = call i64 @size_of(i64 %access)
  %is.admitted = call i1 @admits(ptr %s, i64 %access, ptr %buffer, i64 %address, i64 0)
  br i1 %is.admitted, label %admitted, label %skip
skip:
  call void @llvm.memset(ptr @__mlirun_check_value, i8 0, i64 %size, i1 false)
  ret i32 $SPOILT
admitted:
  %memory = inttoptr i64 %address to ptr
  call void @move(ptr @__mlirun_check_value, ptr %memory, i64 %size)
  %first = call ptr @cell_at(ptr %buffer, i64 %address)
  %last = call ptr @last_cell(ptr %buffer, i64 %address, i64 %size)
  %stamp = call i64 @stamp(ptr %s, i64 %access)
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %was.blank = call i1 @has(i64 %flags, i64 $BLANK)
  %if.unwritten = select i1 %was.blank, i64 $STILL_BLANK, i64 0
  %marks = or i64 $HAD_ORIGIN, $STILL_BLANK
  %releases = call i1 @has(i64 %access, i64 $RELEASES)
  br i1 %releases, label %log, label %begin
log:
  call void @log_atomic(ptr %s, i64 %access, ptr %buffer, ptr %first)
  br label %begin
begin:
  %is.unwatched = call i1 @has(i64 %access, i64 $UNWATCHED)
  br label %look
look:
  %cell = phi ptr [%first, %begin], [%cell.next, %next]
  %found = phi i64 [0, %begin], [%rival, %next]
  %marked = phi i64 [0, %begin], [%marked.now, %next]
  %stored = load i64, ptr %cell
  %is.unwritten = icmp eq i64 %stored, 0
  %write = select i1 %is.unwritten, i64 %if.unwritten, i64 %stored
  %is.marked = call i1 @has(i64 %write, i64 %marks)
  %marked.now = select i1 %is.marked, i64 %write, i64 %marked
  br i1 %is.unwatched, label %next, label %read
read:
  %other = call i64 @read_cell(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access, i64 %found)
  br label %next
next:
  %rival = phi i64 [0, %look], [%other, %read]
  %cell.next = getelementptr i64, ptr %cell, i64 2
  %more = icmp ult ptr %cell, %last
  br i1 %more, label %look, label %finish
finish:
  call void @report_race(i64 %rival, i64 %access, ptr %buffer)
  %is.defined = icmp eq i64 %marked.now, 0
  br i1 %is.defined, label %defined, label %undefined
defined:
  ret i32 0
undefined:
  %origin = call i32 @origin_in(ptr %s, i64 %marked.now, i64 %access, ptr %buffer)
  ret i32 %origin
}

; An atomic's load has been checked for both halves. Its store leaves the last plain write in place,
; which still conflicts with other atomics, and changes only what that says of the value.
define internal void @update_cell(ptr %cell, i64 %access, i64 %marks) alwaysinline {
  %write = load i64, ptr %cell
  %all.marks = or i64 $HAD_ORIGIN, $STILL_BLANK
  %is.unwritten = icmp eq i64 %write, 0
  %is.undefined = icmp ne i64 %marks, 0
  %takes.site = or i1 %is.unwritten, %is.undefined
  %site.bits = select i1 %takes.site, i64 $SITE_MASK, i64 0
  %changed = or i64 %all.marks, %site.bits
  %unchanged = xor i64 %changed, -1
  %kept = and i64 %write, %unchanged
  %site = and i64 %access, %site.bits
  %fresh = or i64 %site, %marks
  %updated = or i64 %kept, %fresh
  store i64 %updated, ptr %cell
  ret void
}

define internal void @store(i64 %described, ptr %given, i64 %address, i32 %origin) noinline {
entry:
  %s = call ptr @state()
  %access = or i64 %described, $WRITES
  %buffer = call ptr @or_nothing(ptr %given)
  %is.admitted = call i1 @admits(ptr %s, i64 %access, ptr %buffer, i64 %address, i64 $CONSTANT)
  br i1 %is.admitted, label %admitted, label %done
admitted:
  %size = call i64 @size_of(i64 %access)
  %memory = inttoptr i64 %address to ptr
  %first = call ptr @cell_at(ptr %buffer, i64 %address)
  %last = call ptr @last_cell(ptr %buffer, i64 %address, i64 %size)
  %marks = call i64 @marks_for(ptr %s, i32 %origin, i64 %access, ptr %buffer)
  %plain = call i64 @stamp(ptr %s, i64 %access)
  %stamp = or i64 %plain, %marks
  %is.atomic = call i1 @has(i64 %access, i64 $ATOMIC)
  br i1 %is.atomic, label %update, label %write
write:
  %cell = phi ptr [%first, %admitted], [%cell.next, %write]
  %found = phi i64 [0, %admitted], [%rival, %write]
  %rival = call i64 @write_cell(
      ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access, ptr %memory, i64 %found)
  %cell.next = getelementptr i64, ptr %cell, i64 2
  %more = icmp ult ptr %cell, %last
  br i1 %more, label %write, label %written
written:
  call void @report_race(i64 %rival, i64 %access, ptr %buffer)
  br label %plain.store
update:
  %part = phi ptr [%first, %admitted], [%part.next, %update]
  call void @update_cell(ptr %part, i64 %access, i64 %marks)
  %part.next = getelementptr i64, ptr %part, i64 2
  %more.parts = icmp ult ptr %part, %last
  br i1 %more.parts, label %update, label %updated
updated:
  %releases = call i1 @has(i64 %access, i64 $RELEASES)
  br i1 %releases, label %release, label %plain.store
plain.store:
  %is.polled = call i1 @is_polled(ptr %s)
  br i1 %is.polled, label %compare, label %move
compare:
  %difference = call i32 @memcmp(ptr %memory, ptr @__mlirun_check_value, i64 %size)
  %is.same = icmp eq i32 %difference, 0
  br i1 %is.same, label %done, label %move
release:
  call i64 @tick(ptr %s)
  %order = call i32 @memcmp(ptr %memory, ptr @__mlirun_check_value, i64 %size)
  %is.unchanged = icmp eq i32 %order, 0
  br i1 %is.unchanged, label %fruitless, label %move
fruitless:
  %tries = call i64 @Checker.fruitless_atomics(ptr %s)
  %more.tries = add i64 %tries, 1
  call void @Checker.set_fruitless_atomics(ptr %s, i64 %more.tries)
  br label %done
move:
  call void @note_change(ptr %s)
  call void @move(ptr %memory, ptr @__mlirun_check_value, i64 %size)
  br label %done
done:
  ret void
}
