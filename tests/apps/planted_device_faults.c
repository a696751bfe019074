// Feeds a device badly, in the way that its argument names, and prints the nanoseconds that this lost by its own
// clocks.
#include <mpi.h>
#include <time.h>

#include "opencl_common.h"

enum { REPEATS = 10000, STEPS = 20, LARGE = 48 << 20, LONG_KERNEL = 15000000 };

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;
static cl_event events[REPEATS];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void launch(int rounds, cl_event* event) {
  OK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(1), SIZES(1), 0, NULL, event));
}

static void compute(int rounds, cl_event* event) {
  launch(rounds, event);
  OK(clFinish(queue));
}

static long stamp(int event, cl_profiling_info which) {
  cl_ulong time;
  OK(clGetEventProfilingInfo(events[event], which, sizeof time, &time, NULL));
  return (long)time;
}

// A gap of over a millisecond is the doing of a busy machine.
static long short_gaps(void) {
  long lost = 0;
  for (int at = 1; at < REPEATS; ++at) {
    const long gap = stamp(at, CL_PROFILING_COMMAND_START) - stamp(at - 1, CL_PROFILING_COMMAND_END);
    if (gap <= 1000000) lost += gap;
  }
  return lost;
}

static long launches(void) {
  for (int at = 0; at < REPEATS; ++at) compute(1, &events[at]);
  return short_gaps();
}

static long copies(void) {
  const float values[64] = {0};
  long lost = 0;
  for (int at = 0; at < REPEATS; ++at) {
    OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, &events[at]));
  }
  compute(1, NULL);
  for (int at = 0; at < REPEATS; ++at) {
    lost += stamp(at, CL_PROFILING_COMMAND_END) - stamp(at, CL_PROFILING_COMMAND_START);
  }
  return lost + short_gaps();
}

static long allocations(void) {
  void* data = calloc(LARGE, 1);
  long lost = 0;
  for (int step = 0; step < STEPS; ++step) {
    lost -= now();
    cl_mem scratch = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, LARGE, data, NULL);
    OK(clReleaseMemObject(scratch));
    lost += now();
    compute(LONG_KERNEL / 10, NULL);
  }
  free(data);
  return lost;
}

static long slow_rank(void) {
  int rank;
  long lost = 0, arrivals[2];
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < STEPS; ++step) {
    compute(rank == 1 ? 2 * LONG_KERNEL : LONG_KERNEL / 20, NULL);
    const long arrival = now();
    MPI_Allgather(&arrival, 1, MPI_LONG, arrivals, 1, MPI_LONG, MPI_COMM_WORLD);
    if (arrivals[1] > arrivals[0]) lost += arrivals[1] - arrivals[0];
  }
  MPI_Finalize();
  return lost;
}

static long healthy(void) {
  for (int step = 0; step < STEPS; ++step) launch(LONG_KERNEL / 2, NULL);
  OK(clFinish(queue));
  return 0;
}

int main(int count, char** words) {
  const char* source =
      "kernel void relax(global float* x, int rounds) { float y = *x; while (rounds--) y = y * 0.5f + 1; *x = y; }";
  const struct {
    const char* name;
    long (*run)(void);
  } cases[] = {{"launches", launches},
               {"copies", copies},
               {"allocations", allocations},
               {"slow_rank", slow_rank},
               {"healthy", healthy}};
  float zeros[64] = {0};
  cl_platform_id platform;
  cl_device_id device;
  EXPECT(count == 2);
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  kernel = clCreateKernel(program, "relax", NULL);
  buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
  OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  compute(1, NULL);
  for (size_t at = 0; at < sizeof cases / sizeof *cases; ++at) {
    if (!strcmp(words[1], cases[at].name)) printf("%ld\n", cases[at].run());
  }
  return 0;
}
