; The allocations that nothing can reach once the call has ended. `session/memory.py` frees them.

declare ptr @realloc(ptr, i64)

; An entry is the address plus its kind: 1 if it is from `gpu.alloc`, and 2 if it is scratch that
; Python does not know of.
define void @mlirunOwn(i64 %address, i64 %kind) {
entry:
  %state = call ptr @state()
  %count = call i64 @State.owned_count(ptr %state)
  %room = call i64 @State.owned_room(ptr %state)
  %old = call ptr @State.owned(ptr %state)
  %is.full = icmp eq i64 %count, %room
  br i1 %is.full, label %grow, label %add
grow:
  %doubled = shl i64 %room, 1
  %more = add i64 %doubled, 16
  %bytes = shl i64 %more, 3
  %new = call ptr @realloc(ptr %old, i64 %bytes)
  %has.failed = icmp eq ptr %new, null
  br i1 %has.failed, label %report, label %keep
report:
  call void @mlirunOutOfMemory(i64 %bytes)
  ret void
keep:
  call void @State.set_owned(ptr %state, ptr %new)
  call void @State.set_owned_room(ptr %state, i64 %more)
  br label %add
add:
  %list = call ptr @State.owned(ptr %state)
  %at = getelementptr i64, ptr %list, i64 %count
  %marked = or i64 %address, %kind
  store i64 %marked, ptr %at
  %next = add i64 %count, 1
  call void @State.set_owned_count(ptr %state, i64 %next)
  ret void
}

; The program is about to free it. The newest come first, since they are freed most often.
define void @mlirunDisown(i64 %address) {
entry:
  %state = call ptr @state()
  %count = call i64 @State.owned_count(ptr %state)
  %list = call ptr @State.owned(ptr %state)
  br label %loop
loop:
  %left = phi i64 [%count, %entry], [%i, %compare]
  %is.end = icmp eq i64 %left, 0
  br i1 %is.end, label %done, label %compare
compare:
  %i = sub i64 %left, 1
  %at = getelementptr i64, ptr %list, i64 %i
  %marked = load i64, ptr %at
  %plain = and i64 %marked, -4
  %is.it = icmp eq i64 %plain, %address
  br i1 %is.it, label %remove, label %loop
remove:
  %fewer = sub i64 %count, 1
  %last.at = getelementptr i64, ptr %list, i64 %fewer
  %last = load i64, ptr %last.at
  store i64 %last, ptr %at
  call void @State.set_owned_count(ptr %state, i64 %fewer)
  br label %done
done:
  ret void
}

; Scratch is a `gpu.alloc` that the call owns and frees itself. This gives its `allocated` and
; `aligned` pointers. Where kernels can take it as it is, or it is empty, it gets no region, and its
; `allocated` pointer is 1, like that of a caller's device array.
define {ptr, ptr} @mlirunAllocateScratch(i64 %bytes) {
entry:
  %result = alloca ptr
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %done, label %look
look:
  %state = call ptr @state()
  %allocate = call ptr @State.allocate_on(ptr %state)
  %pool = call ptr @State.pool(ptr %state)
  %has.call = icmp ne ptr %allocate, null
  %has.pool = icmp ne ptr %pool, null
  %is.sound = icmp sgt i64 %bytes, 0
  %is.ready = and i1 %has.call, %has.pool
  %is.direct = and i1 %is.ready, %is.sound
  br i1 %is.direct, label %direct, label %ask
direct:
  %stream = call ptr @State.main_stream(ptr %state)
  %status = call i32 %allocate(ptr %result, i64 %bytes, ptr %pool, ptr %stream)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %taken, label %ask
taken:
  %pooled = load ptr, ptr %result
  %pooled.address = ptrtoint ptr %pooled to i64
  call void @mlirunOwn(i64 %pooled.address, i64 2)
  br label %done
ask:  ; Python also says what is wrong.
  %given = call ptr @mlirunDeviceAllocate(i64 %bytes, ptr null, i8 0)
  %given.address = ptrtoint ptr %given to i64
  call void @mlirunOwn(i64 %given.address, i64 1)
  br label %done
done:
  %mark = phi i64 [1, %entry], [1, %taken], [%given.address, %ask]
  %aligned = phi ptr [null, %entry], [%pooled, %taken], [%given, %ask]
  %allocated = inttoptr i64 %mark to ptr
  %one = insertvalue {ptr, ptr} poison, ptr %allocated, 0
  %both = insertvalue {ptr, ptr} %one, ptr %aligned, 1
  ret {ptr, ptr} %both
}

define void @mlirunFreeScratch(ptr %allocated, ptr %aligned) {
entry:
  %is.empty = icmp eq ptr %aligned, null
  br i1 %is.empty, label %done, label %look
look:
  %address = ptrtoint ptr %aligned to i64
  call void @mlirunDisown(i64 %address)
  %is.known = icmp eq ptr %allocated, %aligned
  br i1 %is.known, label %ask, label %direct
direct:
  %state = call ptr @state()
  %free = call ptr @State.free_on(ptr %state)
  %stream = call ptr @State.main_stream(ptr %state)
  %status = call i32 %free(ptr %aligned, ptr %stream)
  call void @check(i32 %status)
  br label %done
ask:
  call void @mlirunDeviceFree(ptr %allocated)
  br label %done
done:
  ret void
}
