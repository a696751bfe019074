// Has rocprofiler-register load the SDK, but only once it is certain that it can: a failure there aborts the program.
//
// This is the one function that is interposed by name rather than hooked. Runtimes register from constructors too,
// before their import tables can be rewritten, and a runtime that registers without the SDK is never traced.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "probes/rocm/exit.hpp"
#include "probes/rocm/libraries.hpp"
#include "probes/rocm/probe.hpp"
#include "probes/rocm/sdk.hpp"
#include "runtime/hooks.hpp"

namespace hpcprof::rocm {
namespace {

using Register = int(const char* name, void* import, uint32_t version, void** tables, uint64_t count, void* id);

constexpr const char* kRegisterFunction = "rocprofiler_register_library_api_table";
constexpr const char* kSdkFunction = "rocprofiler_set_api_table";
constexpr const char* kSdkFiles[] = {"librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"};
constexpr int kNoTools = 1;

// Empty if no object contains the address.
std::string_view folder_of(const void* inside) {
  Dl_info info;
  if (!inside || !dladdr(inside, &info)) return {};
  return {info.dli_fname, static_cast<size_t>(file_name(info.dli_fname) - info.dli_fname)};
}

Register* symbol_in(const char* path) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = library ? dlsym(library, kRegisterFunction) : nullptr;
  if (library) dlclose(library);
  return reinterpret_cast<Register*>(symbol);
}

// What the caller would have been bound to. Under RTLD_LOCAL that is among its own dependencies.
Register* find_register(const void* caller) {
  if (void* next = dlsym(RTLD_NEXT, kRegisterFunction)) return reinterpret_cast<Register*>(next);
  Dl_info info;
  if (Register* own = dladdr(caller, &info) ? symbol_in(info.dli_fname) : nullptr) return own;
  Text path;
  return find_loaded("librocprofiler-register", path) ? symbol_in(path) : nullptr;
}

// Into the global scope, where rocprofiler-register looks first. `failure` keeps the loader's first complaint.
bool open_sdk(const char* path, Text& failure) {
  const bool opened = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
  const char* error = opened ? nullptr : dlerror();
  if (error && !*failure) std::snprintf(failure, sizeof failure, "%s", error);
  return opened && dlsym(RTLD_DEFAULT, kSdkFunction);
}

bool load_sdk(const void* register_library, const void* runtime, Text& failure) {
  if (dlsym(RTLD_DEFAULT, kSdkFunction)) return true;
  Text path;
  if (find_loaded(kSdkFiles[0], path)) return open_sdk(path, failure);  // a second copy would hang
  if (const char* named = std::getenv(kSdkVariable); named && *named) return open_sdk(named, failure);
  const std::string_view folder = folder_of(register_library);
  for (const char* file : kSdkFiles) {
    std::snprintf(path, sizeof path, "%.*s%s", static_cast<int>(folder.size()), folder.data(), file);
    if (open_sdk(path, failure)) return true;
  }
  // Where ROCm is in one folder, as in a wheel, an SDK from elsewhere is another release's and brings its own runtime.
  return folder_of(runtime) != folder && open_sdk(kSdkFiles[0], failure);
}

void report_missing_sdk(const char* failure) {
  static std::atomic<bool> reported;
  if (reported.exchange(true)) return;
  report(
      "AMD GPUs are not recorded: rocprofiler-sdk could not be loaded (%.600s). Install it with the ROCm that the "
      "program uses, or name its library in %s.",
      *failure ? failure : "that library is not the SDK", kSdkVariable);
}

// Only for one call, since a child may use another ROCm. Replacing a variable moves nothing under other threads.
class ForcedLoad {
 public:
  ForcedLoad() {
    const char* value = std::getenv(kForceLoadVariable);
    if (value && std::strcmp(value, "0") == 0) putenv(on_);
  }
  ~ForcedLoad() {
    if (std::getenv(kForceLoadVariable) == std::strchr(on_, '=') + 1) putenv(off_);
  }

 private:
  static inline char on_[] = "ROCPROFILER_REGISTER_FORCE_LOAD=1";
  static inline char off_[] = "ROCPROFILER_REGISTER_FORCE_LOAD=0";
};

// False where the SDK is not wanted or cannot be had.
bool prepare_sdk(const char* name, const void* register_library, const void* runtime) {
  // Every program with device code registers this table as it loads. Starting the SDK then would lock PyTorch's out.
  if (!name || std::strcmp(name, "hip_compiler") == 0) return false;
  configure_early(0, nullptr);
  if (!settings.recording || !any_category_wanted()) return false;
  const char* tools = std::getenv(kToolsVariable);
  if (!tools || !std::strstr(tools, kToolLibrary)) {
    static std::atomic<bool> reported;
    if (!sdk.create_context && !reported.exchange(true)) {
      report("AMD GPUs are not recorded: the program took hpcprof out of %s.", kToolsVariable);
    }
    return false;
  }
  Text failure = "";
  if (load_sdk(register_library, runtime, failure)) return true;
  report_missing_sdk(failure);
  return false;
}

bool only_we_are_listed() {
  const char* tools = std::getenv(kToolsVariable);
  const char* colon = tools ? std::strchr(tools, ':') : nullptr;
  return tools && std::strstr(tools, kToolLibrary) && (!colon || !colon[1]);
}

// Without the variable that holds it back, our entry in the list of tools would be enough to make it abort.
bool forced_only_by_us() {
  return only_we_are_listed() && !std::getenv(kForceLoadVariable) && !dlsym(RTLD_DEFAULT, kSdkFunction);
}

// Whether the SDK runs for hpcprof alone. That is settled just before it starts, and then its exit is ours too.
bool claim_sdk() {
  static std::atomic<bool> claimed;
  if (!claimed && !was_configured() && !has_other_tools()) {
    keep_sdk_alive(dlsym(RTLD_DEFAULT, kSdkFunction));
    claimed = true;
  }
  return claimed;
}

// HSA loads the tools of this variable only if its registration seems to have failed, as it would have without us.
bool keep_hsa_tools(const char* name) {
  const char* tools = std::getenv("HSA_TOOLS_LIB");
  if (std::strcmp(name, "hsa") != 0 || !tools || !*tools) return false;
  report("HSA_TOOLS_LIB loads %.600s beside rocprofiler-sdk. If it is a profiler, either may miss GPU work.", tools);
  return true;
}

// Inlined, so that the return address is the runtime's.
__attribute__((always_inline)) inline int register_table(const char* name, void* import, uint32_t version,
                                                         void** tables, uint64_t count, void* id) {
  const void* runtime = import ? import : __builtin_return_address(0);
  Register* next = find_register(runtime);
  const bool ready = next && prepare_sdk(name, reinterpret_cast<void*>(next), runtime);
  const bool refused = !next || (!ready && forced_only_by_us());
  const bool ours = ready && claim_sdk();
  dlerror();  // the application must not find our failures there
  if (refused) return kNoTools;
  if (!ready) return next(name, import, version, tables, count, id);
  const ForcedLoad forced;
  const int status = next(name, import, version, tables, count, id);
  return status == 0 && ours && keep_hsa_tools(name) ? kNoTools : status;
}

Hook registration[] HPCPROF_HOOK_TABLE = {{kRegisterFunction, reinterpret_cast<void*>(register_table)}};

}  // namespace

bool has_other_tools() { return !only_we_are_listed() || dlsym(RTLD_DEFAULT, "rocprofiler_configure"); }

void hook_registration() { add_hooks(registration, 1); }

extern "C" __attribute__((visibility("default"))) int rocprofiler_register_library_api_table(
    const char* name, void* import, uint32_t version, void** tables, uint64_t count, void* id) {
  return register_table(name, import, version, tables, count, id);
}

}  // namespace hpcprof::rocm
