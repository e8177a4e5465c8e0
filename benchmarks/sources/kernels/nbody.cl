float part_or_zero(global const float *bodies, int n, int i, int part) {
  return i < n ? bodies[i * 4 + part] : 0.0f;
}

kernel void nbody(global const float *bodies, global float *pulls, int n) {
  local float tile[256][4];
  int tx = get_local_id(0), i = get_global_id(0);
  float x = part_or_zero(bodies, n, i, 0);
  float y = part_or_zero(bodies, n, i, 1);
  float z = part_or_zero(bodies, n, i, 2);
  float ax = 0, ay = 0, az = 0;
  for (int start = 0; start < n; start += 256) {
    for (int part = 0; part < 4; part++)
      tile[tx][part] = part_or_zero(bodies, n, start + tx, part);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 256; k++) {
      float dx = tile[k][0] - x, dy = tile[k][1] - y, dz = tile[k][2] - z;
      float inverse = rsqrt(0.01f + dx * dx + dy * dy + dz * dz);
      float strength = tile[k][3] * inverse * inverse * inverse;
      ax += dx * strength;
      ay += dy * strength;
      az += dz * strength;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (i < n) {
    pulls[i * 3] = ax;
    pulls[i * 3 + 1] = ay;
    pulls[i * 3 + 2] = az;
  }
}
