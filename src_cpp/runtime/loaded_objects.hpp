// Walks the loaded executable and libraries. Meanwhile no other thread does, and none is unloaded; the visitor must
// not call the loader.
#pragma once

#include <link.h>

namespace hpcprof {

// glibc does not free the list's lock in the child of a fork, so a fork waits for our walks and they wait for it.
void keep_walks_out_of_forks();

void walk_objects(int (*visit)(dl_phdr_info*, size_t, void*), void* argument);

// Until `visit(const dl_phdr_info&)` returns false. The executable comes first.
template <class Visit>
void for_each_object(Visit visit) {
  walk_objects(
      [](dl_phdr_info* info, size_t, void* argument) { return (*static_cast<Visit*>(argument))(*info) ? 0 : 1; },
      &visit);
}

bool in_same_object(const void* first, const void* second);

// Whether `path` leads to the preloaded library.
bool is_this_library(const char* path);

}  // namespace hpcprof
