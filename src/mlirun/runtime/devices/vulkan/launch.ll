; Launching a kernel in the general layout.

declare void @vkCmdBindPipeline(ptr, i32, ptr)
declare void @vkCmdPushConstants(ptr, ptr, i32, i32, i32, ptr)
declare void @vkCmdUpdateBuffer(ptr, ptr, i64, i64, ptr)
declare void @vkCmdExecuteCommands(ptr, i32, ptr)
declare void @vkCmdDispatch(ptr, i32, i32, i32)

; Null if the kernel has not been launched like this before.
define internal ptr @pipeline_for(ptr %kernel, ptr %launch) {
entry:
  %key.at = getelementptr i64, ptr %launch, i64 3
  %key = load <8 x i64>, ptr %key.at, align 8
  %first = call ptr @Entry.variants(ptr %kernel)
  br label %loop
loop:
  %variant = phi ptr [%first, %entry], [%next, %compare]
  %is.end = icmp eq ptr %variant, null
  br i1 %is.end, label %missing, label %compare
compare:
  %own.at = getelementptr i64, ptr %variant, i64 3
  %own = load <8 x i64>, ptr %own.at, align 8
  %each.agrees = icmp eq <8 x i64> %own, %key
  %agrees = call i1 @llvm.vector.reduce.and(<8 x i1> %each.agrees)
  %next = call ptr @Variant.next(ptr %variant)
  br i1 %agrees, label %found, label %loop
found:
  %pipeline = call ptr @Variant.pipeline(ptr %variant)
  ret ptr %pipeline
missing:
  ret ptr null
}

define internal void @gather(ptr %kernel, ptr %parameters) {
entry:
  %slots = call ptr @Entry.slots(ptr %kernel)
  %count = call i64 @Entry.slot_count(ptr %kernel)
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%i.next, %copy]
  %is.end = icmp eq i64 %i, %count
  br i1 %is.end, label %done, label %copy
copy:
  %slot = call ptr @Slot.at(ptr %slots, i64 %i)
  %index = call i64 @Slot.index(ptr %slot)
  %source.at = getelementptr ptr, ptr %parameters, i64 %index
  %source = load ptr, ptr %source.at
  %target = call ptr @Slot.target(ptr %slot)
  %width = call i64 @Slot.width(ptr %slot)
  call void @llvm.memcpy(ptr %target, ptr %source, i64 %width, i1 false)
  %i.next = add i64 %i, 1
  br label %loop
done:
  ret void
}

; One dispatch for each part of the grid that is within the device's limits.
define internal void @dispatch_parts(ptr %queue, ptr %kernel, ptr %launch) {
entry:
  %commands = call ptr @commands(ptr %queue)
  %layout = call ptr @Entry.layout(ptr %kernel)
  %push = call ptr @Entry.push(ptr %kernel)
  %wide.size = call i64 @Entry.push_size(ptr %kernel)
  %size = trunc i64 %wide.size to i32
  %grid = load <3 x i64>, ptr %launch, align 8
  %grid.words = trunc <3 x i64> %grid to <3 x i32>
  %grid.at = getelementptr i8, ptr %push, i64 $GRID_SIZE_OFFSET
  store <3 x i32> %grid.words, ptr %grid.at, align 4
  %base.at = getelementptr i8, ptr %push, i64 $BASE_BLOCK_OFFSET
  %grid.x = call i64 @Launch.grid_x(ptr %launch)
  %grid.y = call i64 @Launch.grid_y(ptr %launch)
  %grid.z = call i64 @Launch.grid_z(ptr %launch)
  %most.x = call i64 @Queue.most_x(ptr %queue)
  %most.y = call i64 @Queue.most_y(ptr %queue)
  %most.z = call i64 @Queue.most_z(ptr %queue)
  br label %plane
plane:
  %z = phi i64 [0, %entry], [%z.next, %plane.end]
  %depth = call i32 @part(ptr %base.at, i64 2, i64 %z, i64 %grid.z, i64 %most.z)
  br label %row
row:
  %y = phi i64 [0, %plane], [%y.next, %row.end]
  %height = call i32 @part(ptr %base.at, i64 1, i64 %y, i64 %grid.y, i64 %most.y)
  br label %cell
cell:
  %x = phi i64 [0, %row], [%x.next, %cell]
  %width = call i32 @part(ptr %base.at, i64 0, i64 %x, i64 %grid.x, i64 %most.x)
  call void @vkCmdPushConstants(
      ptr %commands, ptr %layout, i32 $VK_SHADER_STAGE_COMPUTE_BIT, i32 0, i32 %size, ptr %push)
  call void @vkCmdDispatch(ptr %commands, i32 %width, i32 %height, i32 %depth)
  %x.next = add i64 %x, %most.x
  %x.more = icmp ult i64 %x.next, %grid.x
  br i1 %x.more, label %cell, label %row.end
row.end:
  %y.next = add i64 %y, %most.y
  %y.more = icmp ult i64 %y.next, %grid.y
  br i1 %y.more, label %row, label %plane.end
plane.end:
  %z.next = add i64 %z, %most.z
  %z.more = icmp ult i64 %z.next, %grid.z
  br i1 %z.more, label %plane, label %done
done:
  ret void
}

; Notes where a part starts on one axis, and gives its size.
define internal i32 @part(ptr %bases, i64 %axis, i64 %base, i64 %whole, i64 %most) alwaysinline {
  %at = getelementptr i32, ptr %bases, i64 %axis
  %word = trunc i64 %base to i32
  store i32 %word, ptr %at
  %rest = sub i64 %whole, %base
  %wide = call i64 @llvm.umin(i64 %rest, i64 %most)
  %size = trunc i64 %wide to i32
  ret i32 %size
}

define i32 @mlirun_vulkan_launch(ptr %queue, ptr %kernel, ptr %launch, ptr %stream, ptr %parameters) {
entry:
  %push = call ptr @Entry.push(ptr %kernel)
  %is.bound = icmp eq ptr %push, null
  br i1 %is.bound, label %bound, label %look
bound:
  %launch.bound = call ptr @Queue.launch_bound(ptr %queue)
  %result = call i32 %launch.bound(ptr %queue, ptr %kernel, ptr %launch, ptr %parameters)
  ret i32 %result
look:
  %pipeline = call ptr @pipeline_for(ptr %kernel, ptr %launch)
  %is.new = icmp eq ptr %pipeline, null
  br i1 %is.new, label %compile, label %arguments
compile:
  %prepare = call ptr @Queue.prepare(ptr %queue)
  %prepared = call i32 %prepare(ptr %queue, ptr %kernel, ptr %launch)
  %is.prepared = icmp eq i32 %prepared, 0
  br i1 %is.prepared, label %look, label %failed
arguments:
  call void @gather(ptr %kernel, ptr %parameters)
  %bytes = call i64 @Entry.argument_size(ptr %kernel)
  %are.pushed = icmp eq i64 %bytes, 0
  br i1 %are.pushed, label %open, label %buffered
buffered:
  %made.way = call i32 @mlirun_vulkan_next(ptr %queue)
  %has.way = icmp eq i32 %made.way, 0
  br i1 %has.way, label %update, label %failed
update:
  %same.commands = call ptr @commands(ptr %queue)
  %buffer = call ptr @Queue.argument_buffer(ptr %queue)
  %values = call ptr @Entry.arguments(ptr %kernel)
  call void @vkCmdUpdateBuffer(ptr %same.commands, ptr %buffer, i64 0, i64 %bytes, ptr %values)
  br label %open
open:
  %opened = call i32 @mlirun_vulkan_next(ptr %queue)
  %is.open = icmp eq i32 %opened, 0
  br i1 %is.open, label %compare, label %failed
compare:
  %current = call ptr @Queue.pipeline(ptr %queue)
  %is.current = icmp eq ptr %current, %pipeline
  br i1 %is.current, label %start, label %bind
bind:
  %commands = call ptr @commands(ptr %queue)
  call void @vkCmdBindPipeline(ptr %commands, i32 $VK_PIPELINE_BIND_POINT_COMPUTE, ptr %pipeline)
  call void @Queue.set_pipeline(ptr %queue, ptr %pipeline)
  br label %start
start:
  call void @dispatch_parts(ptr %queue, ptr %kernel, ptr %launch)
  %submitted = call i32 @submit_if_due(ptr %queue)
  ret i32 %submitted
failed:
  %status = phi i32 [%prepared, %compile], [%made.way, %buffered], [%opened, %open]
  ret i32 %status
}

; A recording is a secondary command buffer.
define i32 @mlirun_vulkan_replay(ptr %queue, ptr %recording, ptr %stream) {
entry:
  %buffers = alloca ptr
  %opened = call i32 @mlirun_vulkan_next(ptr %queue)
  %is.open = icmp eq i32 %opened, 0
  br i1 %is.open, label %execute, label %failed
execute:
  store ptr %recording, ptr %buffers
  %commands = call ptr @commands(ptr %queue)
  call void @vkCmdExecuteCommands(ptr %commands, i32 1, ptr %buffers)
  call void @Queue.set_pipeline(ptr %queue, ptr null)
  %submitted = call i32 @mlirun_vulkan_submit(ptr %queue)
  ret i32 %submitted
failed:
  ret i32 %opened
}
