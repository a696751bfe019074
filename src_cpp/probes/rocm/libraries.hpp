// Finds loaded libraries by the names of their files.
#pragma once

#include <climits>
#include <cstdio>
#include <cstring>

#include "runtime/loaded_objects.hpp"

namespace hpcprof::rocm {

using Text = char[PATH_MAX];

inline const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// The first loaded library whose file's name starts with `prefix`.
inline bool find_loaded(const char* prefix, Text& path) {
  *path = '\0';
  for_each_object([&](const dl_phdr_info& info) {
    if (std::strncmp(file_name(info.dlpi_name), prefix, std::strlen(prefix)) != 0) return true;
    std::snprintf(path, sizeof path, "%s", info.dlpi_name);
    return false;
  });
  return *path;
}

inline bool is_loaded(const char* prefix) {
  Text path;
  return find_loaded(prefix, path);
}

}  // namespace hpcprof::rocm
