#include "runtime/warnings.hpp"

#include <cstdarg>
#include <cstdio>

#include "runtime/thread.hpp"

namespace hpcprof {
namespace {

void deliver(bool aloud, const char* format, va_list values, const char* key = "warning") {
  char text[1000];
  std::vsnprintf(text, sizeof text, format, values);
  Thread* thread = Thread::current();
  if (thread) thread->note(key, text);
  if (!aloud) return;
  // The recorder says it once for the whole launch.
  if (thread && thread->ring().attached() && !settings.collection) return thread->note("aloud", text);
  warn("%s", text);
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

void report_late(const char* source, const char* format, ...) {
  char key[64];
  std::snprintf(key, sizeof key, "late.%s", source);
  va_list values;
  va_start(values, format);
  deliver(false, format, values, key);
  va_end(values);
}

}  // namespace hpcprof
