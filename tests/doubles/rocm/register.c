// Stands in for rocprofiler-register, and like it aborts where there is a tool but no SDK.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int SetTable(const char*, uint64_t, uint64_t, void**, uint64_t);

extern void rocprofiler_configure(void) __attribute__((weak));

static const char* variable(const char* name) {
  const char* value = getenv(name);
  return value && *value ? value : NULL;
}

static int has_tool(void) {
  const char* force = variable("ROCPROFILER_REGISTER_FORCE_LOAD");
  const int implied = variable("ROCP_TOOL_LIBRARIES") || variable("ROCPROFILER_REGISTER_LIBRARY");
  return rocprofiler_configure || dlsym(RTLD_DEFAULT, "rocprofiler_configure") || (force ? atoi(force) : implied);
}

static SetTable* load_sdk(void) {
  SetTable* found = (SetTable*)dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
  if (found) return found;
  const char* name = variable("ROCPROFILER_REGISTER_LIBRARY") ?: "librocprofiler-sdk.so";
  void* sdk = dlopen(name, RTLD_GLOBAL | RTLD_LAZY);
  if (!sdk) {
    Dl_info self;
    char path[4096];
    dladdr((void*)load_sdk, &self);
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname, name);
    sdk = dlopen(path, RTLD_GLOBAL | RTLD_LAZY);
  }
  if (!(found = (SetTable*)dlsym(sdk, "rocprofiler_set_api_table"))) abort();
  return found;
}

int rocprofiler_register_library_api_table(const char* name, void* import, uint32_t version, void** tables,
                                           uint64_t count, void* id) {
  static SetTable* set_table;
  if (!set_table && has_tool()) set_table = load_sdk();
  return set_table ? set_table(name, version, 0, tables, count) : 1;
}
