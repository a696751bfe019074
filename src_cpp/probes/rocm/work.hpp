// Kernels and copies, which come in the SDK's buffer once they have run.
#pragma once

namespace hpcprof::rocm {

void trace_work();

// Stops the timer, and delivers what the buffer still holds. Work that has not ended counts as lost.
void finish_work();

}  // namespace hpcprof::rocm
