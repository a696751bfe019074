#include "runtime/warnings.hpp"

#include <cstdarg>
#include <cstdio>

#include "runtime/thread.hpp"

namespace hpcprof {
namespace {

void deliver(bool aloud, const char* format, va_list values) {
  char text[1000];
  std::vsnprintf(text, sizeof text, format, values);
  if (aloud) warn("%s", text);
  if (Thread* thread = Thread::current()) thread->note("warning", text);
}

}  // namespace

void report(const char* format, ...) {
  va_list values;
  va_start(values, format);
  deliver(false, format, values);
  va_end(values);
}

void tell(const char* format, ...) {
  va_list values;
  va_start(values, format);
  deliver(true, format, values);
  va_end(values);
}

}  // namespace hpcprof
