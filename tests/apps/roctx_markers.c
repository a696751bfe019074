// Uses ROCTx, and exits with 1 if a call returns what ROCTx does not document. With -DWITH_SDK it pauses and names too.
// With -DUNHOOKED it makes its calls as another tool would, which only the SDK can see.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

void roctxMarkA(const char*), roctxRangeStop(uint64_t);
int roctxRangePushA(const char*), roctxRangePop(void), roctxProfilerPause(uint64_t), roctxProfilerResume(uint64_t);
int roctxNameOsThread(const char*), roctxNameHipDevice(const char*, int), roctxNameHipStream(const char*, const void*);
uint64_t roctxRangeStartA(const char*);

#ifdef UNHOOKED
#define ROCTX(name) ((__typeof__(roctx##name)*)dlsym(RTLD_NEXT, "roctx" #name))
#else
#define ROCTX(name) roctx##name
#endif
#define EXPECT(condition) ((condition) ? (void)0 : exit(1))

int main(int argc, char** argv) {
  EXPECT(ROCTX(RangePushA)("outer") == 0);
  const uint64_t epoch = ROCTX(RangeStartA)("epoch");
  EXPECT(epoch == 1 && ROCTX(RangePushA)("inner") == 1);
  ROCTX(MarkA)("here");
  EXPECT(ROCTX(RangePop)() == 1 && ROCTX(RangePop)() == 0 && ROCTX(RangePop)() < 0);
  ROCTX(RangeStop)(epoch);
#ifdef WITH_SDK
  const uint64_t thread = argc > 1 ? atoi(argv[1]) : 0;
  ROCTX(NameOsThread)("main"), ROCTX(NameHipDevice)("left", 2), ROCTX(NameHipStream)("halo", (void*)0x5000);
  EXPECT(ROCTX(ProfilerPause)(thread) == 0);
  ROCTX(MarkA)("unseen");
  EXPECT(ROCTX(ProfilerResume)(thread) == 0);
#endif
  ROCTX(MarkA)("last");
}
