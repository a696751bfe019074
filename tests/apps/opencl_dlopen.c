// Finds OpenCL with dlopen and dlsym, writes to a buffer, and closes the library before it exits.
#include <dlfcn.h>

#include "opencl_common.h"

#define CALL(name) ((__typeof__(name)*)dlsym(library, #name))

int main(void) {
  void* library = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
  EXPECT(library);
  cl_platform_id platform;
  cl_device_id device;
  OK(CALL(clGetPlatformIDs)(1, &platform, NULL));
  OK(CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = CALL(clCreateCommandQueueWithProperties)(context, device, NULL, NULL);
  cl_mem memory = CALL(clCreateBuffer)(context, 0, 64, NULL, NULL);
  OK(CALL(clEnqueueWriteBuffer)(queue, memory, CL_TRUE, 0, 5, "text", NO_EVENTS));
  return dlclose(library);
}
