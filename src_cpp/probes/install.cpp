// The preloaded library's start: the list of probes that work through the hook layer.
#include "probes/install.hpp"

#include "probes/caliper/probe.hpp"
#include "probes/container/probe.hpp"
#include "probes/cuda/probe.hpp"
#include "probes/kokkos/probe.hpp"
#include "probes/mpi/probe.hpp"
#include "probes/nccl/probe.hpp"
#include "probes/nvtx/probe.hpp"
#include "probes/opencl/probe.hpp"
#include "probes/openmp/probe.hpp"
#include "probes/rocm/markers.hpp"
#include "runtime/hooks.hpp"
#include "runtime/loader_hooks.hpp"
#include "runtime/process.hpp"
#include "runtime/ranges.hpp"
#include "runtime/thread.hpp"

namespace hpcprof {
namespace {

constexpr void (*kProbes[])() = {
    caliper::install, cuda::install,   kokkos::install, mpi::install,       nccl::install,
    nvtx::install,    opencl::install, openmp::install, rocm::hook_markers,
};

// A process is known to the recorder from its first event. A worker of torchrun has no MPI_Init, and may fail or hang
// long before it makes one. The variable keeps the programs that it starts from doing the same.
void announce_worker() {
  char* announced = std::getenv(kWorkerVariable);
  if (!announced || *announced != '0' || !variable("TORCHELASTIC_RUN_ID")) return;
  *announced = '1';  // in place: bash has a setenv of its own, which must not be called before its main
  Thread::current();
}

__attribute__((constructor)) void install(int argc, char** argv) {
  KeepErrno keep;
  configure(argc, argv);
  if (!settings.recording) return;
  install_probes();
  announce_worker();
  container::keep_out(argv);
}

}  // namespace

void install_probes() {
  window::configure();
  ranges::configure();
  install_loader_hooks();
  for (auto install_probe : kProbes) install_probe();
  apply_hooks();
}

// AddressSanitizer ends a program in which any library is loaded before its own, for fear that it replaces malloc.
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

}  // namespace hpcprof
