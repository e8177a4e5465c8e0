extern "C" __global__ void histogram(const int *values, int *bins, size_t n) {
  __shared__ int counts[256];
  size_t tx = threadIdx.x;
  counts[tx] = 0;
  __syncthreads();
  size_t first = blockIdx.x * size_t(256) + threadIdx.x;
  size_t stride = gridDim.x * size_t(256);
  for (size_t i = first; i < n; i += stride) atomicAdd(&counts[values[i] & 255], 1);
  __syncthreads();
  atomicAdd(&bins[tx], counts[tx]);
}
