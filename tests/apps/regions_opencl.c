// Launches kernels from nested regions. A gate holds them all back until every region has closed.
#include <nvtx3/nvToolsExt.h>

#include "opencl_common.h"

static cl_program program;
static cl_command_queue queue;
static cl_mem buffer;
static cl_event gate;

static void launch(const char* name) {
  cl_kernel kernel = clCreateKernel(program, name, NULL);
  OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(1), NULL, 1, &gate, NULL));
}

int main(void) {
  const char* source =
      "#define K(name) kernel void name(global int* x) { ++*x; }\n"
      "K(in_step) K(in_solve) K(in_smooth) K(in_output) K(in_none)";
  cl_platform_id platform;
  cl_device_id device;
  int count = 0;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof count, &count, NULL);
  gate = clCreateUserEvent(context, NULL);

  for (int step = 0; step < 3; ++step) {
    nvtxRangePushA("step");
    nvtxRangePushA("solve");
    launch("in_solve");
    nvtxRangePushA("smooth");
    for (int sweep = 0; sweep < 4; ++sweep) launch("in_smooth");
    nvtxRangePop();
    launch("in_solve");
    nvtxRangePop();
    launch("in_step");
    nvtxRangePop();
  }
  launch("in_none");
  const nvtxRangeId_t output = nvtxRangeStartA("output");
  launch("in_output");
  OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof count, &count, NO_EVENTS));
  nvtxRangeEnd(output);

  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clFinish(queue));
  EXPECT(count == 23);
  return 0;
}
