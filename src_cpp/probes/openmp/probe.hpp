// The OpenMP probe is the runtime's OMPT tool, unless the user has one. docs/openmp.md says how that is settled.
#pragma once

namespace hpcprof::openmp {

constexpr const char* kToolsVariable = "OMP_TOOL_LIBRARIES";

void install();

}  // namespace hpcprof::openmp
