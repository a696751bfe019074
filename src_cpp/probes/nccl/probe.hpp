// The NCCL and RCCL probe's hooks.
#pragma once

namespace hpcprof::nccl {

void install();

}  // namespace hpcprof::nccl
