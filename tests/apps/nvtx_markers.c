// Uses NVTX in the way that its argument names, and exits with 1 if a call returns what NVTX does not document.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define MESSAGE(type, field, value)                                  \
  (&(nvtxEventAttributes_t){.version = NVTX_VERSION,                 \
                            .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,   \
                            .messageType = NVTX_MESSAGE_TYPE_##type, \
                            .message.field = value})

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

int main(int argc, char** argv) {
#define CASE(name) \
  if (argc == 2 && strcmp(argv[1], #name) == 0) return name(), 0
  CASE(forms);
  CASE(domains);
  CASE(threads);
  CASE(unbalanced);
  CASE(many);
  CASE(forked);
  return 2;
}
