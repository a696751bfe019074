/* As much of NCCL as it takes to launch a kernel from inside a collective. */
void launch_for_library(const char* name);

int ncclAllReduce(void) {
  launch_for_library("ncclDevKernel_AllReduce");
  return 0;
}
