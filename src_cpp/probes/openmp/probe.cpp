// The tool's life, as the runtime drives it, and what the report must say about it.
#include "probes/openmp/probe.hpp"

#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#include <cstdio>

#include "probes/openmp/gomp.hpp"
#include "probes/openmp/other_tools.hpp"
#include "probes/openmp/targets.hpp"
#include "probes/openmp/teams.hpp"
#include "probes/rocm/libraries.hpp"
#include "probes/rocm/sdk.hpp"
#include "runtime/thread.hpp"
#include "runtime/warnings.hpp"

namespace hpcprof::openmp {
namespace {

std::atomic<bool> asked;
bool installed;

// The runtime may start in a library's constructor, before this process can describe itself to the recorder.
struct {
  char runtime[128];
  const char* owner;    // another tool that has OMPT
  const char* lacking;  // what the runtime does not report
  bool second_runtime, no_targets;
} news;

Tool* other;
Lookup runtime_lookup;
SetCallback runtime_set;
bool other_listens;

bool is_wanted() { return settings.recording && wanted<OpenmpRow>(kLaunchOrWait); }

void announce() {
  if (!installed) return;
  if (Thread* thread = *news.runtime ? Thread::current() : nullptr) thread->note("library.openmp", news.runtime);
  if (news.owner) report("OpenMP is not recorded: OMPT takes one tool, and hpcprof left it to %.600s.", news.owner);
  if (news.lacking)
    report("The OpenMP runtime does not report %s through OMPT, so the recording lacks them.", news.lacking);
  if (news.second_runtime) report("A process has two OpenMP runtimes. The second is not recorded.");
  if (news.no_targets && rocm::is_loaded("libomptarget")) {
    report("OpenMP target regions are not recorded: the runtime does not report them. LLVM's does from release 17.");
  }
  news = {};
}

Answer set_for_other(Callback which, Function callback) {
  other_listens = true;
  return runtime_set(which, callback);
}

Function lookup_for_other(const char* name) {
  const bool sets = std::strcmp(name, "ompt_set_callback") == 0;
  return sets ? reinterpret_cast<Function>(set_for_other) : runtime_lookup(name);
}

bool other_takes_over(int initial_device) {
  if (!other->initialize(lookup_for_other, initial_device, &other->data)) {
    for (int which = 1; other_listens && which <= kLastCallback; ++which) runtime_set(Callback(which), nullptr);
    other = nullptr;
    return false;
  }
  return other_listens || !is_rocm_sdk(*other);
}

int initialize(Lookup lookup, int initial_device, Data*) {
  KeepErrno keep;
  runtime_lookup = lookup;
  runtime_set = reinterpret_cast<SetCallback>(lookup("ompt_set_callback"));
  if (other && other_takes_over(initial_device)) {
    news.owner = file_of(reinterpret_cast<void*>(other->initialize));
  } else if (runtime_set) {
    news.lacking = trace_teams(runtime_set);
    news.no_targets = !trace_targets(runtime_set);
  } else {
    news.lacking = "any events";
  }
  announce();
  dlerror();  // the application must not find our failures there
  return 1;
}

void finalize(Data*) {
  if (other && other->finalize) other->finalize(&other->data);
}

Tool tool{initialize, finalize, {}};

Tool* choose_tool(const void* caller, unsigned version, const char* runtime) {
  static std::atomic<bool> taken;
  asked = true;
  rocm::configure_early(0, nullptr);
  Tool* linked = start_linked_tool(caller, version, runtime);
  if (!is_wanted()) return linked;
  // The runtime loads Archer last of all, by a search path of its own.
  const bool for_archer = !linked && dlsym(RTLD_DEFAULT, "__tsan_init");
  if (for_archer || taken.exchange(true)) {
    if (for_archer) news.owner = "Archer, since the program runs under ThreadSanitizer";
    news.second_runtime = !for_archer;
    announce();
    return linked;
  }
  other = linked ? linked : start_listed_tool(version, runtime);
  std::snprintf(news.runtime, sizeof news.runtime, "%s", runtime ? runtime : "unknown");
  return &tool;
}

// A tool in the program, or preloaded before us, is asked first. Only now is it certain that our turn never came.
void explain_silence(int, void*) {
  if (asked || !dlsym(RTLD_DEFAULT, kRuntimeFunction)) return;
  const char* setting = std::getenv("OMP_TOOL");
  const void* first = dlsym(RTLD_DEFAULT, kStartFunction);
  if (setting && strcasecmp(setting, "disabled") == 0) {
    report("OpenMP is not recorded: OMP_TOOL is set to disabled.");
  } else if (first && !in_same_object(first, &tool) && !in_same_object(first, dlsym(RTLD_DEFAULT, kRuntimeFunction))) {
    news.owner = file_of(first);
    announce();
  }
}

}  // namespace

void install() {
  if (!is_wanted()) return;
  installed = true;
  announce();
  watch_gomp();
  on_exit(explain_silence, nullptr);
}

extern "C" __attribute__((visibility("default"))) Tool* ompt_start_tool(unsigned version, const char* runtime) {
  static HPCPROF_THREAD_LOCAL bool choosing;  // another tool may pass the question on to us
  if (choosing) return nullptr;
  KeepErrno keep;
  choosing = true;
  Tool* chosen = choose_tool(__builtin_return_address(0), version, runtime);
  choosing = false;
  dlerror();
  return chosen;
}

}  // namespace hpcprof::openmp
