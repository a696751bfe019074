#include "probes/kokkos/nesting.hpp"

#include "runtime/launch.hpp"

// Kokkos does not report the end of an operation that throws. It ends here with whatever encloses it.

namespace hpcprof::kokkos {
namespace {

constexpr uint32_t kMaxOperations = 8;  // a copy may run a kernel, which may fence

struct Operation {
  Label* outer_label;
  int32_t depth;
  MarkerKind kind;
};

HPCPROF_THREAD_LOCAL Operation operations[kMaxOperations];
HPCPROF_THREAD_LOCAL uint32_t operation_count;
HPCPROF_THREAD_LOCAL int32_t depth;

void pop() { depth = std::max(0, ranges::pop(MarkerSource::kKokkos, nullptr)); }

void end_innermost() {
  const Operation& operation = operations[--operation_count];
  while (depth > operation.depth) pop();
  current_label = operation.outer_label;
}

}  // namespace

void push_region(const char* name) { depth = ranges::push({MarkerSource::kKokkos, nullptr, name}) + 1; }

void pop_region() {
  while (operation_count && operations[operation_count - 1].depth + 1 == depth) end_innermost();
  pop();
}

void begin_operation(const Marker& marker, Label* label) {
  if (operation_count == kMaxOperations) end_innermost();  // so many can only be left over from exceptions
  operations[operation_count++] = {current_label, depth, marker.kind};
  if (label) current_label = label;
  depth = ranges::push(marker) + 1;
}

void end_operation(MarkerKind kind) {
  uint32_t count = operation_count;
  while (count && operations[count - 1].kind != kind) --count;
  while (count && operation_count >= count) end_innermost();
}

}  // namespace hpcprof::kokkos
