// A thread's regions, and the kernels, copies and fences among them, on one stack.
#pragma once

#include "runtime/ranges.hpp"

namespace hpcprof::kokkos {

void push_region(const char* name);
void pop_region();

// Until it ends, device work goes by `label`, if there is one.
void begin_operation(const Marker& marker, Label* label);
void end_operation(MarkerKind kind);

}  // namespace hpcprof::kokkos
