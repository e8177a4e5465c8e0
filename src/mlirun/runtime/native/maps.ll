; Encoding a tensor map in the host's memory, from which a launch passes it by value.

; The bytes of an element, by `CUtensorMapDataType`. Also in `exports/tensor_maps.py`.
@maps.element_bytes = private constant [13 x i8] c"\01\02\04\04\08\08\02\04\08\02\04\04\04"

; The driver counts dimensions from the innermost, and takes no stride for that one.
; If anything is amiss, Python starts again and says what.
define void @mlirunEncodeTensorMap(
    ptr %target, i64 %rank, ptr %descriptor, i64 %type, i64 %interleave, i64 %swizzle,
    i64 %promotion, i64 %fill, ptr %box) {
entry:
  %map = alloca [128 x i8], align 128
  %sizes = alloca [5 x i64]
  %strides = alloca [5 x i64]
  %tile = alloca [5 x i32]
  %steps = alloca [5 x i32]
  %state = call ptr @state()
  %encode = call ptr @State.encode_map(ptr %state)
  %last = sub i64 %rank, 1
  %has.call = icmp ne ptr %encode, null
  %has.rank = icmp ult i64 %last, 5
  %has.type = icmp ult i64 %type, 13
  %is.known = and i1 %has.rank, %has.type
  %may.try = and i1 %has.call, %is.known
  br i1 %may.try, label %start, label %ask
start:
  %element.at = getelementptr i8, ptr @maps.element_bytes, i64 %type
  %element.byte = load i8, ptr %element.at
  %element = zext i8 %element.byte to i64
  %aligned.at = getelementptr i64, ptr %descriptor, i64 1
  %offset.at = getelementptr i64, ptr %descriptor, i64 2
  %own.sizes = getelementptr i64, ptr %descriptor, i64 3
  %own.strides = getelementptr i64, ptr %own.sizes, i64 %rank
  %aligned = load i64, ptr %aligned.at
  %offset = load i64, ptr %offset.at
  %skipped = mul i64 %offset, %element
  %address = add i64 %aligned, %skipped
  br label %loop
loop:
  %i = phi i64 [0, %start], [%i.next, %loop]
  %bits = phi i64 [%address, %start], [%bits.next, %loop]
  %dim = sub i64 %last, %i
  %own.size.at = getelementptr i64, ptr %own.sizes, i64 %dim
  %size = load i64, ptr %own.size.at
  %size.at = getelementptr i64, ptr %sizes, i64 %i
  store i64 %size, ptr %size.at
  %own.stride.at = getelementptr i64, ptr %own.strides, i64 %dim
  %stride = load i64, ptr %own.stride.at
  %distance = mul i64 %stride, %element
  %stride.at = getelementptr i64, ptr %strides, i64 %i
  store i64 %distance, ptr %stride.at
  %is.innermost = icmp eq i64 %i, 0
  %between.rows = select i1 %is.innermost, i64 0, i64 %distance
  %bits.next = or i64 %bits, %between.rows
  %box.at = getelementptr i64, ptr %box, i64 %dim
  %wide = load i64, ptr %box.at
  %capped = call i64 @llvm.umin(i64 %wide, i64 65536)  ; What is too large stays so.
  %extent = trunc i64 %capped to i32
  %tile.at = getelementptr i32, ptr %tile, i64 %i
  store i32 %extent, ptr %tile.at
  %step.at = getelementptr i32, ptr %steps, i64 %i
  store i32 1, ptr %step.at
  %i.next = add i64 %i, 1
  %i.more = icmp ult i64 %i.next, %rank
  br i1 %i.more, label %loop, label %layout
layout:
  %innermost = load i64, ptr %strides
  %is.dense = icmp eq i64 %innermost, %element
  %rest = and i64 %bits.next, 15
  %is.aligned = icmp eq i64 %rest, 0
  %suits = and i1 %is.dense, %is.aligned
  br i1 %suits, label %call, label %ask
call:
  %type.word = trunc i64 %type to i32
  %rank.word = trunc i64 %rank to i32
  %first = inttoptr i64 %address to ptr
  %outer.strides = getelementptr i64, ptr %strides, i64 1
  %interleave.word = trunc i64 %interleave to i32
  %swizzle.word = trunc i64 %swizzle to i32
  %promotion.word = trunc i64 %promotion to i32
  %fill.word = trunc i64 %fill to i32
  %status = call i32 %encode(
      ptr %map, i32 %type.word, i32 %rank.word, ptr %first, ptr %sizes, ptr %outer.strides,
      ptr %tile, ptr %steps, i32 %interleave.word, i32 %swizzle.word, i32 %promotion.word,
      i32 %fill.word)
  %is.well = icmp eq i32 %status, 0
  br i1 %is.well, label %done, label %ask
ask:
  call void @mlirunCheckAndEncodeMap(
      ptr %map, i64 %rank, ptr %descriptor, i64 %type, i64 %interleave, i64 %swizzle,
      i64 %promotion, i64 %fill, ptr %box)
  br label %done
done:
  call void @llvm.memcpy(ptr %target, ptr %map, i64 128, i1 false)
  ret void
}
