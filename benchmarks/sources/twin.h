// One launch of a kernel's twin, as `Launch` in twins.py lays it out.
#include <stddef.h>

#define MOST_ARGUMENTS 8

struct Launch {
  const char *code, *name;
  size_t grid[2], block[2];
  size_t arrays, sizes;  // The arguments are so many arrays, then so many sizes.
  void *host[MOST_ARGUMENTS];
  size_t bytes[MOST_ARGUMENTS];
  int size[MOST_ARGUMENTS];
};
