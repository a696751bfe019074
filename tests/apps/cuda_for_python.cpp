// A library that lets a Python program drive the CUDA stand-ins.
#include "cuda_runtime.hpp"

extern "C" {

void start() { initialise(); }
void run(const char* name) { launch(strdup(name)); }  // CUPTI keeps a name for good

void run_for_ever() {
  const Call call(RUNTIME(cudaLaunchKernel_v7000));
  Kernel record = kernel("endless", call.correlation);
  record.start = record.end = 0;
  emit(record, false);
}
}
