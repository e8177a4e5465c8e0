extern "C" __global__ void row_sums(const float *in, float *out, size_t columns) {
  __shared__ float partial[256];
  size_t tx = threadIdx.x, row = blockIdx.x;
  float sum = 0;
  for (size_t i = tx; i < columns; i += 256) sum += in[row * columns + i];
  partial[tx] = sum;
  for (size_t level = 0; level < 8; level++) {
    size_t active = 128 >> level;
    __syncthreads();
    if (tx < active) partial[tx] += partial[tx + active];
  }
  if (tx == 0) out[row] = partial[0];
}
