// The Kokkos probe is a tool of Kokkos's. docs/markers.md says how the two meet.
#pragma once

namespace hpcprof::kokkos {

void install();

}  // namespace hpcprof::kokkos
