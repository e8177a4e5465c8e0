// The twin of transfers.mlir.
#include "timing.cuh"

extern "C" double time_there_and_back(int repeats, const char *in, char *out, size_t n) {
  return seconds_each(repeats, [&] {
    void *copy;
    CHECK(cudaMalloc(&copy, n));
    CHECK(cudaMemcpy(copy, in, n, cudaMemcpyDefault));
    CHECK(cudaMemcpy(out, copy, n, cudaMemcpyDefault));
    CHECK(cudaFree(copy));
  });
}
