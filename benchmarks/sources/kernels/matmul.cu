__device__ float element_or_zero(const float *m, size_t rows, size_t columns,
                                 size_t row, size_t column) {
  return row < rows && column < columns ? m[row * columns + column] : 0.0f;
}

extern "C" __global__ void matmul(const float *a, const float *b, float *c,
                                  size_t rows, size_t depth, size_t columns) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  size_t tx = threadIdx.x, ty = threadIdx.y;
  size_t column = blockIdx.x * size_t(16) + tx;
  size_t row = blockIdx.y * size_t(16) + ty;
  float sum = 0;
  for (size_t start = 0; start < depth; start += 16) {
    float from_a = element_or_zero(a, rows, depth, row, start + tx);
    float from_b = element_or_zero(b, depth, columns, start + ty, column);
    a_tile[ty][tx] = from_a;
    b_tile[ty][tx] = from_b;
    __syncthreads();
    for (size_t k = 0; k < 16; k++) sum += a_tile[ty][k] * b_tile[k][tx];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
