extern "C" __global__ void stencil(const float *in, float *out, size_t rows, size_t columns) {
  size_t x = blockIdx.x * size_t(32) + threadIdx.x;
  size_t y = blockIdx.y * size_t(8) + threadIdx.y;
  if (x > 0 && x + 1 < columns && y > 0 && y + 1 < rows) {
    float centre = in[y * columns + x];
    float west = in[y * columns + x - 1], east = in[y * columns + x + 1];
    float north = in[(y - 1) * columns + x], south = in[(y + 1) * columns + x];
    out[y * columns + x] = 0.5f * centre + 0.125f * (west + east + north + south);
  }
}
