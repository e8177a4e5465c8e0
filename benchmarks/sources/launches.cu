// The twins of launches.mlir, launched through the driver.
#include <cuda.h>

#include "timing.cuh"

__global__ void empty() {}
__global__ void count(int *counter) { ++*counter; }

static CUfunction function_of(const void *kernel) {
  CUfunction function;
  CHECK(cudaSetDevice(0));
  CHECK(cudaGetFuncBySymbol(&function, kernel));
  return function;
}

extern "C" double time_queued(int repeats) {
  CUfunction function = function_of((const void *)empty);
  return seconds_each(repeats, [&] {
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  });
}

extern "C" double time_read_back(int repeats) {
  CUfunction function = function_of((const void *)count);
  CUdeviceptr counter;
  CHECK(cuMemAlloc(&counter, sizeof(int)));
  void *parameters[] = {&counter};
  int seen;
  double seconds = seconds_each(repeats, [&] {
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
    CHECK(cuMemcpyDtoH(&seen, counter, sizeof(int)));
  });
  CHECK(cuMemFree(counter));
  return seconds;
}
