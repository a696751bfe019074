// Finds the rest of hpcprof from where this executable is, without starting Python.
#pragma once

namespace hpcprof {

// A file that the build put in the package's `native` folder. Null, after a message, if it is not there.
const char* native_file(const char* name);

// The library to preload. Null, after a message, if it is not there or the loader could not load it.
const char* probe_library();

// Becomes Python, isolated from the job's PYTHON* variables, and calls `main(arguments)` in `module`.
// Returns, after a message, only if that fails.
void exec_python(const char* module, char** arguments);

}  // namespace hpcprof
