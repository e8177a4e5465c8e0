extern "C" __global__ void scan(const float *in, float *out, size_t columns) {
  __shared__ float totals[8];
  size_t tx = threadIdx.x, row = blockIdx.x, lane = tx % 32, warp = tx / 32;
  float carry = 0;
  for (size_t start = 0; start < columns; start += 256) {
    size_t i = start + tx;
    float sum = i < columns ? in[row * columns + i] : 0.0f;
    for (size_t level = 0; level < 5; level++) {
      size_t distance = 1 << level;
      float other = __shfl_up_sync(~0u, sum, distance);
      sum = lane >= distance ? sum + other : sum;
    }
    if (lane == 31) totals[warp] = sum;
    __syncthreads();
    float before = carry;
    for (size_t k = 0; k < 8; k++) {
      carry += totals[k];
      before = k < warp ? carry : before;
    }
    if (i < columns) out[row * columns + i] = before + sum;
    __syncthreads();
  }
}
