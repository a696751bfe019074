// The state of a process, for one who is not its parent or must not wait for it.
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace hpcprof {

// Its letter as in `ps`, or 0 where that cannot be read.
inline char state_of(pid_t pid) {
  char path[32], text[128] = "";
  std::snprintf(path, sizeof path, "/proc/%d/stat", pid);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const char* name_end = read(file, text, sizeof text - 1) > 0 ? std::strrchr(text, ')') : nullptr;
  close(file);
  return name_end && name_end[1] ? name_end[2] : 0;
}

// The signals that stop a process unless it catches them.
inline bool is_stop(int number) { return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU; }

// By a signal, or by a debugger.
inline bool is_stopped(pid_t pid) {
  const char state = state_of(pid);
  return state == 'T' || state == 't';
}

}  // namespace hpcprof
