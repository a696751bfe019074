#pragma once

namespace hpcprof {

// Once, after configure().
void install_probes();

}  // namespace hpcprof
