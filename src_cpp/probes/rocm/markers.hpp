// ROCTx marks and ranges.
#pragma once

namespace hpcprof::rocm {

void trace_markers();

}  // namespace hpcprof::rocm
