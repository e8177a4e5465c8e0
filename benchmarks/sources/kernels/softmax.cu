template <class Combine> __device__ float all_reduce(float value, Combine combine) {
  __shared__ float partial[8];
  for (int mask = 16; mask; mask /= 2) value = combine(value, __shfl_xor_sync(~0u, value, mask));
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = partial[0];
  for (int warp = 1; warp < 8; warp++) value = combine(value, partial[warp]);
  return value;
}

extern "C" __global__ void softmax(const float *in, float *out, int columns) {
  int tx = threadIdx.x, row = blockIdx.x;
  float most = -INFINITY;
  for (int i = tx; i < columns; i += 256) most = fmaxf(most, in[row * columns + i]);
  float peak = all_reduce(most, [](float x, float y) { return fmaxf(x, y); });
  float sum = 0;
  for (int i = tx; i < columns; i += 256) sum += expf(in[row * columns + i] - peak);
  float total = all_reduce(sum, [](float x, float y) { return x + y; });
  for (int i = tx; i < columns; i += 256)
    out[row * columns + i] = expf(in[row * columns + i] - peak) / total;
}
