// Hooks on dlopen and dlsym, which keep the other hooks in place as the application loads more code.
#pragma once

namespace hpcprof {

void install_loader_hooks();

// `look_up` takes the place of dlsym for names with this prefix, on a library's handle. There is room for one.
void answer_lookups(const char* prefix, void* (*look_up)(void* library, const char* name));

}  // namespace hpcprof
