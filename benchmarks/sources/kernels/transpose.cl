kernel void transpose(global const float *in, global float *out, int rows, int columns) {
  local float tile[32][33];
  int tx = get_local_id(0), ty = get_local_id(1);
  int left = get_group_id(0) * 32, top = get_group_id(1) * 32;
  for (int k = 0; k < 32; k += 8) {
    int y = ty + k, row = top + y, column = left + tx;
    if (row < rows && column < columns) tile[y][tx] = in[row * columns + column];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < 32; k += 8) {
    int y = ty + k, row = left + y, column = top + tx;
    if (row < columns && column < rows) out[row * rows + column] = tile[tx][y];
  }
}
