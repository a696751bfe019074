// Hooks on dlopen and dlsym, which keep the other hooks in place as the application loads more code.
#pragma once

namespace hpcprof {

void install_loader_hooks();

}  // namespace hpcprof
