// A library with its own copy of NVTX, which starts using it before main.
#include <nvtx3/nvToolsExt.h>

__attribute__((constructor)) static void start(void) { nvtxInitialize(NULL); }

int library_push(void) { return nvtxRangePushA("from the library"); }
