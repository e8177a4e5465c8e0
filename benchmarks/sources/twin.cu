// Times a kernel from a cubin, with its data on the device. The last array is the output.
#include <cuda.h>

#include "timing.cuh"
#include "twin.h"

extern "C" double time_twin(Launch *launch, int repeats) {
  CUmodule module;
  CUfunction kernel;
  CHECK(cudaSetDevice(0));
  CHECK(cuModuleLoadData(&module, launch->code));
  CHECK(cuModuleGetFunction(&kernel, module, launch->name));
  CUdeviceptr buffers[MOST_ARGUMENTS];
  void *parameters[2 * MOST_ARGUMENTS];
  for (size_t i = 0; i < launch->arrays; i++) {
    CHECK(cuMemAlloc(&buffers[i], launch->bytes[i]));
    CHECK(cuMemcpyHtoD(buffers[i], launch->host[i], launch->bytes[i]));
    parameters[i] = &buffers[i];
  }
  for (size_t i = 0; i < launch->sizes; i++) parameters[launch->arrays + i] = &launch->size[i];
  size_t *grid = launch->grid, *block = launch->block, last = launch->arrays - 1;
  double seconds = seconds_each(repeats, [&] {
    CHECK(cuLaunchKernel(kernel, grid[0], grid[1], 1, block[0], block[1], 1, 0, 0, parameters, 0));
  });
  CHECK(cuMemcpyDtoH(launch->host[last], buffers[last], launch->bytes[last]));
  for (size_t i = 0; i < launch->arrays; i++) CHECK(cuMemFree(buffers[i]));
  CHECK(cuModuleUnload(module));
  return seconds;
}
