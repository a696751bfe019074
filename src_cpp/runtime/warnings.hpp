// Sentences for the user.
#pragma once

namespace hpcprof {

// For the report.
void report(const char* format, ...) __attribute__((format(printf, 1, 2)));

// For standard error too, where the user may want to stop the job rather than wait for a run that shows little.
void tell(const char* format, ...) __attribute__((format(printf, 1, 2)));

// An hpcprof.Collector started too late for `source`, a word such as "nvtx".
void report_late(const char* source, const char* format, ...) __attribute__((format(printf, 2, 3)));

}  // namespace hpcprof
