// Stands in for libroctx64, and with -DWITH_SDK for librocprofiler-sdk-roctx, which registers at its first call and
// has the functions that pause and name.
#include <stdint.h>

#include "table.h"

static __thread int level;
static uint64_t last_id;

#ifdef WITH_SDK
int rocprofiler_register_library_api_table(const char*, void*, uint32_t, void**, uint64_t, void*);

static uint32_t import(void) { return 10000; }

static uint64_t traced(int kind, const char* name, uint64_t first, uint64_t second, uint64_t result) {
  static Table table;
  static int registered;
  uint64_t id;
  if (!registered++) rocprofiler_register_library_api_table("roctx", import, import(), (void*[]){&table}, 1, &id);
  if (table.enter) table.enter(kind, name, (uint64_t[]){first, second}, 2), table.leave(result);
  return result;
}
#define CALL(kind, first, second, result) traced(kind, __func__, (uintptr_t)(first), (uintptr_t)(second), result)

int roctxProfilerPause(uint64_t thread) { return CALL(8, thread, 0, 0); }
int roctxProfilerResume(uint64_t thread) { return CALL(8, thread, 0, 0); }
int roctxNameOsThread(const char* name) { return CALL(9, name, 0, 0); }
int roctxNameHipDevice(const char* name, int device) { return CALL(9, name, device, 0); }
int roctxNameHipStream(const char* name, const void* stream) { return CALL(9, name, stream, 0); }
#else
#define CALL(kind, first, second, result) (result)
#endif

void roctxMarkA(const char* text) { (void)CALL(7, text, 0, 0); }
int roctxRangePushA(const char* text) { return CALL(7, text, 0, level++); }
int roctxRangePop(void) { return CALL(7, 0, 0, level ? --level : -1); }
uint64_t roctxRangeStartA(const char* text) { return CALL(7, text, 0, ++last_id); }
void roctxRangeStop(uint64_t id) { (void)CALL(7, id, 0, 0); }
