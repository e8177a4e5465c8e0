kernel void transpose(global const float *in, global float *out, ulong rows, ulong columns) {
  local float tile[32][33];
  size_t tx = get_local_id(0), ty = get_local_id(1);
  size_t left = get_group_id(0) * 32, top = get_group_id(1) * 32;
  for (size_t k = 0; k < 32; k += 8) {
    size_t y = ty + k, row = top + y, column = left + tx;
    if (row < rows && column < columns) tile[y][tx] = in[row * columns + column];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (size_t k = 0; k < 32; k += 8) {
    size_t y = ty + k, row = left + y, column = top + tx;
    if (row < columns && column < rows) out[row * rows + column] = tile[tx][y];
  }
}
