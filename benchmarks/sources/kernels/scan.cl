__attribute__((intel_reqd_sub_group_size(32)))
kernel void scan(global const float *in, global float *out, int columns) {
  local float totals[8];
  int tx = get_local_id(0), row = get_group_id(0), lane = tx % 32, warp = tx / 32;
  float carry = 0;
  for (int start = 0; start < columns; start += 256) {
    int i = start + tx;
    float sum = i < columns ? in[row * columns + i] : 0.0f;
    for (int distance = 1; distance < 32; distance *= 2) {
      float other = sub_group_shuffle(sum, lane >= distance ? lane - distance : lane);
      sum = lane >= distance ? sum + other : sum;
    }
    if (lane == 31) totals[warp] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    float before = carry;
    for (int k = 0; k < 8; k++) {
      carry += totals[k];
      before = k < warp ? carry : before;
    }
    if (i < columns) out[row * columns + i] = before + sum;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
