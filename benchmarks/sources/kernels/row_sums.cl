kernel void row_sums(global const float *in, global float *out, int columns) {
  local float partial[256];
  int tx = get_local_id(0), row = get_group_id(0);
  float sum = 0;
  for (int i = tx; i < columns; i += 256) sum += in[row * columns + i];
  partial[tx] = sum;
  for (int active = 128; active > 0; active /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tx < active) partial[tx] += partial[tx + active];
  }
  if (tx == 0) out[row] = partial[0];
}
