// Uses OpenCL, through the linked loader, in the way that its argument names.
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opencl_common.h"

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static char host[1 << 16];

static cl_mem buffer(size_t bytes) { return clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL); }

static cl_kernel spin(int rounds) {
  const char* source =
      "kernel void spin(global float* out, int rounds) {"
      "  float x = 0; for (int i = 0; i < rounds; ++i) x = x * 0.5f + i; out[0] = x; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "spin", NULL);
  cl_mem out = buffer(4);
  OK(clSetKernelArg(kernel, 0, sizeof out, &out));
  OK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
  return kernel;
}

static void fill(cl_command_queue on, cl_mem memory, cl_event after, cl_event* event) {
  OK(clEnqueueFillBuffer(on, memory, "x", 1, 0, 64, after != NULL, after ? &after : NULL, event));
}

static void nothing(void* argument) { (void)argument; }

static void kernels(void) {
  cl_kernel kernel = spin(10);
  OK(clEnqueueNDRangeKernel(queue, kernel, 3, NULL, SIZES(8, 6, 4), SIZES(4, 3, 2), NO_EVENTS));
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(5), NULL, NO_EVENTS));
  OK(clEnqueueTask(queue, kernel, NO_EVENTS));
  EXPECT(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, NULL, NULL, NO_EVENTS) == CL_INVALID_WORK_DIMENSION);
  OK(clEnqueueNativeKernel(queue, nothing, host, 8, 0, NULL, NULL, NO_EVENTS));
  OK(clReleaseKernel(kernel));
  OK(clFinish(queue));
  OK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof host, host, NULL));
  puts(host);
}

static void copies(void) {
  const size_t* zero = SIZES(0, 0, 0);
  cl_mem a = buffer(4096), b = buffer(4096);
  const cl_image_format format = {CL_RGBA, CL_FLOAT};
  cl_mem image = clCreateImage2D(context, 0, &format, 16, 16, 0, NULL, NULL);
  cl_mem other = clCreateImage2D(context, 0, &format, 16, 16, 0, NULL, NULL);
  char *svm = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0), *svm2 = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0);
  OK(clEnqueueWriteBuffer(queue, a, CL_FALSE, 8, 100, host, NO_EVENTS));
  OK(clEnqueueReadBuffer(queue, a, CL_TRUE, 8, 101, host, NO_EVENTS));
  OK(clEnqueueCopyBuffer(queue, a, b, 8, 16, 102, NO_EVENTS));
  OK(clEnqueueFillBuffer(queue, a, host, 4, 8, 104, NO_EVENTS));
  OK(clEnqueueWriteBufferRect(queue, a, CL_TRUE, zero, zero, SIZES(5, 3, 2), 0, 0, 0, 0, host, NO_EVENTS));
  OK(clEnqueueReadBufferRect(queue, a, CL_FALSE, zero, zero, SIZES(7, 3, 2), 0, 0, 0, 0, host, NO_EVENTS));
  OK(clEnqueueCopyBufferRect(queue, a, b, zero, zero, SIZES(9, 3, 2), 0, 0, 0, 0, NO_EVENTS));
  OK(clEnqueueWriteImage(queue, image, CL_TRUE, zero, SIZES(2, 3, 1), 0, 0, host, NO_EVENTS));
  OK(clEnqueueReadImage(queue, image, CL_TRUE, zero, SIZES(3, 3, 1), 0, 0, host, NO_EVENTS));
  OK(clEnqueueFillImage(queue, image, host, zero, SIZES(4, 3, 1), NO_EVENTS));
  OK(clEnqueueCopyImage(queue, image, other, zero, zero, SIZES(5, 3, 1), NO_EVENTS));
  OK(clEnqueueCopyImageToBuffer(queue, image, a, zero, SIZES(6, 3, 1), 0, NO_EVENTS));
  OK(clEnqueueCopyBufferToImage(queue, a, image, 0, zero, SIZES(7, 3, 1), NO_EVENTS));
  OK(clEnqueueSVMMemcpy(queue, CL_TRUE, svm + 8, host, 200, NO_EVENTS));
  OK(clEnqueueSVMMemcpy(queue, CL_FALSE, host, svm + 8, 201, NO_EVENTS));
  OK(clEnqueueSVMMemcpy(queue, CL_FALSE, svm2, svm, 202, NO_EVENTS));
  OK(clEnqueueSVMMemcpy(queue, CL_FALSE, host, host + 1024, 203, NO_EVENTS));
  OK(clEnqueueSVMMemFill(queue, svm, host, 4, 204, NO_EVENTS));
  EXPECT(clEnqueueReadBufferRect(queue, a, CL_FALSE, zero, zero, NULL, 0, 0, 0, 0, host, NO_EVENTS) ==
         CL_INVALID_VALUE);
  OK(clFinish(queue));
}

static void maps(void) {
  cl_mem memory = buffer(4096),
         image = clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, 8, 8, 0, NULL, NULL);
  const cl_map_flags flags[] = {CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION};
  for (size_t index = 0; index < 3; ++index) {
    void* mapped = clEnqueueMapBuffer(queue, memory, CL_TRUE, flags[index], 0, 100 + index, NO_EVENTS, NULL);
    OK(clEnqueueUnmapMemObject(queue, memory, mapped, NO_EVENTS));
  }
  size_t pitch;
  void* mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, SIZES(0, 0, 0), SIZES(2, 3, 1), &pitch, NULL,
                                   NO_EVENTS, NULL);
  OK(clEnqueueUnmapMemObject(queue, image, mapped, NO_EVENTS));
  void* svm = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0);
  OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, svm, 300, NO_EVENTS));
  OK(clEnqueueSVMUnmap(queue, svm, NO_EVENTS));
  OK(clFinish(queue));
}

// The flush marks a moment in the recording.
static void allocations(void) {
  cl_mem parent = buffer(1000);
  cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 128}, NULL);
  EXPECT(part);
  OK(clRetainMemObject(parent));
  OK(clReleaseMemObject(parent));
  OK(clReleaseMemObject(parent));
  OK(clFlush(queue));
  OK(clReleaseMemObject(part));
  EXPECT(!buffer(0));

  const cl_image_format format = {CL_RGBA, CL_FLOAT};
  const cl_image_desc plain = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 4};
  OK(clReleaseMemObject(clCreateImage(context, 0, &format, &plain, NULL, NULL)));
  const cl_image_desc view = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 8, .buffer = buffer(2000)};
  EXPECT(clCreateImage(context, 0, &format, &view, NULL, NULL));

  clSVMFree(context, clSVMAlloc(context, CL_MEM_READ_WRITE, 3000, 0));
  void* svm = clSVMAlloc(context, CL_MEM_READ_WRITE, 4000, 0);
  OK(clEnqueueSVMFree(queue, 1, &svm, NULL, NULL, NO_EVENTS));
  OK(clFinish(queue));
}

static void print_queue(cl_command_queue made, cl_mem memory) {
  cl_ulong flags = 99, list[8] = {0}, time = 0;
  size_t size = 99;
  cl_int status = clGetCommandQueueInfo(made, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
  printf("flags %d %lu;", status, flags);
  status = clGetCommandQueueInfo(made, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
  printf(" list %d %zu %lu %lu;", status, size, list[0], list[1]);
  printf(" short %d;", clGetCommandQueueInfo(made, CL_QUEUE_PROPERTIES_ARRAY, 1, list, NULL));
  cl_event event;
  fill(made, memory, NULL, &event);
  OK(clWaitForEvents(1, &event));
  OK(clReleaseCommandQueue(made));
  status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
  printf(" time %d %d\n", status, time != 0);
  OK(clReleaseEvent(event));
}

static void observations(void) {
  cl_mem memory = buffer(64);
  print_queue(clCreateCommandQueueWithProperties(context, device, NULL, NULL), memory);
  print_queue(clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){0}, NULL), memory);
  for (cl_ulong flags = 0; flags < 4; ++flags) {
    print_queue(clCreateCommandQueue(context, device, flags, NULL), memory);
    const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, flags, 0};
    print_queue(clCreateCommandQueueWithProperties(context, device, list, NULL), memory);
  }
  cl_int error = 0;
  EXPECT(!clCreateCommandQueue(NULL, device, 0, &error));
  printf("errors %d", error);
  EXPECT(!clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){12345, 1, 0}, &error));
  printf(" %d %d %d\n", error, clFinish(NULL), clGetEventProfilingInfo(NULL, CL_PROFILING_COMMAND_END, 0, NULL, NULL));
}

// Every event holds a reference to its queue. PoCL keeps the latest, and lets go of the rest on a thread of its own.
static void references(void) {
  cl_mem memory = buffer(64);
  cl_event event;
  for (int index = 0; index < 100; ++index) {
    fill(queue, memory, NULL, index % 2 ? &event : NULL);
    if (index % 2) OK(clReleaseEvent(event));
  }
  OK(clFinish(queue));
  cl_uint count = 100;
  for (int attempt = 0; attempt < 2000 && count > 2; ++attempt, usleep(10000)) {
    OK(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof count, &count, NULL));
  }
  printf("%u\n", count);
}

// Prints the device's own time for each kernel, after short waits and then after one for a backlog.
static void timed(void) {
  cl_command_queue profiled = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
  cl_kernel kernel = spin(1000000);
  cl_event events[60];
  for (int index = 0; index < 60; ++index) {
    OK(clEnqueueTask(profiled, kernel, 0, NULL, &events[index]));
    if (index < 20 || index == 59) OK(clFinish(profiled));
  }
  for (int index = 0; index < 60; ++index) {
    cl_ulong start, end;
    OK(clGetEventProfilingInfo(events[index], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    OK(clGetEventProfilingInfo(events[index], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    printf("%lu %lu\n", start, end);
  }
}

// Fifty fills, of which none can run before all are enqueued.
static cl_event backlog(cl_mem memory) {
  cl_event gate = clCreateUserEvent(context, NULL), last;
  for (int index = 0; index < 50; ++index) fill(queue, memory, gate, index == 49 ? &last : NULL);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  return last;
}

static void killed_after_finish(void) {
  backlog(buffer(64));
  OK(clFinish(queue));
  raise(SIGKILL);
}

static void killed_after_waiting_on_another_queue(void) {
  cl_event last = backlog(buffer(64)), marker;
  OK(clEnqueueMarkerWithWaitList(clCreateCommandQueue(context, device, 0, NULL), 1, &last, &marker));
  OK(clWaitForEvents(1, &marker));
  raise(SIGKILL);
}

static void killed_after_blocking_read(void) {
  cl_mem memory = buffer(64);
  backlog(memory);
  OK(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, 64, host, NO_EVENTS));
  raise(SIGKILL);
}

static void killed_after_polling(void) {
  cl_event last = backlog(buffer(64));
  for (cl_int status = CL_QUEUED; status != CL_COMPLETE; usleep(100)) {
    OK(clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  }
  raise(SIGKILL);
}

static void set_flag(cl_event event, cl_int status, void* flag) { (void)event, (void)status, *(_Atomic int*)flag = 1; }

static void exit_after_callback(void) {
  static _Atomic int done;
  OK(clSetEventCallback(backlog(buffer(64)), CL_COMPLETE, set_flag, (void*)&done));
  while (!done) usleep(100);
}

static void never_run(void) {
  cl_mem memory = buffer(64);
  cl_command_queue unordered = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  cl_event gate = clCreateUserEvent(context, NULL), overtaker;
  for (int index = 0; index < 3; ++index) fill(unordered, memory, gate, NULL);
  fill(unordered, buffer(64), NULL, &overtaker);
  OK(clWaitForEvents(1, &overtaker));
}

static void* work(void* on) {
  cl_mem memory = buffer(64);
  for (int index = 0; index < 500; ++index) {
    fill(on, memory, NULL, NULL);
    if (index % 10 == 9) OK(clEnqueueReadBuffer(on, memory, CL_TRUE, 0, 64, (char[64]){0}, NO_EVENTS));
  }
  return NULL;
}

static void threads(void) {
  pthread_t workers[4];
  for (int index = 0; index < 4; ++index) {
    pthread_create(&workers[index], NULL, work, index < 3 ? queue : clCreateCommandQueue(context, device, 0, NULL));
  }
  for (int index = 0; index < 4; ++index) pthread_join(workers[index], NULL);
  raise(SIGKILL);
}

static void forked(void) {
  cl_event gate = clCreateUserEvent(context, NULL);
  fill(queue, buffer(64), gate, NULL);
  if (fork() == 0) exit(0);
  int status;
  EXPECT(wait(&status) > 0 && status == 0);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clFinish(queue));
}

int main(int argc, char** argv) {
  cl_platform_id platform;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  EXPECT(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
  EXPECT(queue = clCreateCommandQueue(context, device, 0, NULL));
#define CASE(name) \
  if (argc == 2 && strcmp(argv[1], #name) == 0) return name(), 0
  CASE(kernels);
  CASE(copies);
  CASE(maps);
  CASE(allocations);
  CASE(observations);
  CASE(references);
  CASE(timed);
  CASE(killed_after_finish);
  CASE(killed_after_waiting_on_another_queue);
  CASE(killed_after_blocking_read);
  CASE(killed_after_polling);
  CASE(exit_after_callback);
  CASE(never_run);
  CASE(threads);
  CASE(forked);
  return 2;
}
