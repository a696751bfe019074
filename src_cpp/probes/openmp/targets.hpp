// Target regions, with their data operations and submits, as the host sees them.
#pragma once

#include "probes/openmp/api.hpp"

namespace hpcprof::openmp {

// False if the runtime does not report them.
bool trace_targets(SetCallback set);

}  // namespace hpcprof::openmp
