// Uses NVTX in the way that its argument names, and exits with 1 if a call returns what NVTX does not document.
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define MESSAGE(type, field, value, ...)                             \
  (&(nvtxEventAttributes_t){.version = NVTX_VERSION,                 \
                            .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,   \
                            .messageType = NVTX_MESSAGE_TYPE_##type, \
                            .message.field = value,                  \
                            __VA_ARGS__})

int library_push(void);

static void forms(void) {
  char reused[] = "push A";
  EXPECT(nvtxRangePushA(reused) == 0);
  strcpy(reused, "mark A");
  nvtxMarkA(reused);
  EXPECT(nvtxRangePushW(L"push W \u00e9\u20ac\U0001F600") == 1);
  EXPECT(nvtxRangePushEx(MESSAGE(ASCII, ascii, "push Ex")) == 2);
  EXPECT(library_push() == 3);
  for (int level = 3; level >= 0; --level) EXPECT(nvtxRangePop() == level);
  nvtxMarkW(L"mark W");
  nvtxMarkEx(MESSAGE(UNICODE, unicode, L"mark Ex"));
  nvtxMarkA(NULL);
  nvtxRangeEnd(nvtxRangeStartA("start A"));
  nvtxRangeEnd(nvtxRangeStartW(L"start W"));
  nvtxRangeEnd(nvtxRangeStartEx(MESSAGE(ASCII, ascii, "start Ex")));
  nvtxRangeEnd(0);
}

static void domains(void) {
  nvtxDomainHandle_t solver = nvtxDomainCreateA("solver"), io = nvtxDomainCreateW(L"io");
  EXPECT(nvtxRangePushA("default") == 0);
  EXPECT(nvtxDomainRangePushEx(solver, MESSAGE(REGISTERED, registered, nvtxDomainRegisterStringA(solver, "outer"))) ==
         0);
  EXPECT(nvtxDomainRangePushEx(io, MESSAGE(REGISTERED, registered, nvtxDomainRegisterStringW(io, L"write"))) == 0);
  EXPECT(nvtxDomainRangePushEx(nvtxDomainCreateA("solver"), MESSAGE(ASCII, ascii, "inner")) == 1);
  EXPECT(nvtxDomainRangePop(NULL) == 0);
  EXPECT(nvtxDomainRangePop(solver) == 1);
  EXPECT(nvtxDomainRangePop(solver) == 0);
  EXPECT(nvtxDomainRangePop(io) == 0);
  nvtxDomainMarkEx(io, MESSAGE(ASCII, ascii, "done"));
  nvtxDomainRangeEnd(io, nvtxDomainRangeStartEx(io, MESSAGE(ASCII, ascii, "close")));
  nvtxDomainDestroy(io);
}

static void* work(void* range) {
  for (int index = 0; index < 1000; ++index) EXPECT(nvtxRangePushA("work") == 0 && nvtxRangePop() == 0);
  nvtxRangeEnd(*(nvtxRangeId_t*)range);
  return NULL;
}

static void threads(void) {
  pthread_t workers[4];
  nvtxRangeId_t ranges[4];
  nvtxRangePushA("main");
  for (int index = 0; index < 4; ++index) {
    EXPECT(ranges[index] = nvtxRangeStartA("handed over"));
    pthread_create(&workers[index], NULL, work, &ranges[index]);
  }
  for (int index = 0; index < 4; ++index) pthread_join(workers[index], NULL);
  nvtxRangePop();
}

static void unbalanced(void) {
  EXPECT(nvtxRangePop() < 0 && nvtxRangePop() < 0);
  EXPECT(nvtxRangePushA("left open") == 0);
  raise(SIGKILL);
}

static void many(void) {
  for (int level = 0; level < 10000; ++level) {
    char text[16];
    sprintf(text, "%d", level);
    EXPECT(nvtxRangePushEx(MESSAGE(REGISTERED, registered, nvtxDomainRegisterStringA(NULL, text))) == level);
  }
  for (int level = 9999; level >= 0; --level) EXPECT(nvtxRangePop() == level);
}

static void forked(void) {
  nvtxStringHandle_t text = nvtxDomainRegisterStringA(NULL, "both");
  nvtxRangePushEx(MESSAGE(REGISTERED, registered, text));
  if (fork() == 0) EXPECT(nvtxRangePushEx(MESSAGE(REGISTERED, registered, text)) == 1 && nvtxRangePop() == 1);
  wait(NULL);
  EXPECT(nvtxRangePop() == 0);
}

#define MARK(domain, text, ...) nvtxDomainMarkEx(domain, MESSAGE(ASCII, ascii, text, __VA_ARGS__))

static void categories(void) {
  nvtxDomainHandle_t solver = nvtxDomainCreateA("solver"), again = nvtxDomainCreateA("solver");
  MARK(NULL, "before", .category = 1);
  nvtxNameCategoryA(1, "one");
  nvtxNameCategoryW(2, L"two");
  nvtxDomainNameCategoryA(solver, 1, "own one");
  nvtxDomainNameCategoryW(solver, 3, L"own three");
  for (uint32_t number = 0; number < 4; ++number) MARK(NULL, "default", .category = number);
  for (uint32_t number = 0; number < 4; ++number) MARK(solver, "solver", .category = number);
  MARK(NULL, "largest", .category = UINT32_MAX);
  nvtxDomainDestroy(again);
  MARK(solver, "still there", .category = 1);
  nvtxDomainDestroy(solver);
  MARK(nvtxDomainCreateA("solver"), "afresh", .category = 1);
}

static void payload(int type, const void* value, size_t size) {
  nvtxEventAttributes_t* attributes = MESSAGE(ASCII, ascii, "payload", .payloadType = type);
  memset(&attributes->payload, 0xAB, sizeof attributes->payload);
  memcpy(&attributes->payload, value, size);
  nvtxMarkEx(attributes);
}

static void values(void) {
  payload(NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, &(uint64_t){UINT64_MAX}, 8);
  payload(NVTX_PAYLOAD_TYPE_INT64, &(int64_t){-9007199254740993}, 8);
  payload(NVTX_PAYLOAD_TYPE_DOUBLE, &(double){0.1}, 8);
  payload(NVTX_PAYLOAD_TYPE_UNSIGNED_INT32, &(uint32_t){4000000000}, 4);
  payload(NVTX_PAYLOAD_TYPE_INT32, &(int32_t){-7}, 4);
  payload(NVTX_PAYLOAD_TYPE_FLOAT, &(float){2.5}, 4);
  MARK(NULL, "no colour", .color = 0xFF00FF00, .payload.llValue = 5);
  nvtxRangePushEx(MESSAGE(ASCII, ascii, "green", .colorType = NVTX_COLOR_ARGB, .color = 0xFF00FF00));
  const nvtxPayloadData_t data = {NVTX_TYPE_PAYLOAD_SCHEMA_RAW, 4, "data"};
  EXPECT(nvtxRangePushPayload(NULL, &data, 1) == 1 && nvtxRangePop() == 1);
  EXPECT(nvtxRangePopPayload(NULL, &data, 1) == 0);
}

static void* name_itself(void* way) {
  nvtxMarkA(way);
  nvtxResourceAttributes_t resource = {NVTX_VERSION,
                                       sizeof resource,
                                       NVTX_RESOURCE_TYPE_GENERIC_THREAD_POSIX,
                                       .identifier.ullValue = pthread_self(),
                                       .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                       .message.ascii = way};
  if (strcmp(way, "by pthread") == 0) nvtxNameOsThreadA(pthread_self(), way);
  if (strcmp(way, "by resource") == 0) nvtxDomainResourceDestroy(nvtxDomainResourceCreate(NULL, &resource));
  return NULL;
}

static void named(void) {
  nvtxNameOsThreadA(gettid(), "replaced");
  nvtxNameOsThreadW(gettid(), L"main");
  nvtxMarkA("main");
  pthread_t first, second;
  pthread_create(&first, NULL, name_itself, "by pthread");
  pthread_create(&second, NULL, name_itself, "by resource");
  pthread_join(first, NULL), pthread_join(second, NULL);
  // The CUDA headers of NVTX need CUDA's own. Their functions call through these.
  NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxNameCudaDeviceA_impl_fnptr(1, "second GPU");
  NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxNameCuStreamW_impl_fnptr((void*)0x5000, L"halo");
}

static void awkward(void) {
  static char text[100000];
  memset(text, 'x', sizeof text - 1);
  const char* names[] = {text, "", "bad \xff\xc3", "\033[31m[red]\n"};
  for (int index = 0; index < 4; ++index) nvtxRangePushA(names[index]), nvtxRangePop();
  for (int index = 0; index < 1000000; ++index) {
    sprintf(text, "step %d", index);
    nvtxRangePushEx(MESSAGE(REGISTERED, registered, nvtxDomainRegisterStringA(NULL, text)));
    nvtxRangePop();
  }
}

int main(int argc, char** argv) {
#define CASE(name) \
  if (argc == 2 && strcmp(argv[1], #name) == 0) return name(), 0
  CASE(forms);
  CASE(domains);
  CASE(threads);
  CASE(unbalanced);
  CASE(many);
  CASE(forked);
  CASE(categories);
  CASE(values);
  CASE(named);
  CASE(awkward);
  return 2;
}
