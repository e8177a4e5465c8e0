extern "C" __global__ void row_dot(const float *a, const float *x, float *out, int columns) {
  __shared__ float partial[256];
  int tx = threadIdx.x, row = blockIdx.x;
  float sum = 0;
  for (int i = tx; i < columns; i += 256) sum += a[row * columns + i] * x[i];
  partial[tx] = sum;
  __syncthreads();
  for (int active = 128; active > 0; active /= 2) {
    if (tx < active) partial[tx] += partial[tx + active];
    __syncthreads();
  }
  if (tx == 0) out[row] = partial[0];
}
