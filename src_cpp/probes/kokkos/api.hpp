// The little of Kokkos's tools interface that the probe uses. tests/apps/kokkos_declarations.cpp compares it with
// Kokkos's headers.
#pragma once

#include <cstdint>

namespace hpcprof::kokkos {

constexpr uint64_t kFirstWithSettings = 20210225;  // the interface of Kokkos 3.4

struct Space {
  char name[64];
};

struct Settings {
  bool global_fences;
};

// Each is kokkosp_<name>, returns nothing, and has the type of that member of Kokkos's EventSet.
// clang-format off
#define HPCPROF_KOKKOS_CALLBACKS(X) \
  X(init_library, init, int, uint64_t, uint32_t, void*) \
  X(request_tool_settings, request_tool_settings, uint32_t, Settings*) \
  X(declare_metadata, declare_metadata, const char*, const char*) \
  X(begin_parallel_for, begin_parallel_for, const char*, uint32_t, uint64_t*) \
  X(begin_parallel_reduce, begin_parallel_reduce, const char*, uint32_t, uint64_t*) \
  X(begin_parallel_scan, begin_parallel_scan, const char*, uint32_t, uint64_t*) \
  X(begin_fence, begin_fence, const char*, uint32_t, uint64_t*) \
  X(end_parallel_for, end_parallel_for, uint64_t) \
  X(end_parallel_reduce, end_parallel_reduce, uint64_t) \
  X(end_parallel_scan, end_parallel_scan, uint64_t) \
  X(end_fence, end_fence, uint64_t) \
  X(begin_deep_copy, begin_deep_copy, Space, const char*, const void*, Space, const char*, const void*, uint64_t) \
  X(end_deep_copy, end_deep_copy, void) \
  X(push_profile_region, push_region, const char*) \
  X(pop_profile_region, pop_region, void) \
  X(create_profile_section, create_profile_section, const char*, uint32_t*) \
  X(start_profile_section, start_profile_section, uint32_t) \
  X(stop_profile_section, stop_profile_section, uint32_t) \
  X(destroy_profile_section, destroy_profile_section, uint32_t) \
  X(profile_event, profile_event, const char*) \
  X(allocate_data, allocate_data, Space, const char*, const void*, uint64_t) \
  X(deallocate_data, deallocate_data, Space, const char*, const void*, uint64_t)
// clang-format on

}  // namespace hpcprof::kokkos
