// Uses Kokkos in the way that its first argument names.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>

using Kokkos::Profiling::popRegion;
using Kokkos::Profiling::pushRegion;

namespace physics {
struct Half {};
struct Push {
  void operator()(int) const {}
  void operator()(Half, int) const {}
};
}  // namespace physics

static void everything() {
  Kokkos::View<double*> x(Kokkos::ViewAllocateWithoutInitializing("x"), 1000);
  Kokkos::Profiling::ProfilingSection section("solve");
  section.start();
  pushRegion("step");
  Kokkos::parallel_for("fill", 1000, [=](int at) { x(at) = 1; });
  section.stop();
  pushRegion("sums");
  double sum;
  Kokkos::parallel_reduce("sum", 1000, [=](int at, double& part) { part += x(at); }, sum);
  Kokkos::parallel_scan("3DFT", 1000, [=](int at, double& part, bool) { part += x(at); });
  popRegion();
  for (int round = 0; round < 2; ++round) {
    Kokkos::View<double*> y(Kokkos::ViewAllocateWithoutInitializing("y"), 1000);
    if (round) Kokkos::deep_copy(y, x);
  }
  Kokkos::Profiling::markEvent("converged");
  uint64_t fence;
  Kokkos::Tools::beginFence("halo", 0, &fence);  // Kokkos itself reports fences from 3.5 on
  Kokkos::Tools::endFence(fence);
  popRegion();
  Kokkos::parallel_for(1, physics::Push());
  Kokkos::parallel_for(Kokkos::RangePolicy<physics::Half>(0, 1), physics::Push());
}

static void throws() {
  pushRegion("outer");
  try {
    Kokkos::parallel_for("fails", 1, [](int) { throw 1; });
  } catch (int) {
  }
  popRegion();
  pushRegion("next");
  popRegion();
  popRegion();
}

// Debian's Kokkos has no device, so its functors launch the work that a back end would.
static void device() {
  cl_platform_id platform;
  cl_device_id id;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, id, 0, nullptr);
  const char* source = "kernel void functor() {}";
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "functor", nullptr);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, nullptr, nullptr);
  static char host[4096];
  const auto space = Kokkos::Tools::make_space_handle("Device");
  Kokkos::Tools::allocateData(space, "field", buffer, sizeof host);

  const size_t one = 1;
  const auto launch = [&](int) {
    clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, nullptr, 0, nullptr, nullptr);
  };
  Kokkos::parallel_for("advect", 1, launch);
  Kokkos::Tools::beginDeepCopy(space, "field", buffer, Kokkos::Tools::make_space_handle("Host"), "mirror", host, 4096);
  Kokkos::parallel_for("pack", 1, launch);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof host, host, 0, nullptr, nullptr);
  Kokkos::Tools::endDeepCopy();
  launch(0);
  clFinish(queue);
}

// Takes the place of the library's, which calls it around kernels and regions for a tool that wants fences.
static int fences;
void Kokkos::fence() { ++fences; }

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const std::string name = argv[1];
  if (name == "everything") everything();
  if (name == "throws") throws();
  if (name == "device") device();
  if (name == "fences") {
    fences = 0;
    Kokkos::parallel_for("one", 1, physics::Push());
    std::printf("%d fences\n", fences);
  }
}
