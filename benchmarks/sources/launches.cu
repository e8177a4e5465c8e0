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

// What upstream's runtime does for a blocking launch, less its switches of context.
extern "C" double time_as_upstream(int repeats) {
  CUfunction known = function_of((const void *)count);
  CUmodule module;
  const char *name;
  CHECK(cuFuncGetModule(&module, known));
  CHECK(cuFuncGetName(&name, known));
  CUdeviceptr counter;
  CHECK(cuMemAllocManaged(&counter, sizeof(int), CU_MEM_ATTACH_GLOBAL));
  void *parameters[] = {&counter};
  double seconds = seconds_each(repeats, [&] {
    CUfunction function;
    CUstream stream;
    CHECK(cuModuleGetFunction(&function, module, name));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuStreamDestroy(stream));
  });
  CHECK(cuMemFree(counter));
  return seconds;
}
