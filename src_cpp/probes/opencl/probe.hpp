// The OpenCL probe.
#pragma once

namespace hpcprof::opencl {

void install();

}  // namespace hpcprof::opencl
