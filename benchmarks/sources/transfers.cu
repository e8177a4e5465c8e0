// The twin of transfers.mlir.
#include "timing.cuh"

extern "C" double time_there_and_back(int repeats, const char *in, char *out, size_t n) {
  // As in a real program, something stays allocated. Else each free would unmap the driver's page.
  static void *neighbour;
  if (!neighbour) CHECK(cudaMalloc(&neighbour, 1));
  return seconds_each(repeats, [&] {
    void *copy;
    CHECK(cudaMalloc(&copy, n));
    CHECK(cudaMemcpy(copy, in, n, cudaMemcpyDefault));
    CHECK(cudaMemcpy(out, copy, n, cudaMemcpyDefault));
    CHECK(cudaFree(copy));
  });
}
