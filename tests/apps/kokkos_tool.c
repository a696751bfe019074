// A user's own Kokkos tool, which prints what it is told. With -DNO_FENCES it does without Kokkos's fences.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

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
