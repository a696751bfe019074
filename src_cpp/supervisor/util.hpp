// Small things that the supervisor's parts share. Like the probes it needs no libstdc++, whose version the job's
// LD_LIBRARY_PATH would decide.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ring/variables.hpp"

namespace hpcprof {

constexpr int kUsageError = 2;
constexpr int kInternalError = 125;

// The result is never freed: the supervisor makes a few dozen strings, at its start.
__attribute__((format(printf, 1, 2))) inline char* format(const char* pattern, ...) {
  char* text = nullptr;
  va_list values;
  va_start(values, pattern);
  if (vasprintf(&text, pattern, values) < 0) std::abort();
  va_end(values);
  return text;
}

inline void say(const char* message) { std::fprintf(stderr, "hpcprof: %s\n", message); }

[[noreturn]] inline void fail(int status, const char* message) {
  say(message);
  std::exit(status);
}

inline bool equal(const char* a, const char* b) { return std::strcmp(a, b) == 0; }

}  // namespace hpcprof
