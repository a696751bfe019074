// Stands in for an OpenMP runtime that reports target regions, which LLVM's does not before release 17, and nothing on
// the host. With an argument it has only OpenMP 5.0's callbacks. The calls go through the real header's types.
#include <dlfcn.h>
#include <omp-tools.h>
#include <pthread.h>
#include <string.h>

static ompt_callback_t callbacks[64];
static int old;
static ompt_data_t target;

#define CALL(name, ...) ((ompt_callback_##name##_t)callbacks[ompt_callback_##name])(__VA_ARGS__)

static ompt_set_result_t set(ompt_callbacks_t which, ompt_callback_t callback) {
  const int first = old ? ompt_callback_target : ompt_callback_target_emi;
  callbacks[which] = callback;
  return which >= first && which < first + 3 ? ompt_set_always : ompt_set_never;
}

static ompt_interface_fn_t lookup(const char* name) {
  return strcmp(name, "ompt_set_callback") ? NULL : (ompt_interface_fn_t)set;
}

static void region(ompt_scope_endpoint_t endpoint) {
  if (old) return CALL(target, ompt_target_nowait, endpoint, 2, NULL, 1, region);
  CALL(target_emi, ompt_target_nowait, endpoint, 2, NULL, NULL, &target, region);
}

static void data(ompt_target_data_op_t operation, int from, int to, size_t bytes) {
  ompt_id_t id = 0;
  if (old) return CALL(target_data_op, 1, 5, operation, NULL, from, NULL, to, bytes, data);
  for (ompt_scope_endpoint_t endpoint = ompt_scope_begin; endpoint <= ompt_scope_end; ++endpoint) {
    CALL(target_data_op_emi, endpoint, NULL, &target, &id, operation, NULL, from, NULL, to, bytes, data);
  }
}

static void submit(void) {
  ompt_id_t id = 0;
  if (old) return CALL(target_submit, 1, 6, 8);
  CALL(target_submit_emi, ompt_scope_begin, &target, &id, 8);
  CALL(target_submit_emi, ompt_scope_end, &target, &id, 8);
}

static void* finish(void* unused) {
  region(ompt_scope_end);
  return unused;
}

int main(int argc, char** argv) {
  old = argc > 1;
  ompt_start_tool_result_t* (*start)(unsigned, const char*) = dlsym(RTLD_DEFAULT, "ompt_start_tool");
  ompt_start_tool_result_t* tool = start(201811, "stand-in");
  tool->initialize(lookup, 4, &tool->tool_data);
  region(ompt_scope_begin);
  data(ompt_target_data_alloc, 4, 2, 800);
  data(ompt_target_data_transfer_to_device_async, 4, 2, 800);
  submit();
  data(ompt_target_data_transfer_from_device, 2, 4, 80);
  data(ompt_target_data_delete, 2, -1, 0);
  pthread_t helper;
  pthread_create(&helper, NULL, finish, NULL);
  pthread_join(helper, NULL);
  tool->finalize(&tool->tool_data);
}
