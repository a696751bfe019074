// Recognises a command that starts a container. The supervisor and the probes share this.
//
// Our variables must not follow a program in there. The image may lack our files, and the loader then complains and
// rocprofiler-sdk aborts; or it may have an older glibc than the probes were built for, and then nothing starts.
#pragma once

namespace hpcprof::container {

struct Entry {
  bool out_of_reach = false;  // what this command starts must run without the probes
  char* advice = nullptr;     // what to type instead; null where the command runs no program, or has hpcprof inside
};

// `arguments` ends with a null, and `library` is the path of the probes. The advice is allocated, and never freed.
Entry examine(const char* program, char* const* arguments, const char* library);

}  // namespace hpcprof::container
