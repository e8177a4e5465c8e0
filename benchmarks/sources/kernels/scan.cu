extern "C" __global__ void scan(const float *in, float *out, int columns) {
  __shared__ float totals[8];
  int tx = threadIdx.x, row = blockIdx.x, lane = tx % 32, warp = tx / 32;
  float carry = 0;
  for (int start = 0; start < columns; start += 256) {
    int i = start + tx;
    float sum = i < columns ? in[row * columns + i] : 0.0f;
    for (int distance = 1; distance < 32; distance *= 2) {
      float other = __shfl_up_sync(~0u, sum, distance);
      sum = lane >= distance ? sum + other : sum;
    }
    if (lane == 31) totals[warp] = sum;
    __syncthreads();
    float before = carry;
    for (int k = 0; k < 8; k++) {
      carry += totals[k];
      before = k < warp ? carry : before;
    }
    if (i < columns) out[row * columns + i] = before + sum;
    __syncthreads();
  }
}
