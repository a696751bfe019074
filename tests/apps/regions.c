/* Every call of hpcprof.h, in the C89 that is also C++. With -DLIBRARY, a library that has a region of its own. */
#include <errno.h>
#include <hpcprof.h>
#include <pthread.h>
#include <string.h>

void in_library(void);

#ifdef LIBRARY

void in_library(void) {
  hpcprof_push("library");
  hpcprof_pop();
}

#else

static void* end_elsewhere(void* region) {
  hpcprof_push("worker");
  hpcprof_pop();
  hpcprof_end(*(hpcprof_region*)region);
  return NULL;
}

static void forms(void) {
  hpcprof_region inner, shared, one, two, nested;
  pthread_t thread;
  hpcprof_push("outer");
  inner = hpcprof_begin("inner", HPCPROF_THREAD, "io");
  in_library();
  hpcprof_mark("moment", "io");
  hpcprof_end(inner);
  hpcprof_pop();
  hpcprof_pop();

  shared = hpcprof_begin("shared", HPCPROF_PROCESS, NULL);
  pthread_create(&thread, NULL, end_elsewhere, &shared);
  pthread_join(thread, NULL);

  one = hpcprof_begin_task("one", 7, NULL);
  two = hpcprof_begin_task("two", 8, NULL);
  nested = hpcprof_begin_task("nested", 7, NULL);
  hpcprof_end(nested);
  hpcprof_end(one);
  hpcprof_end(two);

  hpcprof_disable_channel("io");
  inner = hpcprof_begin("switched off", HPCPROF_THREAD, "io");
  hpcprof_enable_channel("io");
  hpcprof_end(inner);
  hpcprof_pause();
  hpcprof_mark("paused", NULL);
  hpcprof_resume();
  hpcprof_mark(NULL, "io");
  {
#ifdef __cplusplus
    hpcprof::scoped_region guard("block");
#else
    hpcprof_end(hpcprof_begin("block", HPCPROF_THREAD, NULL));
#endif
  }
  hpcprof_push("left open");
}

int main(void) {
  errno = EDOM;
  hpcprof_mark("first", NULL);
  if (errno != EDOM) return 1;
  forms();
  return 0;
}

#endif
