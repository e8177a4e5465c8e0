#include <chrono>
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                              \
  if (int status = (call)) {                                     \
    std::fprintf(stderr, "%s failed with %d\n", #call, status); \
    std::exit(1);                                                \
  }

// The seconds of one call in a loop, after one that is not counted.
template <class Call> double seconds_each(int repeats, Call call) {
  call();
  CHECK(cudaDeviceSynchronize());
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; i++) call();
  CHECK(cudaDeviceSynchronize());
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  CHECK(cudaGetLastError());
  return elapsed.count() / (repeats ? repeats : 1);
}
