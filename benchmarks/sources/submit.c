// The least that a wait costs on Vulkan. Needs the headers to build, and the loader only to run.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <vulkan/vulkan.h>

#define FIND(name) ((PFN_##name)dlsym(loader, #name))
#define CHECK(call)                                      \
  do {                                                   \
    VkResult status = (call);                            \
    if (status < 0) {                                    \
      fprintf(stderr, "%s gave %d\n", #call, status);    \
      exit(1);                                           \
    }                                                    \
  } while (0)

static void *loader;
static VkDevice device;
static VkQueue queue;
static VkCommandBuffer commands;
static VkFence fence;

// The first real GPU, or else the first device.
static VkPhysicalDevice choose(VkInstance instance) {
  VkPhysicalDevice found[16];
  uint32_t count = 16;
  CHECK(FIND(vkEnumeratePhysicalDevices)(instance, &count, found));
  for (uint32_t at = 0; at < count; at++) {
    VkPhysicalDeviceProperties properties;
    FIND(vkGetPhysicalDeviceProperties)(found[at], &properties);
    if (properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) return found[at];
  }
  return found[0];
}

static void start(void) {
  loader = dlopen("libvulkan.so.1", RTLD_NOW);
  VkInstance instance;
  VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  CHECK(FIND(vkCreateInstance)(&instance_info, NULL, &instance));
  VkPhysicalDevice physical = choose(instance);

  VkQueueFamilyProperties families[16];
  uint32_t count = 16, family = 0;
  FIND(vkGetPhysicalDeviceQueueFamilyProperties)(physical, &count, families);
  while (!(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
  float priority = 1;
  VkDeviceQueueCreateInfo queue_info = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueFamilyIndex = family, .queueCount = 1,
                                        .pQueuePriorities = &priority};
  VkDeviceCreateInfo device_info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                    .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue_info};
  CHECK(FIND(vkCreateDevice)(physical, &device_info, NULL, &device));
  FIND(vkGetDeviceQueue)(device, family, 0, &queue);

  VkCommandPool pool;
  VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .queueFamilyIndex = family};
  CHECK(FIND(vkCreateCommandPool)(device, &pool_info, NULL, &pool));
  VkCommandBufferAllocateInfo request = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool, .commandBufferCount = 1};
  CHECK(FIND(vkAllocateCommandBuffers)(device, &request, &commands));
  VkCommandBufferBeginInfo beginning = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  CHECK(FIND(vkBeginCommandBuffer)(commands, &beginning));
  CHECK(FIND(vkEndCommandBuffer)(commands));
  VkFenceCreateInfo fence_info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  CHECK(FIND(vkCreateFence)(device, &fence_info, NULL, &fence));
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

// The seconds to submit an empty command buffer, recorded beforehand, and wait for its fence.
double time_empty_submit(int repeats) {
  if (!loader) start();
  PFN_vkQueueSubmit submit = FIND(vkQueueSubmit);
  PFN_vkWaitForFences wait = FIND(vkWaitForFences);
  PFN_vkResetFences reset = FIND(vkResetFences);
  VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                             .pCommandBuffers = &commands};
  double before = now();
  for (int round = 0; round < repeats; round++) {
    CHECK(submit(queue, 1, &submission, fence));
    CHECK(wait(device, 1, &fence, VK_TRUE, UINT64_MAX));
    CHECK(reset(device, 1, &fence));
  }
  return (now() - before) / repeats;
}
