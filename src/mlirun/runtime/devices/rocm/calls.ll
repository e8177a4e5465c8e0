; The ROCm device's calls. Its streams are blocking ones, which the null stream is ordered against.

declare i32 @hipModuleLaunchKernel(ptr, i32, i32, i32, i32, i32, i32, i32, ptr, ptr, ptr)
declare i32 @hipDeviceSynchronize()
declare i32 @hipStreamSynchronize(ptr)
declare i32 @hipMemcpyAsync(ptr, ptr, i64, i32, ptr)
declare i32 @hipMemsetD16Async(ptr, i16 zeroext, i64, ptr)
declare i32 @hipMemsetD32Async(ptr, i32, i64, ptr)
declare i32 @hipStreamCreate(ptr)
declare i32 @hipEventCreateWithFlags(ptr, i32)
declare i32 @hipEventRecord(ptr, ptr)
declare i32 @hipStreamWaitEvent(ptr, ptr, i32)
declare i32 @hipEventSynchronize(ptr)
declare i32 @hipEventDestroy(ptr)
declare i32 @hipGetDevice(ptr)
declare i32 @hipSetDevice(i32)

; The caller's own work stays on the card that it had chosen.
define i32 @mlirun_rocm_push(i64 %ordinal, ptr %saved) {
  %card = trunc i64 %ordinal to i32
  store i32 %card, ptr %saved
  call i32 @hipGetDevice(ptr %saved)
  %status = call i32 @hipSetDevice(i32 %card)
  ret i32 %status
}

define i32 @mlirun_rocm_pop(ptr %saved) {
  %card = load i32, ptr %saved
  %status = call i32 @hipSetDevice(i32 %card)
  ret i32 %status
}

define i32 @mlirun_rocm_launch(ptr %state, ptr %kernel, ptr %launch, ptr %stream, ptr %parameters) {
  %wide = load <6 x i64>, ptr %launch, align 8
  %sizes = trunc <6 x i64> %wide to <6 x i32>
  %gx = extractelement <6 x i32> %sizes, i32 0
  %gy = extractelement <6 x i32> %sizes, i32 1
  %gz = extractelement <6 x i32> %sizes, i32 2
  %bx = extractelement <6 x i32> %sizes, i32 3
  %by = extractelement <6 x i32> %sizes, i32 4
  %bz = extractelement <6 x i32> %sizes, i32 5
  %bytes = call i64 @Launch.shared(ptr %launch)
  %shared = trunc i64 %bytes to i32
  %status = call i32 @hipModuleLaunchKernel(
      ptr %kernel, i32 %gx, i32 %gy, i32 %gz, i32 %bx, i32 %by, i32 %bz, i32 %shared, ptr %stream,
      ptr %parameters, ptr null)
  ret i32 %status
}

define i32 @mlirun_rocm_synchronize(ptr %state, ptr %stream) {
entry:
  %is.everything = icmp eq ptr %stream, null
  br i1 %is.everything, label %everything, label %one
everything:
  %all = call i32 @hipDeviceSynchronize()
  ret i32 %all
one:
  %status = call i32 @hipStreamSynchronize(ptr %stream)
  ret i32 %status
}

define i32 @mlirun_rocm_copy(ptr %state, ptr %target, ptr %source, i64 %bytes, ptr %stream) {
  ; hipMemcpyDefault: the addresses give the direction.
  %status = call i32 @hipMemcpyAsync(ptr %target, ptr %source, i64 %bytes, i32 4, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_rocm_fill(ptr %state, ptr %target, i32 %bits, i64 %width, i64 %count, ptr %stream) {
entry:
  %is.short = icmp eq i64 %width, 2
  br i1 %is.short, label %shorts, label %words
shorts:
  %short = trunc i32 %bits to i16
  %narrow = call i32 @hipMemsetD16Async(ptr %target, i16 zeroext %short, i64 %count, ptr %stream)
  ret i32 %narrow
words:
  %status = call i32 @hipMemsetD32Async(ptr %target, i32 %bits, i64 %count, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_rocm_create_stream(ptr %state, ptr %result) {
  %status = call i32 @hipStreamCreate(ptr %result)
  ret i32 %status
}

define i32 @mlirun_rocm_create_event(ptr %state, ptr %result) {
  %status = call i32 @hipEventCreateWithFlags(ptr %result, i32 2)  ; hipEventDisableTiming
  ret i32 %status
}

define i32 @mlirun_rocm_record_event(ptr %state, ptr %event, ptr %stream) {
  %status = call i32 @hipEventRecord(ptr %event, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_rocm_wait_event(ptr %state, ptr %stream, ptr %event) {
  %status = call i32 @hipStreamWaitEvent(ptr %stream, ptr %event, i32 0)
  ret i32 %status
}

define i32 @mlirun_rocm_synchronize_event(ptr %state, ptr %event) {
  %status = call i32 @hipEventSynchronize(ptr %event)
  ret i32 %status
}

define i32 @mlirun_rocm_destroy_event(ptr %state, ptr %event) {
  %status = call i32 @hipEventDestroy(ptr %event)
  ret i32 %status
}
