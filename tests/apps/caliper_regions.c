/* Caliper's C interface. The argument names a case. */
#include <caliper/cali.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void region(const char* name) {
  CALI_MARK_BEGIN(name);
  CALI_MARK_END(name);
}

static void macros(void) {
  CALI_MARK_FUNCTION_BEGIN;
  CALI_MARK_LOOP_BEGIN(steps, "steps");
  for (int step = 0; step < 2; ++step) {
    CALI_MARK_ITERATION_BEGIN(steps, step);
    nvtxRangePushA("not Caliper's");
    region("solve");
    nvtxRangePop();
    CALI_MARK_ITERATION_END(steps);
  }
  CALI_MARK_LOOP_END(steps);
  CALI_MARK_FUNCTION_END;
}

#ifdef CALI_MARK_COMM_REGION_BEGIN
static void phases(void) {
  CALI_MARK_PHASE_BEGIN("exchange");
  CALI_MARK_COMM_REGION_BEGIN("halo");
  CALI_MARK_COMM_REGION_END("halo");
  CALI_MARK_PHASE_END("exchange");
}
#else
static void phases(void) {}
#endif

static void leaps(void) {
  CALI_MARK_LOOP_BEGIN(steps, "steps");
  for (int step = 0;; ++step) {
    CALI_MARK_ITERATION_BEGIN(steps, step);
    if (step == 0) continue;
    if (step == 1) break;
    CALI_MARK_ITERATION_END(steps);
  }
  CALI_MARK_LOOP_END(steps);
  region("after");
}

static void attributes(void) {
  const char* unmeasured[] = {"hidden", "skipped", "mpi.function"};
  const int properties[] = {CALI_ATTR_HIDDEN, CALI_ATTR_SKIP_EVENTS, CALI_ATTR_NESTED};
  for (int index = 0; index < 3; ++index) {
    const cali_id_t attribute = cali_create_attribute(unmeasured[index], CALI_TYPE_STRING, properties[index]);
    cali_begin_string(attribute, "no region");
    cali_end(attribute);
  }
  cali_set_global_int_byname("global", 1);
  cali_set_int_byname("size", 64);
  cali_begin_double_byname("time", 0.5);
  cali_end_byname("time");
  cali_end_byname("size");

  const cali_id_t overlapping = cali_create_attribute("io", CALI_TYPE_STRING, CALI_ATTR_UNALIGNED);
  cali_begin_string(overlapping, "checkpoint");
  cali_begin_byname("flag");
  cali_end(overlapping);
  cali_end_byname("flag");

  const cali_id_t stage = cali_create_attribute("stage", CALI_TYPE_STRING, CALI_ATTR_DEFAULT);
  cali_set_string(stage, "first");
  cali_set_string(stage, "second");
  cali_end(stage);
}

static cali_id_t of_process, of_task;

static void* second_thread(void* unused) {
  region("second thread");
  cali_begin_string(of_process, "inner");
  cali_end(of_process);
  cali_end(of_process);
  cali_begin_string(of_task, "second task");
  cali_end(of_task);
  cali_end(of_task);
  return unused;
}

static void scopes(void) {
  of_process = cali_create_attribute("stage", CALI_TYPE_STRING, CALI_ATTR_SCOPE_PROCESS | CALI_ATTR_NESTED);
  of_task = cali_create_attribute("job", CALI_TYPE_STRING, CALI_ATTR_SCOPE_TASK);
  CALI_MARK_BEGIN("first thread");
  cali_begin_string(of_process, "outer");
  cali_begin_string(of_task, "first task");
  pthread_t thread;
  pthread_create(&thread, NULL, second_thread, NULL);
  pthread_join(thread, NULL);
  CALI_MARK_END("first thread");
}

static void* repeat(void* attribute) {
  for (int count = 0; count < 2000; ++count) {
    cali_begin_string(*(cali_id_t*)attribute, "contended");
    cali_end(*(cali_id_t*)attribute);
  }
  return NULL;
}

static void threads(void) {
  cali_id_t attribute = cali_create_attribute("job", CALI_TYPE_STRING, CALI_ATTR_SCOPE_TASK);
  pthread_t running[4];
  for (int index = 0; index < 4; ++index) pthread_create(&running[index], NULL, repeat, &attribute);
  for (int index = 0; index < 4; ++index) pthread_join(running[index], NULL);
}

static void mistakes(void) {
  cali_end(UINT64_MAX);
  CALI_MARK_END("never begun");
  CALI_MARK_BEGIN("left open");
  CALI_MARK_END("misspelt");
  region("\xff\xfe");
  region(&"empty"[5]);
}

static void deep(void) {
  for (int depth = 0; depth < 5000; ++depth) CALI_MARK_BEGIN("deep");
  for (int depth = 0; depth < 5000; ++depth) CALI_MARK_END("deep");
  region("after");
}

int main(int argc, char** argv) {
#define CASE(name) \
  if (argc > 1 && strcmp(argv[1], #name) == 0) name();
  CASE(macros)
  CASE(phases)
  CASE(leaps)
  CASE(attributes) CASE(scopes) CASE(threads) CASE(mistakes) CASE(deep) printf("%s", cali_caliper_version());
}
