kernel void stencil(global const float *in, global float *out, int rows, int columns) {
  int x = get_global_id(0);
  int y = get_global_id(1);
  if (x > 0 && x + 1 < columns && y > 0 && y + 1 < rows) {
    float centre = in[y * columns + x];
    float west = in[y * columns + x - 1], east = in[y * columns + x + 1];
    float north = in[(y - 1) * columns + x], south = in[(y + 1) * columns + x];
    out[y * columns + x] = 0.5f * centre + 0.125f * (west + east + north + south);
  }
}
