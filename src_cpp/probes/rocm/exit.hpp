// Keeps an SDK that runs only for hpcprof alive until the process is gone.
#pragma once

namespace hpcprof::rocm {

// Discards the exit handlers that the library containing `inside` registers from now on. No tool is then finalised.
void keep_sdk_alive(const void* inside);

}  // namespace hpcprof::rocm
