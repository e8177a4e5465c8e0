kernel void transpose16(global const float *in, global float *out, int rows, int columns) {
  local float tile[16][17];
  int tx = get_local_id(0), ty = get_local_id(1);
  int left = get_group_id(0) * 16, top = get_group_id(1) * 16;
  if (top + ty < rows && left + tx < columns) tile[ty][tx] = in[(top + ty) * columns + left + tx];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (left + ty < columns && top + tx < rows) out[(left + ty) * rows + top + tx] = tile[tx][ty];
}
