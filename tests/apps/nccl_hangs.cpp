// One of three ranks on the stand-ins for NCCL and CUDA. After ten healthy steps it hangs as the argument says.
#include <unistd.h>

#include <string>

#include "cuda_runtime.hpp"

extern "C" {
#include "nccl.h"
}

namespace {

bool kernels_end = true;
Comm comm;

void launch_collective() {
  const Call call(RUNTIME(cudaLaunchKernel_v7000));
  Kernel record = kernel("ncclDevKernel_Generic", call.correlation);
  if (!kernels_end) record.start = record.end = 0;
  emit(record, kernels_end);
}

void reduce() { ncclAllReduce(nullptr, nullptr, 256, kFloat, 0, comm, nullptr); }

void wait_for_device() {
  const Call call(RUNTIME(cudaStreamSynchronize_v3020));
  while (!kernels_end) pause();
}

}  // namespace

int main(int, char** argv) {
  const std::string name = argv[1];
  const int rank = std::atoi(std::getenv("OMPI_COMM_WORLD_RANK"));
  initialise();
  standin_on_launch(launch_collective);
  ncclCommInitRank(&comm, 3, UniqueId{"one"}, rank);
  for (int step = 0; step < 10; ++step) reduce(), wait_for_device();
  // The records of these steps share a buffer with the kernel that is stuck, and so are never delivered.
  if (name == "never_enqueued" && rank == 1) pause();
  if (name == "healthy") pause();
  kernels_end = false;
  if (name == "mismatched" && rank == 1) {
    ncclBroadcast(nullptr, nullptr, 256, kFloat, 0, comm, nullptr);
  } else {
    reduce();
  }
  if (rank == 0) reduce();  // a host runs ahead of its device
  wait_for_device();
}
