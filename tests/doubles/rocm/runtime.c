// Stands in for ROCm's runtimes and the program on top: it registers as they do, and acts out a script.
// tests/support/rocm.py writes scripts. A line's fields are separated by tabs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "table.h"

int rocprofiler_register_library_api_table(const char*, void*, uint32_t, void**, uint64_t, void*);

// Where it is not 0, the time that player.c shows this thread, on the node's clock.
__thread int64_t pretended_ns;

static Table table;
static int64_t origin;

static uint32_t import(void) { return 60400; }

static int register_table(const char* name, Table* which) {
  uint64_t id;
  return rocprofiler_register_library_api_table(name, (void*)import, import(), (void*[]){which}, 1, &id);
}

static int started;

static void start(void) {
  if (started++) return;
  register_table("hip", &table);
  static Table hsa_table;
  const int registered = register_table("hsa", &hsa_table) == 0;
  if (!registered && getenv("HSA_TOOLS_LIB")) puts("HSA loads its tools");
}

__attribute__((constructor)) static void on_load(void) {
  static Table compiler_table;
  register_table("hip_compiler", &compiler_table);
  if (getenv("STANDIN_EARLY")) start();
}

int hipRuntimeGetVersion(int* version) { return *version = 60443482, 0; }
int hsa_system_get_info(int attribute, uint16_t* major) { return started ? *major = 1, 0 : 0x100B; }
int hipGetDeviceCount(int* count) { return start(), *count = 4, 0; }

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

// The moment `node_ns` on the SDK's clock, from the narrowest of several readings of both.
static int64_t on_boot_clock(int64_t node_ns) {
  int64_t narrowest = INT64_MAX, offset = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const int64_t before = read_clock(CLOCK_MONOTONIC_RAW), boot = read_clock(CLOCK_BOOTTIME);
    const int64_t width = read_clock(CLOCK_MONOTONIC_RAW) - before;
    if (width < narrowest) narrowest = width, offset = boot - before - width / 2;
  }
  return node_ns + offset;
}

// A number; or after a quote a text; or after an ampersand a place that holds a number.
static uint64_t word_of(const char* field) {
  if (*field == '"') return (uintptr_t)strdup(field + 1);
  if (*field != '&') return strtoull(field, NULL, 10);
  uint64_t* place = malloc(sizeof *place);
  *place = word_of(field + 1);
  return (uintptr_t)place;
}

static void* no_tool(void) { return NULL; }

// As PyTorch does with the SDK in its wheel.
static void force_sdk(const char* path) {
  int (*force)(void*) = dlsym(dlopen(path, RTLD_LAZY | RTLD_LOCAL), "rocprofiler_force_configure");
  if (force(no_tool) != 0) abort();
}

#define IS(name) (strcmp(verb, name) == 0)

static void trace(const char* verb, const uint64_t* words, int count) {
  static int64_t stamps[2];
  if (IS("enter")) table.enter(words[0], (char*)words[1], words + 2, count - 2);
  if (IS("leave")) table.leave(words[0]);
  if (IS("kernel")) table.load_kernel(words[0], (char*)words[1]);
  if (IS("memory")) table.allocate(words[0], words[1], words[2], words[3]);
  if (IS("dispatch")) table.dispatch(words[0], words[1], words[2], words + 3);
  if (IS("copy")) table.copy(words[0], words[1], words[2]);
  if (IS("complete")) table.complete(words[0], origin + words[1], origin + words[2]);
  if (IS("stamp")) stamps[words[0]] = read_clock(CLOCK_BOOTTIME);
  if (IS("complete_stamped")) table.complete(words[0], stamps[0], stamps[1]);
  if (IS("drop")) table.drop(words[0]);
  if (IS("flush")) table.flush();
  if (IS("straggle")) table.straggle();
  if (IS("ids")) printf("%lu\n", table.correlation_ids()), fflush(stdout);
}

int play(void);
static void play_on(void) { play(); }

// Acts on each line of standard input as it comes.
int play(void) {
  int64_t node_origin = 0;
  int left_in_child = 0;
  char* line = NULL;
  for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
    const char* verb = strtok(line, "\t\n");
    uint64_t words[32];
    int count = 0;
    for (char* field; (field = strtok(NULL, "\t\n"));) words[count++] = word_of(field);
    if (IS("start")) start();
    if (IS("force")) force_sdk((char*)words[0]);
    if (IS("origin")) origin = on_boot_clock(node_origin = words[0] ?: read_clock(CLOCK_MONOTONIC_RAW));
    if (IS("at")) pretended_ns = words[0] ? node_origin + words[0] : 0;
    if (IS("until")) {
      while (read_clock(CLOCK_MONOTONIC_RAW) < node_origin + (int64_t)words[0]) usleep(1000);
    }
    if (IS("say")) printf("%ld\n", words[0] ? node_origin : read_clock(CLOCK_MONOTONIC_RAW)), fflush(stdout);
    if (IS("show")) puts(getenv((char*)words[0]) ?: ""), fflush(stdout);
    if (IS("unset")) unsetenv((char*)words[0]);
    if (IS("atexit")) atexit(play_on);  // as a global's destructor, which acts out what follows "exit"
    if (IS("exit")) exit(0);
    if (IS("abort")) abort();
    if (table.enter) trace(verb, words, count);
    if (left_in_child && --left_in_child == 0) exit(0);
    if (IS("fork")) {  // the child acts out that many lines and exits, and the parent skips them
      int status;
      if (fork() == 0) {
        left_in_child = words[0];
      } else {
        if (wait(&status) < 0 || status != 0) abort();
        for (uint64_t skipped = 0; skipped < words[0] && getline(&line, &capacity, stdin) > 0;) ++skipped;
      }
    }
  }
  return 0;
}
