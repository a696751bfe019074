// Any vendor's library, when it is broken: it crashes as it is loaded or, with -DHANGS, never returns.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void load(void) {
  puts("noise that is no answer");
  fflush(stdout);
#ifdef HANGS
  for (;;) pause();
#endif
  raise(SIGSEGV);
}
