// ROCTx, by two routes: the hook layer, which needs no SDK, and the SDK, for calls that go round the hooks.
#pragma once

namespace hpcprof::rocm {

void hook_markers();
void trace_markers();

}  // namespace hpcprof::rocm
