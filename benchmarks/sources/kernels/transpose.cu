extern "C" __global__ void transpose(const float *in, float *out, size_t rows, size_t columns) {
  __shared__ float tile[32][33];
  size_t tx = threadIdx.x, ty = threadIdx.y;
  size_t left = blockIdx.x * size_t(32), top = blockIdx.y * size_t(32);
  for (size_t k = 0; k < 32; k += 8) {
    size_t y = ty + k, row = top + y, column = left + tx;
    if (row < rows && column < columns) tile[y][tx] = in[row * columns + column];
  }
  __syncthreads();
  for (size_t k = 0; k < 32; k += 8) {
    size_t y = ty + k, row = left + y, column = top + tx;
    if (row < columns && column < rows) out[row * rows + column] = tile[tx][y];
  }
}
