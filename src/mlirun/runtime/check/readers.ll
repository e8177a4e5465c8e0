; The loads of a cell since its last store, and likewise its atomics: all that may still race.
;
; Each set is a stack. Its top is a stamp. With `HAS_OLDER` in that, a word of the buffer's overflow
; holds the rest: one stamp, or with `IS_LIST` the time of the newest and the number of a `Reader`.
; Lists are never changed, so cells with the same readers share one.

define internal i64 @plain(i64 %word) alwaysinline {
  %sets = or i64 $HAS_OLDER, $HAS_ATOMICS
  %flags = or i64 %sets, $IS_COVERED
  %others = xor i64 %flags, -1
  %stamp = and i64 %word, %others
  ret i64 %stamp
}

; The overflow has three planes of a word for each cell, so that an unused one takes no memory.
define internal ptr @overflow_of(ptr %buffer, ptr %cell, i64 %plane) alwaysinline {
entry:
  %cells = call i64 @cell_count(ptr %buffer)
  %known = call ptr @Buffer.overflow(ptr %buffer)
  %is.missing = icmp eq ptr %known, null
  br i1 %is.missing, label %make, label %find
make:
  %made = call ptr @zeros_for_cells(ptr %buffer, i64 24)
  call void @Buffer.set_overflow(ptr %buffer, ptr %made)
  br label %find
find:
  %overflow = phi ptr [%known, %entry], [%made, %make]
  %shadow = call ptr @Buffer.shadow(ptr %buffer)
  %start = ptrtoint ptr %shadow to i64
  %address = ptrtoint ptr %cell to i64
  %offset = sub i64 %address, %start
  %number = lshr i64 %offset, 4
  %before = mul i64 %plane, %cells
  %index = add i64 %before, %number
  %word = getelementptr i64, ptr %overflow, i64 %index
  ret ptr %word
}

; The first stamp of a stack, and its rest. A list of the distant past may be gone, and counts as 0.
define internal {i64, i64} @split(ptr %s, i64 %stack) alwaysinline {
entry:
  %is.list = call i1 @has(i64 %stack, i64 $IS_LIST)
  br i1 %is.list, label %list, label %done
list:
  %time = lshr i64 %stack, $TIME_SHIFT
  %floor = call i64 @Checker.floor(ptr %s)
  %is.past = icmp ult i64 %time, %floor
  br i1 %is.past, label %done, label %follow
follow:
  %low = call i64 @site_of(i64 %stack)
  %high = call i64 @thread_of(i64 %stack)
  %raised = shl i64 %high, $SITE_BITS
  %number = or i64 %raised, %low
  %readers = call ptr @Checker.readers(ptr %s)
  %all = call ptr @List.first(ptr %readers)
  %reader = call ptr @Reader.at(ptr %all, i64 %number)
  %stamp = call i64 @Reader.stamp(ptr %reader)
  %older = call i64 @Reader.older(ptr %reader)
  br label %done
done:
  %head = phi i64 [%stack, %entry], [0, %list], [%stamp, %follow]
  %tail = phi i64 [0, %entry], [0, %list], [%older, %follow]
  %half = insertvalue {i64, i64} poison, i64 %head, 0
  %both = insertvalue {i64, i64} %half, i64 %tail, 1
  ret {i64, i64} %both
}

define internal i64 @push(ptr %s, i64 %stamp, i64 %older) noinline {
entry:
  %readers = call ptr @Checker.readers(ptr %s)
  %words = call i64 @List.count(ptr %readers)
  %count = lshr i64 %words, 1
  %spread = mul i64 %older, u0x9E3779B97F4A7C15
  %both = xor i64 %spread, %stamp
  %hash = mul i64 %both, u0xBF58476D1CE4E5B9
  %slot = lshr i64 %hash, $RECENT_SHIFT
  %recent = call ptr @Checker.recent(ptr %s)
  %guess = call i64 @word(ptr %recent, i64 %slot)
  %exists = icmp ult i64 %guess, %count
  br i1 %exists, label %compare, label %add
compare:
  %all = call ptr @List.first(ptr %readers)
  %reader = call ptr @Reader.at(ptr %all, i64 %guess)
  %its.stamp = call i64 @Reader.stamp(ptr %reader)
  %its.older = call i64 @Reader.older(ptr %reader)
  %same.stamp = icmp eq i64 %its.stamp, %stamp
  %same.older = icmp eq i64 %its.older, %older
  %is.same = and i1 %same.stamp, %same.older
  br i1 %is.same, label %done, label %add
add:
  %has.room = icmp ult i64 %count, $MOST_READERS
  %room = select i1 %has.room, ptr %readers, ptr null
  %bytes = shl i64 %words, 4
  call void @need_memory(ptr %room, i64 %bytes)
  call void @append(ptr %readers, i64 %stamp)
  call void @append(ptr %readers, i64 %older)
  call void @set_word(ptr %recent, i64 %slot, i64 %count)
  br label %done
done:
  %number = phi i64 [%guess, %compare], [%count, %add]
  %newest = call i64 @llvm.umax(i64 %stamp, i64 %older)
  %time = lshr i64 %newest, $TIME_SHIFT
  %when = shl i64 %time, $TIME_SHIFT
  %low = call i64 @site_of(i64 %number)
  %high = lshr i64 %number, $SITE_BITS
  %raised = shl i64 %high, $THREAD_SHIFT
  %where = or i64 %raised, %low
  %marked = or i64 %where, $IS_LIST
  %list = or i64 %when, %marked
  ret i64 %list
}

; Like `distance_of_read`. But an agent's later work ends no sooner, so it stands for its earlier.
define internal i64 @distance_from(ptr %s, i64 %earlier, i64 %stamp, i64 %access) alwaysinline {
entry:
  %distance = call i64 @distance_of_read(ptr %s, i64 %earlier)
  %is.async = call i1 @has(i64 %access, i64 $ASYNC)
  br i1 %is.async, label %async, label %done
async:
  %is.in.block = icmp ule i64 %distance, 2
  %theirs = call i64 @agent_of(ptr %s, i64 %earlier)
  %own = call i64 @agent_of(ptr %s, i64 %stamp)
  %is.own = icmp eq i64 %theirs, %own
  %is.replaced = and i1 %is.in.block, %is.own
  %counted = select i1 %is.replaced, i64 0, i64 %distance
  ret i64 %counted
done:
  ret i64 %distance
}

; Takes the place of a top that `IS_COVERED`: one that any later thread of its phase may replace.
define internal i1 @replaces_covered(ptr %s, ptr %at, i64 %stamp) alwaysinline {
entry:
  %word = load i64, ptr %at
  %is.covered = call i1 @has(i64 %word, i64 $IS_COVERED)
  br i1 %is.covered, label %look, label %no
look:
  %time = lshr i64 %word, $TIME_SHIFT
  %phase = call i64 @Checker.phase(ptr %s)
  %is.in.phase = icmp uge i64 %time, %phase
  %other = call i64 @thread_of(i64 %word)
  %thread = call i64 @Checker.thread(ptr %s)
  %is.later = icmp uge i64 %thread, %other
  %is.intricate = call i64 @Checker.is_intricate(ptr %s)
  %is.simple = icmp eq i64 %is.intricate, 0
  %may.replace = and i1 %is.in.phase, %is.later
  %replaces = and i1 %may.replace, %is.simple
  br i1 %replaces, label %replace, label %no
replace:
  %top = call i64 @plain(i64 %word)
  %flags = xor i64 %word, %top
  %replaced = or i64 %stamp, %flags
  store i64 %replaced, ptr %at
  ret i1 true
no:
  ret i1 false
}

; Puts the present access on the set whose top is at `at`, and whose rest is in `plane`.
;
; It takes the place of those that it follows. It also takes the place of the top if the next one is
; as far from it as `covering`: what follows both of those then follows all in between.
define internal void @remember(
    ptr %s, ptr %buffer, ptr %cell, ptr %at, i64 %plane, i64 %stamp, i64 %access) alwaysinline {
entry:
  %is.done = call i1 @replaces_covered(ptr %s, ptr %at, i64 %stamp)
  br i1 %is.done, label %done, label %top.first
top.first:
  %word = load i64, ptr %at
  %top = call i64 @plain(i64 %word)
  %sets = or i64 $HAS_OLDER, $HAS_ATOMICS
  %flags = and i64 %word, %sets
  %replaced = or i64 %stamp, %flags
  store i64 %replaced, ptr %at
  %to.top = call i64 @distance_from(ptr %s, i64 %top, i64 %stamp, i64 %access)
  %is.free = icmp eq i64 %to.top, 0
  br i1 %is.free, label %done, label %crowded
crowded:
  %older.at = call ptr @overflow_of(ptr %buffer, ptr %cell, i64 %plane)
  %has.older = call i1 @has(i64 %word, i64 $HAS_OLDER)
  br i1 %has.older, label %begin, label %second
begin:
  %stored = load i64, ptr %older.at
  br label %look
look:
  %older = phi i64 [%stored, %begin], [%tail, %pop]
  %parts = call {i64, i64} @split(ptr %s, i64 %older)
  %head = extractvalue {i64, i64} %parts, 0
  %tail = extractvalue {i64, i64} %parts, 1
  %to.head = call i64 @distance_from(ptr %s, i64 %head, i64 %stamp, i64 %access)
  %is.followed = icmp eq i64 %to.head, 0
  br i1 %is.followed, label %pop, label %judge
pop:
  %is.empty = icmp eq i64 %tail, 0
  br i1 %is.empty, label %second, label %look
judge:
  %covering = call i64 @Checker.covering(ptr %s)
  %is.far = icmp uge i64 %to.head, %covering
  %is.in.step = icmp ule i64 %to.head, 3
  %reach = call i64 @llvm.umax(i64 %to.head, i64 2)
  %is.between = icmp ule i64 %to.top, %reach
  %may.cover = and i1 %is.far, %is.in.step
  %covers = and i1 %may.cover, %is.between
  br i1 %covers, label %covered, label %grow
covered:
  %its.thread = call i64 @thread_of(i64 %head)
  %thread = call i64 @Checker.thread(ptr %s)
  %is.behind = icmp ult i64 %its.thread, %thread
  %is.of.other.block = icmp eq i64 %to.head, 3
  %stays.far = or i1 %is.behind, %is.of.other.block
  %hint = select i1 %stays.far, i64 $IS_COVERED, i64 0
  %hinted = or i64 %replaced, %hint
  store i64 %hinted, ptr %at
  br label %keep
grow:
  %longer = call i64 @push(ptr %s, i64 %top, i64 %older)
  br label %keep
second:
  %marked = or i64 %replaced, $HAS_OLDER
  store i64 %marked, ptr %at
  br label %keep
keep:
  %rest = phi i64 [%older, %covered], [%longer, %grow], [%top, %second]
  store i64 %rest, ptr %older.at
  br label %done
done:
  ret void
}

; Puts an earlier store among the loads, in the place of none of them.
define internal void @remember_as_load(ptr %s, ptr %buffer, ptr %cell, i64 %write) noinline {
entry:
  %at = getelementptr i64, ptr %cell, i64 1
  %word = load i64, ptr %at
  %others = xor i64 $IS_COVERED, -1
  %uncovered = and i64 %word, %others
  %marked = or i64 %uncovered, $HAS_OLDER
  store i64 %marked, ptr %at
  %stamp = call i64 @plain(i64 %write)
  %older.at = call ptr @overflow_of(ptr %buffer, ptr %cell, i64 $OLDER_LOADS)
  %has.older = call i1 @has(i64 %word, i64 $HAS_OLDER)
  %stored = load i64, ptr %older.at
  %older = select i1 %has.older, i64 %stored, i64 0
  %longer = call i64 @push(ptr %s, i64 %stamp, i64 %older)
  store i64 %longer, ptr %older.at
  ret void
}

; A stamp of a stack that races with the present access, or else `found`.
;
; Often all threads of a block load one total. So a stack that is in order is not searched again in
; the same phase, if only the block's barriers can have brought that news.
define internal i64 @rival_in(ptr %s, i64 %stack, i64 %access, i64 %found) noinline {
entry:
  %phase = call i64 @Checker.phase(ptr %s)
  %time = lshr i64 %stack, $TIME_SHIFT
  %last.atomic = call i64 @Checker.last_atomic(ptr %s)
  %latest = call i64 @llvm.umax(i64 %time, i64 %last.atomic)
  %is.old = icmp ult i64 %latest, %phase
  %is.intricate = call i64 @Checker.is_intricate(ptr %s)
  %is.simple = icmp eq i64 %is.intricate, 0
  %holds.for.all = and i1 %is.old, %is.simple
  %cleared = call i64 @Checker.cleared(ptr %s)
  %cleared.in = call i64 @Checker.cleared_in(ptr %s)
  %is.same = icmp eq i64 %cleared, %stack
  %is.current = icmp eq i64 %cleared.in, %phase
  %is.known = and i1 %is.same, %is.current
  br i1 %is.known, label %done, label %look
look:
  %rest = phi i64 [%stack, %entry], [%tail, %next]
  %parts = call {i64, i64} @split(ptr %s, i64 %rest)
  %head = extractvalue {i64, i64} %parts, 0
  %tail = extractvalue {i64, i64} %parts, 1
  %distance = call i64 @distance_of_read(ptr %s, i64 %head)
  %races = call i1 @races(ptr %s, i64 %head, i64 %distance, i64 %access)
  br i1 %races, label %rival, label %next
rival:
  ret i64 %head
next:
  %more = icmp ne i64 %tail, 0
  br i1 %more, label %look, label %clear
clear:
  %proved = select i1 %holds.for.all, i64 %stack, i64 0
  call void @Checker.set_cleared(ptr %s, i64 %proved)
  call void @Checker.set_cleared_in(ptr %s, i64 %phase)
  br label %done
done:
  ret i64 %found
}

; The same for the set whose top is `word`, and whose rest is in `plane`.
define internal i64 @rival_among(
    ptr %s, ptr %buffer, ptr %cell, i64 %word, i64 %plane, i64 %access, i64 %found) alwaysinline {
entry:
  %top = call i64 @plain(i64 %word)
  %distance = call i64 @distance_of_read(ptr %s, i64 %top)
  %one = call i64 @rival(ptr %s, i64 %top, i64 %distance, i64 %access, i64 %found)
  %has.older = call i1 @has(i64 %word, i64 $HAS_OLDER)
  br i1 %has.older, label %older, label %done
older:
  %older.at = call ptr @overflow_of(ptr %buffer, ptr %cell, i64 %plane)
  %stack = load i64, ptr %older.at
  %other = call i64 @rival_in(ptr %s, i64 %stack, i64 %access, i64 %one)
  ret i64 %other
done:
  ret i64 %one
}

define internal i64 @rival_load(ptr %s, ptr %buffer, ptr %cell, i64 %access, i64 %found) alwaysinline {
  %word = call i64 @word(ptr %cell, i64 1)
  %rival = call i64 @rival_among(
      ptr %s, ptr %buffer, ptr %cell, i64 %word, i64 $OLDER_LOADS, i64 %access, i64 %found)
  ret i64 %rival
}

define internal i64 @rival_atomic(
    ptr %s, ptr %buffer, ptr %cell, i64 %access, i64 %found) alwaysinline {
entry:
  %loads = call i64 @word(ptr %cell, i64 1)
  %has.atomics = call i1 @has(i64 %loads, i64 $HAS_ATOMICS)
  br i1 %has.atomics, label %look, label %done
look:
  %at = call ptr @overflow_of(ptr %buffer, ptr %cell, i64 $ATOMICS)
  %word = load i64, ptr %at
  %rival = call i64 @rival_among(
      ptr %s, ptr %buffer, ptr %cell, i64 %word, i64 $OLDER_ATOMICS, i64 %access, i64 %found)
  ret i64 %rival
done:
  ret i64 %found
}

define internal void @add_load(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access) alwaysinline {
  %at = getelementptr i64, ptr %cell, i64 1
  call void @remember(
      ptr %s, ptr %buffer, ptr %cell, ptr %at, i64 $OLDER_LOADS, i64 %stamp, i64 %access)
  ret void
}

; One that acquires follows all earlier atomics of its cell.
define internal void @add_atomic(ptr %s, ptr %buffer, ptr %cell, i64 %stamp, i64 %access) noinline {
  %loads = call i64 @word(ptr %cell, i64 1)
  %marked = or i64 %loads, $HAS_ATOMICS
  call void @set_word(ptr %cell, i64 1, i64 %marked)
  %at = call ptr @overflow_of(ptr %buffer, ptr %cell, i64 $ATOMICS)
  %stored = load i64, ptr %at
  %is.first = icmp ne i64 %loads, %marked
  %acquires = call i1 @has(i64 %access, i64 $ACQUIRES)
  %begins = or i1 %is.first, %acquires
  %kept = select i1 %begins, i64 0, i64 %stored
  store i64 %kept, ptr %at
  call void @remember(
      ptr %s, ptr %buffer, ptr %cell, ptr %at, i64 $OLDER_ATOMICS, i64 %stamp, i64 %access)
  ret void
}
