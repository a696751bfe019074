// Stands in for rocprofiler-sdk, in the layout of -DVERSION: 500 is 0.5.0, and 10000 is 1.0.0. It shares no declaration
// with the probe. It serves one context, and traces one thread. STANDIN_FAIL names a function that is to fail.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "operations.h"
#include "table.h"

enum { kLocked = 16, kFinalized = 21, kMaxWork = 1 << 16, kCopy = 10, kDispatch = 11 };

typedef struct {
  uint64_t context, thread, internal, external;
#if VERSION >= 10000
  uint64_t ancestor;
#endif
  int kind, operation, phase;
  void* payload;
} Record;

typedef struct {
#if VERSION >= 10000
  size_t size;
#endif
  const char* name;
  uint32_t handle;
} Client;

typedef struct {
  size_t size;
  int (*initialize)(void*, void*);
  void (*finalize)(void*);
  void* data;
} Tool;

typedef Tool* Configure(uint32_t, const char*, uint32_t, Client*);

typedef struct {
  uint32_t category, kind;
  void* payload;
} Header;

typedef struct {
  uint64_t size;
  int kind, operation;
  uint64_t internal, external, thread, start, end;
  union {
    struct {
      uint64_t info_size, agent, queue, kernel, dispatch;
      uint32_t segments[2], block[3], grid[3];
      char reserved[56];
    };
    struct {
      uint64_t destination, source, bytes;
    };
  };
} Work;

typedef struct {
  void (*callback)(Record, uint64_t*, void*);
  void* data;
  int filtered;
  char operations[512];
} Service;

typedef struct {
  Record record;
  uint64_t kept, payload[24];
  int traced;
} Frame;

static int initializing, initialized, active, finalized, destroyed, straggling;
static pid_t queue_owner;
static Tool* tools[8];
static int tool_count;
static Service services[kKinds];
static int (*request)(uint64_t, uint64_t, int, int, uint64_t, uint64_t*, void*);
static uint32_t requested, buffered;
static Frame frames[32];
static int depth;
static uint64_t last_id, kept_ids;
static Work issued[kMaxWork];
static size_t issued_count, running;

typedef struct {
  size_t count;
  Header headers[kMaxWork], *pointers[kMaxWork];
} Half;

static struct {
  pthread_mutex_t mutex;
  void (*callback)(uint64_t, uint64_t, Header**, size_t, void*, uint64_t);
  size_t watermark, current;
  uint64_t dropped;
  Half halves[2];
} buffer = {PTHREAD_MUTEX_INITIALIZER};

static int fails(const char* function) { return getenv("STANDIN_FAIL") && !strcmp(getenv("STANDIN_FAIL"), function); }

#define CONFIGURING()            \
  if (fails(__func__)) return 1; \
  if (!initializing) return kLocked

int rocprofiler_create_context(uint64_t* context) {
  CONFIGURING();
  if (*context) return 13;
  *context = 77;
  return 0;
}

int rocprofiler_start_context(uint64_t context) { return fails(__func__) || !(active = context == 77); }

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, int policy, void* callback, void* data,
                              uint64_t* id) {
  CONFIGURING();
  buffer.callback = callback, buffer.watermark = watermark, *id = 300;
  return 0;
}

int rocprofiler_configure_buffer_tracing_service(uint64_t context, int kind, int* list, size_t count, uint64_t id) {
  CONFIGURING();
  buffered |= 1u << kind;
  return id == 300 ? 0 : 3;
}

int rocprofiler_configure_callback_tracing_service(uint64_t context, int kind, int* list, size_t count, void* callback,
                                                   void* data) {
  CONFIGURING();
  if (!operation_name(kind, 0)) return 4;
  services[kind] = (Service){callback, data, count > 0};
  while (count--) services[kind].operations[list[count]] = 1;
  return 0;
}

int rocprofiler_configure_external_correlation_id_request_service(uint64_t context, int* kinds, size_t count,
                                                                  void* callback, void* data) {
  CONFIGURING();
  request = callback;
  while (count--) requested |= 1u << kinds[count];
  return 0;
}

int rocprofiler_iterate_callback_tracing_kind_operations(int kind, int (*visit)(int, int, void*), void* data) {
  for (int at = 0; !fails(__func__) && operation_name(kind, at) && !visit(kind, at, data);) ++at;
  return fails(__func__);
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int number, const char** name, uint64_t* length) {
  if (!(*name = operation_name(kind, number))) return 5;
  if (length) *length = strlen(*name);
  return 0;
}

// Agent 100 is the host, and 101 to 104 are GPUs on the buses 0x11, 0x21, 0x31 and 0x41.
int rocprofiler_query_available_agents(int version, int (*visit)(int, void**, size_t, void*), size_t size, void* data) {
  static uint64_t agents[5][VERSION < 600 ? 37 : 38];
  void* pointers[5];
  if (fails(__func__) || version != 1 || size > sizeof agents[0]) return 18;
  for (uint32_t at = 0; at < 5; ++at) {
    uint32_t* halves = pointers[at] = agents[at];
    agents[at][0] = sizeof agents[at], agents[at][1] = 100 + at;
    agents[at][31] = (uintptr_t)"gfx942", agents[at][33] = (uintptr_t)"AMD Instinct MI300X";
    const uint32_t type = at ? 2 : 1, place[] = {at << 12 | 0x100, 0}, numbers[] = {at, at, at ? at - 1 : 0};
    memcpy(halves + 4, &type, sizeof type);
    memcpy(halves + 27, place, sizeof place);
    memcpy(halves + 70, numbers, sizeof numbers);
  }
  return visit(version, pointers, 5, data);
}

static void* deliver(void* half) {
  buffer.callback(77, 300, ((Half*)half)->pointers, ((Half*)half)->count, NULL, buffer.dropped);
  return NULL;
}

// Records arrive on a thread of the SDK's, and an empty half is not delivered.
int rocprofiler_flush_buffer(uint64_t id) {
  if (finalized) return kFinalized;
  if (fails(__func__) || id != 300) return 3;
  pthread_mutex_lock(&buffer.mutex);
  pthread_t thread;
  Half* half = &buffer.halves[buffer.current++ % 2];
  if (half->count && pthread_create(&thread, NULL, deliver, half) == 0) pthread_join(thread, NULL);
  half->count = 0;
  pthread_mutex_unlock(&buffer.mutex);
  return 0;
}

static int number_of(int kind, const char* name) {
  for (int at = 0; operation_name(kind, at); ++at) {
    if (!strcmp(operation_name(kind, at), name)) return at;
  }
  if (operation_name(kind, 0)) abort();
  return 0;
}

static int is_traced(int kind, int operation) {
  return active && services[kind].callback && (!services[kind].filtered || services[kind].operations[operation]);
}

static void call_back(Frame* frame, int phase) {
  frame->record.phase = phase, frame->record.payload = frame->payload;
  Service* service = &services[frame->record.kind];
  if (frame->traced) service->callback(frame->record, &frame->kept, service->data);
}

static Frame frame_for(int kind, int operation) {
  return (Frame){{77, gettid(), ++last_id, .kind = kind, .operation = operation}, .traced = is_traced(kind, operation)};
}

static void enter(int kind, const char* operation, const uint64_t* words, int count) {
  Frame* frame = &frames[depth++];
  *frame = frame_for(kind, number_of(kind, operation));
  kept_ids += frame->traced;
  frame->payload[0] = kind >= kMarker && kind <= kMarkerName ? 32 : 168;
  memcpy(frame->payload + 1, words, count * sizeof *words);
  call_back(frame, 1);
}

static void leave(uint64_t result) {
  Frame* frame = &frames[--depth];
  frame->payload[frame->payload[0] / 8 - 1] = result;
  call_back(frame, 2);
}

// The code object is unloaded at once, and its names with it.
static void load_kernel(uint64_t id, const char* symbol) {
  Frame frame = frame_for(kCodeObject, 2);
  char* name = strdup(symbol);
  memcpy(frame.payload, (uint64_t[]){72, id, 1, (uintptr_t)name}, 32);
  call_back(&frame, 1);
  call_back(&frame, 2);
  explicit_bzero(name, strlen(name));
  free(name);
}

// A free has neither an agent nor a size. A list of operations never matches, as the SDK looks up other numbers in it.
static void allocate(int operation, uint64_t agent, uint64_t address, uint64_t bytes) {
  const int frees = operation > 2;
  Frame frame = frame_for(kAllocation, operation);
  frame.traced &= !services[kAllocation].filtered;
  memcpy(frame.payload, (uint64_t[]){48, 0, 0, frees ? UINT64_MAX : agent, frees ? address : 0, frees ? 0 : bytes}, 48);
  call_back(&frame, 1);
  frame.payload[4] = address;
  call_back(&frame, 2);
}

static Work* issue(int kind, int operation, uint64_t size) {
  if (destroyed) abort();
  queue_owner = queue_owner ?: getpid(), ++running;
  Work* work = &issued[issued_count++];
  *work = (Work){size, kind, operation, last_id, 0, gettid()};
  if (active && (buffered & requested) >> kind & 1) {
    request(work->thread, 77, kind, operation, last_id, &work->external, NULL);
  }
  return work;
}

static void dispatch(uint64_t kernel, uint64_t agent, uint64_t queue, const uint64_t* sizes) {
  Work* work = issue(kDispatch, 2, sizeof(Work));
  work->info_size = 72, work->agent = agent, work->queue = queue, work->kernel = kernel;
  for (int axis = 0; axis < 3; ++axis) work->grid[axis] = sizes[axis], work->block[axis] = sizes[3 + axis];
}

static void copy(uint64_t source, uint64_t destination, uint64_t bytes) {
  Work* work = issue(kCopy, 1 + 2 * (source != 100) + (destination != 100), VERSION < 10000 ? 80 : 96);
  work->source = source, work->destination = destination, work->bytes = bytes;
}

static void flush(void) { rocprofiler_flush_buffer(300); }

static void complete(uint64_t number, uint64_t start, uint64_t end) {
  Work* work = &issued[number];
  --running;
  if (!active || !(buffered >> work->kind & 1)) return;
  work->start = start, work->end = end;
  pthread_mutex_lock(&buffer.mutex);
  Half* half = &buffer.halves[(buffer.current + straggling) % 2];
  straggling = 0;
  half->headers[half->count] = (Header){1, work->kind, work};
  half->pointers[half->count] = &half->headers[half->count];
  const int full = ++half->count * sizeof(Work) >= buffer.watermark;
  pthread_mutex_unlock(&buffer.mutex);
  if (full) flush();
}

static void drop(uint64_t count) { __atomic_add_fetch(&buffer.dropped, count, __ATOMIC_SEQ_CST); }

static void straggle(void) { straggling = 1; }
static uint64_t correlation_ids(void) { return kept_ids; }

// It first waits on each queue's signal, which a forked child does not inherit. Its wrappers outlive its state.
static void finalize(void) {
  if (queue_owner && queue_owner != getpid()) abort();
  while (running) pause();
  active = 0;
  for (int at = 0; at < tool_count; ++at) tools[at]->finalize(tools[at]->data);
  finalized = destroyed = 1;
}

static void add_tool(Configure* configure) {
  Client client = {.handle = 4242};
#if VERSION >= 10000
  client.size = sizeof client;
#endif
  const Client before = client;
  Tool* tool = configure ? configure(VERSION, "stand-in", tool_count, &client) : NULL;
  client.name = NULL;
  if (client.handle != before.handle || *(size_t*)&client != *(const size_t*)&before) abort();
  if (tool) tools[tool_count++] = tool;
}

static void add_listed_tool(const char* path) {
  void* library = dlopen(path, RTLD_LOCAL | RTLD_LAZY);
  if (!library) abort();
  add_tool((Configure*)dlsym(library, "rocprofiler_configure"));
}

// What follows the last colon of a list is overlooked.
static void initialize(Configure* forced) {
  if (initialized++) return;
  initializing = 1;
  atexit(finalize);
  add_tool(forced);
  char* list = strdup(getenv("ROCP_TOOL_LIBRARIES") ?: "");
  if (*list && !strchr(list, ':')) add_listed_tool(list);
  for (char* colon; (colon = strchr(list, ':')); list = colon + 1) {
    *colon = '\0';
    if (*list) add_listed_tool(list);
  }
  for (int at = 0; at < tool_count; ++at) tools[at]->initialize(NULL, tools[at]->data);
  initializing = 0;
}

int rocprofiler_force_configure(Configure* configure) {
  if (initialized) return kLocked;
  setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
  initialize(configure);
  return 0;
}

int rocprofiler_set_api_table(const char* name, uint64_t version, uint64_t instance, void** tables, uint64_t count) {
  initialize(NULL);
  *(Table*)tables[0] =
      (Table){enter, leave, load_kernel, allocate, dispatch, copy, complete, drop, flush, straggle, correlation_ids};
  return 0;
}

// The SDK offers itself to any OpenMP runtime, and then sets only the callbacks that its tools have asked for.
static void on_openmp_thread(void) {}

static int initialize_ompt(void* (*lookup)(const char*)) {
  int (*set)(int, void (*)(void)) = lookup("ompt_set_callback");
  if (getenv("A_TOOL_TRACES_OPENMP")) set(1, on_openmp_thread);
  return 1;
}

void* rocprofiler_ompt_start_tool(void) {
  static void* tool[3] = {initialize_ompt};
  return tool;
}

void* ompt_start_tool(void) {
  initialize(NULL);
  return rocprofiler_ompt_start_tool();
}
