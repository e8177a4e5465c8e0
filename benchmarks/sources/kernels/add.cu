extern "C" __global__ void add(const float *a, const float *b, float *c, size_t n) {
  size_t i = blockIdx.x * size_t(256) + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}
