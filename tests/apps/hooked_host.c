// Loads the plug-in named by its first argument, "lazy" or "now", and runs it.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc != 3 || dlopen("libabsent.so", RTLD_NOW) || !strstr(dlerror(), "libabsent.so")) return 2;
  void* plugin = dlopen(argv[1], RTLD_LOCAL | (strcmp(argv[2], "lazy") ? RTLD_NOW : RTLD_LAZY));
  if (!plugin) return puts(dlerror()), 3;
  if (dlsym(RTLD_DEFAULT, "MPI_Barrier") || !dlerror()) return 5;  // it was loaded RTLD_LOCAL
  if (dlsym(RTLD_NEXT, "puts") != (void*)puts) return 6;
  int (*work)(void) = (int (*)(void))dlsym(plugin, "work");
  return work();
}
