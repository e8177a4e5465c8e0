kernel void row_dot(global const float *a, global const float *x, global float *out, int columns) {
  local float partial[256];
  int tx = get_local_id(0), row = get_group_id(0);
  float sum = 0;
  for (int i = tx; i < columns; i += 256) sum += a[row * columns + i] * x[i];
  partial[tx] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int active = 128; active > 0; active /= 2) {
    if (tx < active) partial[tx] += partial[tx + active];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (tx == 0) out[row] = partial[0];
}
