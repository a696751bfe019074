// What happens on the host: parallel regions, work sharing and waits.
#pragma once

#include "probes/openmp/api.hpp"

namespace hpcprof::openmp {

// What the runtime leaves out of it, as the object of a sentence; or null.
const char* trace_teams(SetCallback set);

}  // namespace hpcprof::openmp
