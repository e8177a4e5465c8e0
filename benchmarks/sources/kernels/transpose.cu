extern "C" __global__ void transpose(const float *in, float *out, int rows, int columns) {
  __shared__ float tile[32][33];
  int tx = threadIdx.x, ty = threadIdx.y;
  int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int k = 0; k < 32; k += 8) {
    int y = ty + k, row = top + y, column = left + tx;
    if (row < rows && column < columns) tile[y][tx] = in[row * columns + column];
  }
  __syncthreads();
  for (int k = 0; k < 32; k += 8) {
    int y = ty + k, row = left + y, column = top + tx;
    if (row < columns && column < rows) out[row * rows + column] = tile[tx][y];
  }
}
