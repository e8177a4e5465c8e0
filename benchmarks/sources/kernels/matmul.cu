__device__ float element_or_zero(const float *m, int rows, int columns,
                                 int row, int column) {
  return row < rows && column < columns ? m[row * columns + column] : 0.0f;
}

extern "C" __global__ void matmul(const float *a, const float *b, float *c,
                                  int rows, int depth, int columns) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  int tx = threadIdx.x, ty = threadIdx.y;
  int column = blockIdx.x * 16 + tx;
  int row = blockIdx.y * 16 + ty;
  float sum = 0;
  for (int start = 0; start < depth; start += 16) {
    float from_a = element_or_zero(a, rows, depth, row, start + tx);
    float from_b = element_or_zero(b, depth, columns, start + ty, column);
    a_tile[ty][tx] = from_a;
    b_tile[ty][tx] = from_b;
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += a_tile[ty][k] * b_tile[k][tx];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
