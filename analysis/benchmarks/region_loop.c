/* Prints, for each way to mark a region, the least CPU time that one took in any batch: region_loop REGIONS BATCHES */
#include <hpcprof.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define WORK() __asm__ volatile("" ::: "memory")

static void with_nvtx(long count) {
  while (count--) {
    nvtxRangePushA("region");
    WORK();
    nvtxRangePop();
  }
}

static void with_push(long count) {
  while (count--) {
    hpcprof_push("region");
    WORK();
    hpcprof_pop();
  }
}

static void with_channel(long count, const char* channel) {
  while (count--) {
    hpcprof_region region = hpcprof_begin("region", HPCPROF_THREAD, channel);
    WORK();
    hpcprof_end(region);
  }
}

static void with_channel_on(long count) { with_channel(count, "solver"); }
static void with_channel_off(long count) { with_channel(count, "debug"); }

static double cpu_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char** argv) {
  struct Way {
    const char* label;
    void (*loop)(long);
    double least_ns;
  } ways[] = {{"NVTX", with_nvtx, 1e18},
              {"push and pop", with_push, 1e18},
              {"in a channel", with_channel_on, 1e18},
              {"in a channel that is off", with_channel_off, 1e18}};
  struct Way* const end = ways + sizeof ways / sizeof *ways;
  if (argc != 3) return 2;
  const long count = atol(argv[1]);
  hpcprof_disable_channel("debug");
  for (long batches = atol(argv[2]); batches--;) {
    for (struct Way* way = ways; way != end; ++way) {
      const double start = cpu_ns();
      way->loop(count);
      const double each = (cpu_ns() - start) / count;
      if (each < way->least_ns) way->least_ns = each;
    }
  }
  for (struct Way* way = ways; way != end; ++way) printf("%s\t%f\n", way->label, way->least_ns);
  return 0;
}
