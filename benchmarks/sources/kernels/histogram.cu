extern "C" __global__ void histogram(const int *values, int *bins, int n) {
  __shared__ int counts[256];
  int tx = threadIdx.x;
  counts[tx] = 0;
  __syncthreads();
  int first = blockIdx.x * 256 + threadIdx.x;
  int stride = gridDim.x * 256;
  for (int i = first; i < n; i += stride) atomicAdd(&counts[values[i] & 255], 1);
  __syncthreads();
  atomicAdd(&bins[tx], counts[tx]);
}
