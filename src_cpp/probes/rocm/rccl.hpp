// RCCL's calls as the SDK reports them, which reaches a copy of RCCL that the hooks cannot.
#pragma once

namespace hpcprof::rocm {

void trace_rccl();

}  // namespace hpcprof::rocm
