// Caliper's regions, taken at the few functions inside its library that all its interfaces lead to. Caliper gets no
// channel, service or attribute from us, so its configuration and output stay the user's.
#pragma once

namespace hpcprof::caliper {

void install();

}  // namespace hpcprof::caliper
