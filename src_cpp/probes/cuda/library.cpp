#include "probes/cuda/library.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "probes/cuda/search.hpp"
#include "runtime/thread.hpp"

namespace hpcprof::cuda {

Library library;

namespace {

// In 1000 * major + 10 * minor; 0 if it is not known.
int load_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define X(name, ...) \
  library.name = reinterpret_cast<decltype(library.name)>(dlsym(driver ? driver : RTLD_DEFAULT, #name));
  HPCPROF_CUDA_DRIVER_FUNCTIONS(X)
#undef X
  int version = 0;  // this one call is allowed before cuInit has returned
  return library.cuDriverGetVersion && library.cuDriverGetVersion(&version) == kSuccess ? version : 0;
}

// The name of a function that it lacks, or null.
const char* load_functions(void* cupti) {
  const char* missing = nullptr;
#define X(name, ...) \
  if (!(library.name = reinterpret_cast<decltype(library.name)>(dlsym(cupti, #name)))) missing = #name;
  HPCPROF_CUPTI_FUNCTIONS(X)
#undef X
  return missing;
}

// Versions count up from 1 until CUDA 13, and are xxyyzz from there on. CUDA 11.8, 12.0 and 12.1 all say 18.
int major_of(void* cupti, uint32_t version) {
  if (version >= 10000) return static_cast<int>(version / 10000);
  return version > 18 || (version == 18 && dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD) == cupti) ? 12 : 11;
}

// The newest releases tell their version only where there is a driver.
void note_versions(int major, int driver) {
  Thread* thread = Thread::current();
  if (!thread) return;
  char version[48] = "", text[640];
  if (major) std::snprintf(version, sizeof version, " %u for CUDA %d", library.version, major);
  std::snprintf(text, sizeof text, "CUPTI%s, driver for CUDA %d.%d (%.500s)", version, driver / 1000,
                driver % 1000 / 10, library.path);
  thread->note("library.cuda", text);
}

bool load() {
  const int driver = load_driver();
  void* cupti = open_cupti(driver / 1000);
  if (!cupti) {
    if (const char* chosen = std::getenv(kCuptiVariable); chosen && *chosen) {
      tell("CUDA is not recorded: no libcupti could be loaded from %s=%s.", kCuptiVariable, chosen);
    } else {
      tell("CUDA is not recorded: no libcupti of CUDA 12 or 13 that suits the driver was found. Set %s to its path.",
           kCuptiVariable);
    }
    return false;
  }
  const char* missing = load_functions(cupti);
  Dl_info file;
  library.path = dladdr(reinterpret_cast<void*>(library.cuptiGetVersion), &file) ? file.dli_fname : kCuptiVariable;
  if (!library.cuptiGetVersion) return tell("CUDA is not recorded: %s is not a libcupti.", library.path), false;
  if (const Result result = library.cuptiGetVersion(&library.version)) {
    note_versions(0, driver);
    tell_of_failed_start(result);
    return false;
  }
  const int major = major_of(cupti, library.version);
  if (major != 12 && major != 13) {
    tell("CUDA is not recorded: %s is CUPTI version %u, and hpcprof knows only those of CUDA 12 and 13.", library.path,
         library.version);
    return false;
  }
  if (missing) return tell("CUDA is not recorded: %s has no %s.", library.path, missing), false;
  note_versions(major, driver);
  return true;
}

}  // namespace

bool load_library() {
  const bool loaded = load();
  dlerror();  // the application must not find our failures there
  return loaded;
}

const char* name_of(Result result) {
  const char* name = nullptr;
  const bool named = library.cuptiGetResultString && library.cuptiGetResultString(result, &name) == kSuccess;
  return named && name ? name : "an unknown error";
}

void tell_of_failed_start(Result result) {
  tell("CUDA is not recorded: %s did not start (%s). It may not suit the driver or the GPU.", library.path,
       name_of(result));
}

}  // namespace hpcprof::cuda
