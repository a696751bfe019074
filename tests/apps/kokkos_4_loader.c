// Chooses and opens its tool as Kokkos does from 3.7 on, and prints what that would complain of.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  const char *old = getenv("KOKKOS_PROFILE_LIBRARY"), *current = getenv("KOKKOS_TOOLS_LIBS");
  if (old) puts("deprecated");
  if (old && current && strcmp(old, current) != 0) abort();
  void (*mark)(const char*) = dlsym(dlopen(current ?: old, RTLD_NOW | RTLD_GLOBAL), "kokkosp_profile_event");
  mark("loaded");
}
