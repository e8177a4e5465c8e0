extern "C" __global__ void row_sums(const float *in, float *out, int columns) {
  __shared__ float partial[256];
  int tx = threadIdx.x, row = blockIdx.x;
  float sum = 0;
  for (int i = tx; i < columns; i += 256) sum += in[row * columns + i];
  partial[tx] = sum;
  for (int active = 128; active > 0; active /= 2) {
    __syncthreads();
    if (tx < active) partial[tx] += partial[tx + active];
  }
  if (tx == 0) out[row] = partial[0];
}
