; The CUDA device's calls. Its streams are blocking ones, which the null stream is ordered against.
; Its state is the function that takes large copies, and then pinned memory that is free, or null.

; CUlaunchConfig: grid and block, shared bytes, stream, attributes and their number.
%Config = type {[6 x i32], i32, ptr, ptr, i32}
; CUDA_KERNEL_NODE_PARAMS_v1: the kernel, grid and block, shared bytes, parameters and no extra.
%Node = type {ptr, [6 x i32], i32, ptr, ptr}
; CUlaunchAttribute: its id, and a value of 64 bytes.
%Attribute = type {i32, i32, [16 x i32]}

declare i32 @cuLaunchKernel(ptr, i32, i32, i32, i32, i32, i32, i32, ptr, ptr, ptr)
declare i32 @cuLaunchKernelEx(ptr, ptr, ptr, ptr)
declare i32 @cuGraphLaunch(ptr, ptr)
declare i32 @cuGraphExecKernelNodeSetParams(ptr, ptr, ptr)
declare i32 @cuPointerGetAttribute(ptr, i32, ptr)
declare i32 @mlirunAwaitStream(ptr)
declare i32 @cuStreamSynchronize(ptr)
declare i32 @cuMemcpyAsync(ptr, ptr, i64, ptr)
declare i32 @cuMemsetD16Async(ptr, i16 zeroext, i64, ptr)
declare i32 @cuMemsetD32Async(ptr, i32, i64, ptr)
declare i32 @cuStreamCreate(ptr, i32)
declare i32 @cuEventCreate(ptr, i32)
declare i32 @cuEventRecord(ptr, ptr)
declare i32 @cuStreamWaitEvent(ptr, ptr, i32)
declare i32 @cuEventSynchronize(ptr)
declare i32 @cuEventDestroy_v2(ptr)

define internal i32 @word(ptr %launch, i64 %position) alwaysinline {
  %at = getelementptr i64, ptr %launch, i64 %position
  %wide = load i64, ptr %at
  %word = trunc i64 %wide to i32
  ret i32 %word
}

define i32 @mlirun_cuda_launch(ptr %state, ptr %kernel, ptr %launch, ptr %stream, ptr %parameters) {
entry:
  %config = alloca %Config
  %attribute = alloca %Attribute, align 8
  %shared = call i32 @word(ptr %launch, i64 9)
  %cluster.at = getelementptr i64, ptr %launch, i64 6
  %cluster = load <3 x i64>, ptr %cluster.at, align 8
  %blocks = call i64 @llvm.vector.reduce.mul(<3 x i64> %cluster)
  %is.plain = icmp eq i64 %blocks, 1
  br i1 %is.plain, label %plain, label %clustered
plain:
  %gx = call i32 @word(ptr %launch, i64 0)
  %gy = call i32 @word(ptr %launch, i64 1)
  %gz = call i32 @word(ptr %launch, i64 2)
  %bx = call i32 @word(ptr %launch, i64 3)
  %by = call i32 @word(ptr %launch, i64 4)
  %bz = call i32 @word(ptr %launch, i64 5)
  %status = call i32 @cuLaunchKernel(
      ptr %kernel, i32 %gx, i32 %gy, i32 %gz, i32 %bx, i32 %by, i32 %bz, i32 %shared, ptr %stream,
      ptr %parameters, ptr null)
  ret i32 %status
clustered:
  store i32 4, ptr %attribute  ; CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
  %value.at = getelementptr %Attribute, ptr %attribute, i32 0, i32 2
  %cluster.words = trunc <3 x i64> %cluster to <3 x i32>
  store <3 x i32> %cluster.words, ptr %value.at, align 4
  %with.shared = insertvalue %Config {[6 x i32] poison, i32 0, ptr null, ptr null, i32 1}, i32 %shared, 1
  %with.stream = insertvalue %Config %with.shared, ptr %stream, 2
  %whole = insertvalue %Config %with.stream, ptr %attribute, 3
  store %Config %whole, ptr %config
  %sizes = load <6 x i64>, ptr %launch, align 8
  %size.words = trunc <6 x i64> %sizes to <6 x i32>
  store <6 x i32> %size.words, ptr %config, align 4
  %extended = call i32 @cuLaunchKernelEx(ptr %config, ptr %kernel, ptr %parameters, ptr null)
  ret i32 %extended
}

define i32 @mlirun_cuda_replay(ptr %state, ptr %recording, ptr %stream) {
  %graph = load ptr, ptr %recording
  %status = call i32 @cuGraphLaunch(ptr %graph, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_cuda_update(
    ptr %state, ptr %recording, i64 %place, ptr %kernel, ptr %launch, ptr %parameters) {
  %described = alloca %Node
  %shared = call i32 @word(ptr %launch, i64 9)
  %with.kernel = insertvalue %Node zeroinitializer, ptr %kernel, 0
  %with.shared = insertvalue %Node %with.kernel, i32 %shared, 2
  %whole = insertvalue %Node %with.shared, ptr %parameters, 3
  store %Node %whole, ptr %described
  %sizes = load <6 x i64>, ptr %launch, align 8
  %size.words = trunc <6 x i64> %sizes to <6 x i32>
  %sizes.at = getelementptr %Node, ptr %described, i32 0, i32 1
  store <6 x i32> %size.words, ptr %sizes.at, align 4
  %graph = load ptr, ptr %recording
  %nodes = getelementptr ptr, ptr %recording, i64 1
  %node.at = getelementptr ptr, ptr %nodes, i64 %place
  %node = load ptr, ptr %node.at
  %status = call i32 @cuGraphExecKernelNodeSetParams(ptr %graph, ptr %node, ptr %described)
  ret i32 %status
}

define i32 @mlirun_cuda_synchronize(ptr %state, ptr %stream) {
  %status = call i32 @cuStreamSynchronize(ptr %stream)
  ret i32 %status
}

; The driver would wait in a copy to pageable memory, and could not be interrupted there. So a
; small one goes through pinned memory, and a larger one starts only once its stream is idle.
define i32 @mlirun_cuda_copy(ptr %state, ptr %target, ptr %source, i64 %bytes, ptr %stream) {
entry:
  %type = alloca i32
  %unknown = call i32 @cuPointerGetAttribute(ptr %type, i32 2, ptr %target)  ; Its memory type.
  %is.pageable = icmp ne i32 %unknown, 0
  br i1 %is.pageable, label %pageable, label %size
pageable:
  %is.few = icmp ule i64 %bytes, $MOST_BOUNCED
  br i1 %is.few, label %take, label %await
take:
  %bounce.at = getelementptr ptr, ptr %state, i64 1
  %bounce = atomicrmw xchg ptr %bounce.at, ptr null acquire
  %is.taken = icmp eq ptr %bounce, null
  br i1 %is.taken, label %await, label %fetch
fetch:
  %queued = call i32 @cuMemcpyAsync(ptr %bounce, ptr %source, i64 %bytes, ptr %stream)
  %is.queued = icmp eq i32 %queued, 0
  br i1 %is.queued, label %poll, label %give.back
poll:
  %polled = call i32 @mlirunAwaitStream(ptr %stream)
  switch i32 %polled, label %interrupted [i32 0, label %finish
                                          i32 1, label %deliver]
finish:
  %finished = call i32 @cuStreamSynchronize(ptr %stream)
  %is.well = icmp eq i32 %finished, 0
  br i1 %is.well, label %deliver, label %give.back
deliver:
  call void @llvm.memcpy(ptr %target, ptr %bounce, i64 %bytes, i1 false)
  br label %give.back
give.back:
  %outcome = phi i32 [%queued, %fetch], [%finished, %finish], [0, %deliver]
  store atomic ptr %bounce, ptr %bounce.at release, align 8
  ret i32 %outcome
await:
  %awaited = call i32 @mlirunAwaitStream(ptr %stream)
  %goes.on = icmp sge i32 %awaited, 0
  br i1 %goes.on, label %size, label %interrupted
interrupted:  ; The pinned memory is not given back, since the copy may yet come.
  %status.then = phi i32 [%polled, %poll], [%awaited, %await]
  ret i32 %status.then
size:
  %is.large = icmp uge i64 %bytes, $FEWEST_STAGED
  br i1 %is.large, label %large, label %small
large:
  %stage = load ptr, ptr %state
  %staged = call i32 %stage(ptr null, ptr %target, ptr %source, i64 %bytes, ptr %stream)
  ret i32 %staged
small:
  %status = call i32 @cuMemcpyAsync(ptr %target, ptr %source, i64 %bytes, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_cuda_fill(ptr %state, ptr %target, i32 %bits, i64 %width, i64 %count, ptr %stream) {
entry:
  %is.short = icmp eq i64 %width, 2
  br i1 %is.short, label %shorts, label %words
shorts:
  %short = trunc i32 %bits to i16
  %narrow = call i32 @cuMemsetD16Async(ptr %target, i16 zeroext %short, i64 %count, ptr %stream)
  ret i32 %narrow
words:
  %status = call i32 @cuMemsetD32Async(ptr %target, i32 %bits, i64 %count, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_cuda_create_stream(ptr %state, ptr %result) {
  %status = call i32 @cuStreamCreate(ptr %result, i32 0)  ; CU_STREAM_DEFAULT
  ret i32 %status
}

define i32 @mlirun_cuda_create_event(ptr %state, ptr %result) {
  %status = call i32 @cuEventCreate(ptr %result, i32 2)  ; CU_EVENT_DISABLE_TIMING
  ret i32 %status
}

define i32 @mlirun_cuda_record_event(ptr %state, ptr %event, ptr %stream) {
  %status = call i32 @cuEventRecord(ptr %event, ptr %stream)
  ret i32 %status
}

define i32 @mlirun_cuda_wait_event(ptr %state, ptr %stream, ptr %event) {
  %status = call i32 @cuStreamWaitEvent(ptr %stream, ptr %event, i32 0)
  ret i32 %status
}

define i32 @mlirun_cuda_synchronize_event(ptr %state, ptr %event) {
  %status = call i32 @cuEventSynchronize(ptr %event)
  ret i32 %status
}

define i32 @mlirun_cuda_destroy_event(ptr %state, ptr %event) {
  %status = call i32 @cuEventDestroy_v2(ptr %event)
  ret i32 %status
}
