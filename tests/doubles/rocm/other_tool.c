// A user's own tool.
#include <stdio.h>

void* rocprofiler_configure(void) {
  puts("the other tool was configured");
  return NULL;
}
