float element_or_zero(global const float *m, size_t rows, size_t columns,
                      size_t row, size_t column) {
  return row < rows && column < columns ? m[row * columns + column] : 0.0f;
}

kernel void matmul(global const float *a, global const float *b, global float *c,
                   ulong rows, ulong depth, ulong columns) {
  local float a_tile[16][16], b_tile[16][16];
  size_t tx = get_local_id(0), ty = get_local_id(1);
  size_t column = get_group_id(0) * 16 + tx;
  size_t row = get_group_id(1) * 16 + ty;
  float sum = 0;
  for (size_t start = 0; start < depth; start += 16) {
    float from_a = element_or_zero(a, rows, depth, row, start + tx);
    float from_b = element_or_zero(b, depth, columns, start + ty, column);
    a_tile[ty][tx] = from_a;
    b_tile[ty][tx] = from_b;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t k = 0; k < 16; k++) sum += a_tile[ty][k] * b_tile[k][tx];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
