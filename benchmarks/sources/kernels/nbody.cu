__device__ float part_or_zero(const float *bodies, int n, int i, int part) {
  return i < n ? bodies[i * 4 + part] : 0.0f;
}

extern "C" __global__ void nbody(const float *bodies, float *pulls, int n) {
  __shared__ float tile[256][4];
  int tx = threadIdx.x, i = blockIdx.x * 256 + threadIdx.x;
  float x = part_or_zero(bodies, n, i, 0);
  float y = part_or_zero(bodies, n, i, 1);
  float z = part_or_zero(bodies, n, i, 2);
  float ax = 0, ay = 0, az = 0;
  for (int start = 0; start < n; start += 256) {
    for (int part = 0; part < 4; part++)
      tile[tx][part] = part_or_zero(bodies, n, start + tx, part);
    __syncthreads();
    for (int k = 0; k < 256; k++) {
      float dx = tile[k][0] - x, dy = tile[k][1] - y, dz = tile[k][2] - z;
      float inverse = rsqrtf(0.01f + dx * dx + dy * dy + dz * dz);
      float strength = tile[k][3] * inverse * inverse * inverse;
      ax += dx * strength;
      ay += dy * strength;
      az += dz * strength;
    }
    __syncthreads();
  }
  if (i < n) {
    pulls[i * 3] = ax;
    pulls[i * 3 + 1] = ay;
    pulls[i * 3 + 2] = az;
  }
}
