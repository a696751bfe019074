// The events that an OpenMP runtime gives the SDK through OMPT.
#pragma once

namespace hpcprof::rocm {

void trace_openmp();

}  // namespace hpcprof::rocm
