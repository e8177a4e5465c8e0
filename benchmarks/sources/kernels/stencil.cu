extern "C" __global__ void stencil(const float *in, float *out, int rows, int columns) {
  int x = blockIdx.x * 32 + threadIdx.x;
  int y = blockIdx.y * 8 + threadIdx.y;
  if (x > 0 && x + 1 < columns && y > 0 && y + 1 < rows) {
    float centre = in[y * columns + x];
    float west = in[y * columns + x - 1], east = in[y * columns + x + 1];
    float north = in[(y - 1) * columns + x], south = in[(y + 1) * columns + x];
    out[y * columns + x] = 0.5f * centre + 0.125f * (west + east + north + south);
  }
}
