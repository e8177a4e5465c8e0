// Times a kernel in OpenCL C on the first CPU device, which works on the arrays where they are.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "twin.h"

static cl_int status;
#define CHECK(step)                                         \
  if ((step), status) {                                     \
    fprintf(stderr, "%s failed with %d\n", #step, status); \
    exit(1);                                                \
  }

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

// The driver's name and version, or null without such a device.
const char *open_device(void) {
  static char version[1024];
  cl_platform_id platforms[16];
  cl_uint count = 0;
  if (device) return version;
  clGetPlatformIDs(16, platforms, &count);
  for (cl_uint i = 0; i < count && i < 16; i++) {
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL)) continue;
    clGetPlatformInfo(platforms[i], CL_PLATFORM_VERSION, sizeof version, version, NULL);
    CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    CHECK(queue = clCreateCommandQueueWithProperties(context, device, NULL, &status));
    return version;
  }
  return NULL;
}

cl_kernel build_kernel(struct Launch *launch) {
  cl_program program;
  cl_kernel kernel;
  CHECK(program = clCreateProgramWithSource(context, 1, &launch->code, NULL, &status));
  CHECK(status = clBuildProgram(program, 1, &device, "-cl-std=CL3.0", NULL, NULL));
  CHECK(kernel = clCreateKernel(program, launch->name, &status));
  return kernel;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

// The seconds of one launch in a loop, after one that is not counted.
double time_twin(cl_kernel kernel, struct Launch *launch, int waits, int repeats) {
  cl_mem buffers[MOST_ARGUMENTS];
  for (size_t i = 0; i < launch->arrays; i++) {
    void *host = launch->host[i];
    size_t bytes = launch->bytes[i];
    CHECK(buffers[i] = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, host, &status));
    // Without this, Oclgrind takes the contents for uninitialised.
    CHECK(status = clEnqueueWriteBuffer(queue, buffers[i], CL_TRUE, 0, bytes, host, 0, NULL, NULL));
    CHECK(status = clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
  }
  for (size_t i = 0; i < launch->sizes; i++)
    CHECK(status = clSetKernelArg(kernel, launch->arrays + i, sizeof(int), &launch->size[i]));
  size_t *block = launch->block, all[] = {launch->grid[0] * block[0], launch->grid[1] * block[1]};
  double start = 0;
  for (int i = 0; i <= repeats; i++) {
    CHECK(status = clEnqueueNDRangeKernel(queue, kernel, 2, NULL, all, block, 0, NULL, NULL));
    if (waits || i == 0 || i == repeats) CHECK(status = clFinish(queue));
    if (i == 0) start = now();
  }
  double seconds = (now() - start) / (repeats ? repeats : 1);
  for (size_t i = 0; i < launch->arrays; i++) clReleaseMemObject(buffers[i]);
  return seconds;
}
