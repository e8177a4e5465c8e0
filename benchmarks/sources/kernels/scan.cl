__attribute__((intel_reqd_sub_group_size(32)))
kernel void scan(global const float *in, global float *out, ulong columns) {
  local float totals[8];
  size_t tx = get_local_id(0), row = get_group_id(0), lane = tx % 32, warp = tx / 32;
  float carry = 0;
  for (size_t start = 0; start < columns; start += 256) {
    size_t i = start + tx;
    float sum = i < columns ? in[row * columns + i] : 0.0f;
    for (size_t level = 0; level < 5; level++) {
      size_t distance = 1 << level;
      float other = sub_group_shuffle(sum, lane >= distance ? lane - distance : lane);
      sum = lane >= distance ? sum + other : sum;
    }
    if (lane == 31) totals[warp] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    float before = carry;
    for (size_t k = 0; k < 8; k++) {
      carry += totals[k];
      before = k < warp ? carry : before;
    }
    if (i < columns) out[row * columns + i] = before + sum;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
