// For a container that a script or a launcher starts, where the supervisor cannot see it.
#pragma once

namespace hpcprof::container {

// If this process is a container's runtime, takes our variables out of what it will pass on, and says what to type.
void keep_out(char** argv);

}  // namespace hpcprof::container
