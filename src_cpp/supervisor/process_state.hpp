// Whether a process is stopped, for one who is not its parent or must not wait for it.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace hpcprof {

// By a signal, or by a debugger.
inline bool is_stopped(pid_t pid) {
  char path[32], text[128] = "";
  std::snprintf(path, sizeof path, "/proc/%d/stat", pid);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const char* name_end = read(file, text, sizeof text - 1) > 0 ? std::strrchr(text, ')') : nullptr;
  close(file);
  return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}

}  // namespace hpcprof
