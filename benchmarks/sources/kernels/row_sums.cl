kernel void row_sums(global const float *in, global float *out, ulong columns) {
  local float partial[256];
  size_t tx = get_local_id(0), row = get_group_id(0);
  float sum = 0;
  for (size_t i = tx; i < columns; i += 256) sum += in[row * columns + i];
  partial[tx] = sum;
  for (size_t level = 0; level < 8; level++) {
    size_t active = 128 >> level;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tx < active) partial[tx] += partial[tx + active];
  }
  if (tx == 0) out[row] = partial[0];
}
