// A user's own OMPT tool, which counts parallel regions. DECLINE names the step at which it turns the runtime down.
#include <omp-tools.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int regions;

static int declines(const char* step) { return getenv("DECLINE") && !strcmp(getenv("DECLINE"), step); }

static void count(void) { ++regions; }

static int initialize(ompt_function_lookup_t lookup, int device, ompt_data_t* data) {
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_parallel_begin, count);
  return !declines("initialize");
}

static void finalize(ompt_data_t* data) { printf("tool %d saw %d\n", (int)data->value, regions); }

ompt_start_tool_result_t* ompt_start_tool(unsigned version, const char* runtime) {
  static ompt_start_tool_result_t tool = {initialize, finalize, {7}};
  return declines("start") ? NULL : &tool;
}
