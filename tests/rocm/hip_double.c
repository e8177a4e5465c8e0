// A stand-in for libamdhip64, with the prototypes of the real header. It logs each call to stderr.
//
// Device memory is mapped without access, so the host crashes if it touches it. Kernels cannot run
// here: a launch of "scale" does what the tests' kernel of that name does, and others do nothing.

#define __HIP_PLATFORM_AMD__
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LOG(format, ...) (fprintf(stderr, "%s " format "\n", __func__, ##__VA_ARGS__), hipSuccess)

static struct Range { char *seen, *real; size_t size; } ranges[256];
static int range_count, current;
static intptr_t handles;

static void *add_range(void *real, size_t size) {
  char *seen = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ranges[range_count++] = (struct Range){seen, real, size};
  return seen;
}

// What a device address stands for; NULL if it is not one.
static void *behind(const void *address) {
  for (struct Range *r = ranges; r < ranges + range_count; r++)
    if (r->seen <= (char *)address && (char *)address < r->seen + r->size)
      return r->real + ((char *)address - r->seen);
  return NULL;
}

static void *anywhere(const void *address) { return behind(address) ?: (void *)address; }

hipError_t hipGetDeviceCount(int *count) { *count = 2; return hipSuccess; }
hipError_t hipGetDevice(int *ordinal) { *ordinal = current; return hipSuccess; }
hipError_t hipSetDevice(int ordinal) { return LOG("%d", current = ordinal); }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int ordinal) {
  memset(properties, 0, sizeof *properties);
  strcpy(properties->name, "Double of gfx000");
  strcpy(properties->gcnArchName, ordinal ? "gfx1100" : "gfx90a:sramecc+:xnack-");
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int ordinal) {
  switch (attribute) {
  case hipDeviceAttributeMaxBlockDimX: case hipDeviceAttributeMaxBlockDimY:
  case hipDeviceAttributeMaxBlockDimZ: *value = 1024; return hipSuccess;
  case hipDeviceAttributeMaxGridDimX: *value = INT32_MAX; return hipSuccess;
  case hipDeviceAttributeMaxGridDimY: case hipDeviceAttributeMaxGridDimZ:
    *value = 65536; return hipSuccess;
  case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = 65536; return hipSuccess;
  default: return hipErrorInvalidValue;
  }
}

const char *hipGetErrorName(hipError_t error) {
  return error == hipErrorIllegalAddress ? "hipErrorIllegalAddress" : "hipErrorInvalidValue";
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  const Elf64_Ehdr *header = image;
  if (header->e_type != ET_DYN || header->e_machine != EM_AMDGPU) return hipErrorInvalidValue;
  *module = (hipModule_t)++handles;
  return LOG("chip=%#x", header->e_flags & 0xff);
}

hipError_t hipModuleUnload(hipModule_t module) { return LOG(""); }

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  *function = (hipFunction_t)strdup(name);
  return LOG("%s", name);
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t f) {
  *value = attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz,
                                 unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                 hipStream_t stream, void **parameters, void **extra) {
  if (extra) return hipErrorInvalidValue;
  if (!strcmp((char *)f, "scale")) {  // A memref of rank 1, and then the factor.
    float *data = behind(*(void **)parameters[1]);
    if (!data) return hipErrorIllegalAddress;
    for (unsigned i = 0; i < bx; i++) data[i] *= *(float *)parameters[5];
  }
  return LOG("%s %u,%u,%u %u,%u,%u %u", (char *)f, gx, gy, gz, bx, by, bz, shared);
}

hipError_t hipMalloc(void **address, size_t size) {
  if (size > 1 << 30) return hipErrorOutOfMemory;
  *address = add_range(malloc(size), size);
  return LOG("%zu", size);
}

hipError_t hipMallocManaged(void **address, size_t size, unsigned flags) {
  if (flags != hipMemAttachGlobal || posix_memalign(address, 256, size)) return hipErrorInvalidValue;
  ranges[range_count++] = (struct Range){*address, *address, size};
  return LOG("%zu", size);
}

hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) {
  if (posix_memalign(address, 256, size)) return hipErrorOutOfMemory;
  add_range(*address, size);
  return LOG("%zu", size);
}

hipError_t hipHostRegister(void *address, size_t size, unsigned flags) {
  add_range(address, size);
  return LOG("%zu", size);
}

hipError_t hipHostGetDevicePointer(void **alias, void *address, unsigned flags) {
  for (struct Range *r = ranges; r < ranges + range_count; r++)
    if (r->real == address) return *alias = r->seen, hipSuccess;
  return hipErrorInvalidValue;
}

hipError_t hipFree(void *address) { return behind(address) ? LOG("") : hipErrorInvalidValue; }
hipError_t hipHostFree(void *address) { return LOG(""); }
hipError_t hipHostUnregister(void *address) { return LOG(""); }

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t stream) {
  if (kind != hipMemcpyDefault) return hipErrorInvalidValue;
  memcpy(anywhere(to), anywhere(from), size);
  return LOG("%zu", size);
}

hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short bits, size_t count, hipStream_t s) {
  for (size_t i = 0; i < count; i++) ((unsigned short *)behind(to))[i] = bits;
  return LOG("%zu", count);
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int bits, size_t count, hipStream_t stream) {
  for (size_t i = 0; i < count; i++) ((int *)behind(to))[i] = bits;
  return LOG("%zu", count);
}

// Streams are even handles and events odd ones, so that swapped arguments fail.
static hipError_t pair(hipEvent_t event, hipStream_t stream) {
  return (intptr_t)event % 2 && !((intptr_t)stream % 2) ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipDeviceSynchronize(void) { return LOG(""); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return LOG(""); }
hipError_t hipStreamCreate(hipStream_t *stream) { *stream = (void *)(2 * ++handles); return LOG(""); }
hipError_t hipStreamDestroy(hipStream_t stream) { return LOG(""); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return pair(event, stream) ?: LOG(""); }
hipError_t hipEventSynchronize(hipEvent_t event) { return pair(event, NULL) ?: LOG(""); }
hipError_t hipEventDestroy(hipEvent_t event) { return pair(event, NULL) ?: LOG(""); }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  *event = (void *)(2 * ++handles + 1);
  return flags == hipEventDisableTiming ? LOG("") : hipErrorInvalidValue;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return flags ? hipErrorInvalidValue : pair(event, stream) ?: LOG("");
}
