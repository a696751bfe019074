// Turns the changes of Caliper's attributes into ranges and marks.
#pragma once

#include <string_view>

#include "probes/caliper/api.hpp"

namespace hpcprof::caliper {

// The attribute that changes.
struct Subject {
  const void* identity;
  std::string_view name;
  int properties;
};

struct Value {
  Type type;
  int64_t bits;
  std::string_view text;  // of a string
};

void begin(const Subject& subject, const Value& value);
void set(const Subject& subject, const Value& value);

// Ends the attribute's innermost range, or with `value` the innermost of that name. False, and counted, without one.
bool end(const Subject& subject, const Value* value);

void keep_regions_across_fork();

}  // namespace hpcprof::caliper
