float element_or_zero(global const float *m, int rows, int columns,
                      int row, int column) {
  return row < rows && column < columns ? m[row * columns + column] : 0.0f;
}

kernel void matmul(global const float *a, global const float *b, global float *c,
                   int rows, int depth, int columns) {
  local float a_tile[16][16], b_tile[16][16];
  int tx = get_local_id(0), ty = get_local_id(1);
  int column = get_group_id(0) * 16 + tx;
  int row = get_group_id(1) * 16 + ty;
  float sum = 0;
  for (int start = 0; start < depth; start += 16) {
    float from_a = element_or_zero(a, rows, depth, row, start + tx);
    float from_b = element_or_zero(b, depth, columns, start + ty, column);
    a_tile[ty][tx] = from_a;
    b_tile[ty][tx] = from_b;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; k++) sum += a_tile[ty][k] * b_tile[k][tx];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
