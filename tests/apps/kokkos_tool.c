// A user's own Kokkos tool, which prints what it is told. With -DNO_FENCES it does without Kokkos's fences, and
// with -DNVTX it repeats regions there.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef NVTX
#include <nvtx3/nvToolsExt.h>
void kokkosp_push_profile_region(const char* name) { nvtxRangePushA(name); }
void kokkosp_pop_profile_region(void) { nvtxRangePop(); }
#endif

void kokkosp_begin_parallel_for(const char* name, uint32_t device, uint64_t* id) {
  static uint64_t last = 40;
  printf("begin %s %lu\n", name, *id = ++last);
}
void kokkosp_end_parallel_for(uint64_t id) { printf("end %lu\n", id); }
void kokkosp_create_profile_section(const char* name, uint32_t* id) { *id = 77; }
void kokkosp_start_profile_section(uint32_t id) { printf("section %u\n", id); }
void kokkosp_finalize_library(void) { puts("finalize"); }
#ifdef NO_FENCES
void kokkosp_request_tool_settings(uint32_t count, bool* fences) { *fences = false; }
#endif
