; The entries for loads and stores. They finish the usual access by themselves, and leave any other
; to `accesses.ll`. The usual one is of one cell, orders nothing, and follows the cell's last store.

; The cell of such an access if it is right, or else null. Blocks with agents are all intricate.
define internal ptr @usual_cell(
    ptr %s, i64 %access, ptr %buffer, i64 %address, i64 %refused) alwaysinline {
entry:
  %kinds = or i64 $RELEASES, $ACQUIRES
  %is.special = call i1 @has(i64 %access, i64 %kinds)
  %is.null = icmp eq ptr %buffer, null
  br i1 %is.special, label %other, label %plain
plain:
  br i1 %is.null, label %other, label %look
look:
  %start = call ptr @Buffer.start(ptr %buffer)
  %base = ptrtoint ptr %start to i64
  %offset = sub i64 %address, %base
  %shift = call i64 @Buffer.shift(ptr %buffer)
  %cell.size = shl i64 1, %shift
  %size = call i64 @size_of(i64 %access)
  %other.size = xor i64 %size, %cell.size
  %low.bits = sub i64 %size, 1
  %misplaced = and i64 %offset, %low.bits
  %forbidden = call i64 @Checker.forbidden(ptr %s)
  %wrong.flags = or i64 %forbidden, %refused
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %wrong = and i64 %flags, %wrong.flags
  %is.intricate = call i64 @Checker.is_intricate(ptr %s)
  %not.a.cell = or i64 %other.size, %misplaced
  %not.simple = or i64 %wrong, %is.intricate
  %objections = or i64 %not.a.cell, %not.simple
  %is.usual = icmp eq i64 %objections, 0
  br i1 %is.usual, label %bounds, label %other
bounds:
  %number = lshr i64 %offset, %shift
  %cells = call i64 @cell_count(ptr %buffer)
  %in.buffer = icmp ult i64 %number, %cells
  br i1 %in.buffer, label %shape, label %other
shape:
  %rank = call i64 @rank_of(i64 %access)
  %in.shape = call i1 @is_in_shape(i64 %rank)
  br i1 %in.shape, label %found, label %other
found:
  %shadow = call ptr @Buffer.shadow(ptr %buffer)
  %cell = getelementptr inbounds [2 x i64], ptr %shadow, i64 %number
  ret ptr %cell
other:
  ret ptr null
}

; Whether an access is long past, before the block's last barrier, or this thread's own.
define internal i1 @is_plainly_earlier(ptr %s, i64 %stamp) alwaysinline {
entry:
  %time = lshr i64 %stamp, $TIME_SHIFT
  %floor = call i64 @Checker.floor(ptr %s)
  %is.past = icmp ult i64 %time, %floor
  br i1 %is.past, label %yes, label %recent
yes:
  ret i1 true
recent:
  %block = call i64 @Checker.block(ptr %s)
  %is.in.block = icmp uge i64 %time, %block
  %phase = call i64 @Checker.phase(ptr %s)
  %is.before.barrier = icmp ult i64 %time, %phase
  %other = call i64 @thread_of(i64 %stamp)
  %thread = call i64 @Checker.thread(ptr %s)
  %is.own = icmp eq i64 %other, %thread
  %is.known = or i1 %is.before.barrier, %is.own
  %is.earlier = and i1 %is.in.block, %is.known
  ret i1 %is.earlier
}

define internal void @add_shared_load(ptr %buffer, ptr %cell, i64 %stamp) noinline {
  %s = call ptr @state()
  call void @add_load(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 0)
  ret void
}

define i32 @__mlirun_check_load(i64 %access, ptr %buffer, i64 %address) {
entry:
  %s = call ptr @state()
  %cell = call ptr @usual_cell(ptr %s, i64 %access, ptr %buffer, i64 %address, i64 0)
  %is.other = icmp eq ptr %cell, null
  br i1 %is.other, label %other, label %look
look:
  %write = load i64, ptr %cell
  %loads = call i64 @word(ptr %cell, i64 1)
  %flags = call i64 @Buffer.flags(ptr %buffer)
  %blank = and i64 %flags, $BLANK
  %marks = or i64 $HAD_ORIGIN, $STILL_BLANK
  %marked = and i64 %write, %marks
  %is.unwritten = icmp eq i64 %write, 0
  %undefined = select i1 %is.unwritten, i64 %blank, i64 %marked
  %is.atomic = call i1 @has(i64 %access, i64 $ATOMIC)
  %rivals = select i1 %is.atomic, i64 $HAS_OLDER, i64 $HAS_ATOMICS
  %has.rivals = and i64 %loads, %rivals
  %objections = or i64 %undefined, %has.rivals
  %is.simple = icmp eq i64 %objections, 0
  br i1 %is.simple, label %defined, label %other
defined:
  %is.ordered = call i1 @is_plainly_earlier(ptr %s, i64 %write)
  br i1 %is.ordered, label %read, label %other
read:
  %memory = inttoptr i64 %address to ptr
  %size = call i64 @size_of(i64 %access)
  %is.moved = call i1 @move_scalar(ptr @__mlirun_check_value, ptr %memory, i64 %size)
  br i1 %is.moved, label %note, label %other
note:
  %site = call i64 @site_of(i64 %access)
  %stamp = call i64 @stamp(ptr %s, i64 %site)
  br i1 %is.atomic, label %atomic, label %plain
atomic:
  %follows.load = call i1 @is_plainly_earlier(ptr %s, i64 %loads)
  br i1 %follows.load, label %add.atomic, label %other
add.atomic:
  call void @add_atomic(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access)
  br label %done
plain:
  %loads.at = getelementptr i64, ptr %cell, i64 1
  %is.done = call i1 @replaces_covered(ptr %s, ptr %loads.at, i64 %stamp)
  br i1 %is.done, label %done, label %uncovered
uncovered:
  %follows = call i1 @is_plainly_earlier(ptr %s, i64 %loads)
  br i1 %follows, label %replace, label %shared
replace:
  %has.older = and i64 %loads, $HAS_OLDER
  %top = or i64 %stamp, %has.older
  store i64 %top, ptr %loads.at
  br label %done
shared:
  call void @add_shared_load(ptr %buffer, ptr %cell, i64 %stamp)
  br label %done
done:
  ret i32 0
other:
  %origin = tail call i32 @load(i64 %access, ptr %buffer, i64 %address)
  ret i32 %origin
}

define void @__mlirun_check_store(i64 %access, ptr %buffer, i64 %address, i32 %origin) {
entry:
  %s = call ptr @state()
  %is.defined = icmp eq i32 %origin, 0
  %is.polled = call i1 @is_polled(ptr %s)
  %is.usual = select i1 %is.polled, i1 false, i1 %is.defined
  br i1 %is.usual, label %find, label %other
find:
  %cell = call ptr @usual_cell(ptr %s, i64 %access, ptr %buffer, i64 %address, i64 $CONSTANT)
  %is.other = icmp eq ptr %cell, null
  br i1 %is.other, label %other, label %look
look:
  %write = load i64, ptr %cell
  %memory = inttoptr i64 %address to ptr
  %size = call i64 @size_of(i64 %access)
  %is.atomic = call i1 @has(i64 %access, i64 $ATOMIC)
  br i1 %is.atomic, label %atomic, label %plain
atomic:
  %is.updated = call i1 @move_scalar(ptr %memory, ptr @__mlirun_check_value, i64 %size)
  br i1 %is.updated, label %update, label %other
update:
  call void @update_cell(ptr %cell, i64 %access, i64 0)
  br label %done
plain:
  %loads = call i64 @word(ptr %cell, i64 1)
  %repeated = and i64 %write, $REPEATED
  %sets = or i64 $HAS_OLDER, $HAS_ATOMICS
  %crowded = and i64 %loads, %sets
  %objections = or i64 %repeated, %crowded
  %is.simple = icmp eq i64 %objections, 0
  br i1 %is.simple, label %simple, label %other
simple:
  %follows.write = call i1 @is_plainly_earlier(ptr %s, i64 %write)
  %follows.load = call i1 @is_plainly_earlier(ptr %s, i64 %loads)
  %is.ordered = and i1 %follows.write, %follows.load
  br i1 %is.ordered, label %move, label %other
move:
  %is.moved = call i1 @move_scalar(ptr %memory, ptr @__mlirun_check_value, i64 %size)
  br i1 %is.moved, label %note, label %other
note:
  %site = call i64 @site_of(i64 %access)
  %stamp = call i64 @stamp(ptr %s, i64 %site)
  store i64 %stamp, ptr %cell
  call void @set_word(ptr %cell, i64 1, i64 0)
  br label %done
done:
  call void @note_change(ptr %s)
  ret void
other:
  tail call void @store(i64 %access, ptr %buffer, i64 %address, i32 %origin)
  ret void
}
