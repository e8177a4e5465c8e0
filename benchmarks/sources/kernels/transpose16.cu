extern "C" __global__ void transpose16(const float *in, float *out, int rows, int columns) {
  __shared__ float tile[16][17];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16;
  if (top + ty < rows && left + tx < columns) tile[ty][tx] = in[(top + ty) * columns + left + tx];
  __syncthreads();
  if (left + ty < columns && top + tx < rows) out[(left + ty) * rows + top + tx] = tile[tx][ty];
}
