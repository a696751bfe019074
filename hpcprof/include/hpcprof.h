/* Regions, marks, channels and pauses for hpcprof, from C89 or later and from C++.
 *
 * There is nothing to link but, before glibc 2.34, -ldl. In a program that is not profiled each call is one branch.
 * Define HPCPROF_DISABLE to remove that too. Texts are copied, and NULL is the empty name or the default channel.
 */
#ifndef HPCPROF_H
#define HPCPROF_H

#include <stddef.h>
#include <stdint.h>

#if defined(__linux__) && defined(__GNUC__) && !defined(HPCPROF_DISABLE)
#define HPCPROF_ENABLED_
#include <dlfcn.h>
#include <errno.h>
#endif

#ifdef __GNUC__
#define HPCPROF_INLINE_ static __inline__ __attribute__((unused))
#else
#define HPCPROF_INLINE_ static
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Whose work a region encloses. */
typedef enum hpcprof_scope { HPCPROF_THREAD = 0, HPCPROF_PROCESS = 1, HPCPROF_TASK = 2 } hpcprof_scope;

/* An open region. Ending one that is all zeros does nothing. */
typedef struct hpcprof_region {
  uint64_t key;
  uint64_t task;
  int scope;
} hpcprof_region;

/* What the profiler exports under the name "hpcprof_api_v1". Built programs depend on this layout, so it only grows
 * at its end, and `size` tells how far. A text ends at its length or at a zero byte, whichever comes first. */
struct hpcprof_table_v1 {
  size_t size;
  void (*push)(const char* name, size_t length);
  void (*pop)(void);
  uint64_t (*begin)(const char* name, size_t length, const char* channel, size_t channel_length, int scope,
                    uint64_t task);
  void (*end)(uint64_t key, int scope, uint64_t task);
  void (*mark)(const char* name, size_t length, const char* channel, size_t channel_length);
  void (*switch_channel)(const char* channel, size_t length, int on);
  void (*pause)(void);
  void (*resume)(void);
  void (*mark_in_task)(const char* name, size_t length, const char* channel, size_t channel_length, uint64_t task);
};

#define HPCPROF_TERMINATED_ ((size_t)-1)

#ifdef HPCPROF_ENABLED_

/* One for each executable or library: 0 before the first call, then 1 or the table's address. */
extern uintptr_t hpcprof_found_v1_ __attribute__((visibility("hidden")));
__attribute__((weak)) uintptr_t hpcprof_found_v1_;

/* A weak reference would not do: the linker settles it as null in a program that is not position-independent. */
static __attribute__((noinline, cold, unused)) uintptr_t hpcprof_look_(void) {
  const int saved_errno = errno;
  uintptr_t found = (uintptr_t)dlsym(NULL /* RTLD_DEFAULT */, "hpcprof_api_v1");
  if (!found) {
    (void)dlerror();
    found = 1;
  }
  __atomic_store_n(&hpcprof_found_v1_, found, __ATOMIC_RELAXED);
  errno = saved_errno;
  return found;
}

HPCPROF_INLINE_ const struct hpcprof_table_v1* hpcprof_table_(void) {
  uintptr_t found = __atomic_load_n(&hpcprof_found_v1_, __ATOMIC_RELAXED);
  if (__builtin_expect(found == 1, 1)) return NULL;
  if (!found) found = hpcprof_look_();
  return found == 1 ? NULL : (const struct hpcprof_table_v1*)found;
}

#else

HPCPROF_INLINE_ const struct hpcprof_table_v1* hpcprof_table_(void) { return NULL; }

#endif

/* Opens a region of this thread, in the default channel. */
HPCPROF_INLINE_ void hpcprof_push(const char* name) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->push(name, HPCPROF_TERMINATED_);
}

/* Closes the last one that this thread pushed. */
HPCPROF_INLINE_ void hpcprof_pop(void) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->pop();
}

HPCPROF_INLINE_ hpcprof_region hpcprof_begin_(const char* name, int scope, uint64_t task, const char* channel) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  hpcprof_region region;
  region.key = table ? table->begin(name, HPCPROF_TERMINATED_, channel, HPCPROF_TERMINATED_, scope, task) : 0;
  region.task = task;
  region.scope = scope;
  return region;
}

/* Opens a region of this thread, which must end it, or of the process. HPCPROF_TASK needs hpcprof_begin_task, and
 * here means this thread. */
HPCPROF_INLINE_ hpcprof_region hpcprof_begin(const char* name, hpcprof_scope scope, const char* channel) {
  return hpcprof_begin_(name, (int)scope, 0, channel);
}

/* Opens a region of a fibre or coroutine. `task` is any number but 0 that no other live task has. */
HPCPROF_INLINE_ hpcprof_region hpcprof_begin_task(const char* name, uint64_t task, const char* channel) {
  return hpcprof_begin_(name, HPCPROF_TASK, task, channel);
}

HPCPROF_INLINE_ void hpcprof_end(hpcprof_region region) {
  const struct hpcprof_table_v1* table = region.key ? hpcprof_table_() : NULL;
  if (table) table->end(region.key, region.scope, region.task);
}

/* Records a moment. */
HPCPROF_INLINE_ void hpcprof_mark(const char* name, const char* channel) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->mark(name, HPCPROF_TERMINATED_, channel, HPCPROF_TERMINATED_);
}

/* These four act on all threads, and do not nest. */
HPCPROF_INLINE_ void hpcprof_enable_channel(const char* channel) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->switch_channel(channel, HPCPROF_TERMINATED_, 1);
}

HPCPROF_INLINE_ void hpcprof_disable_channel(const char* channel) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->switch_channel(channel, HPCPROF_TERMINATED_, 0);
}

HPCPROF_INLINE_ void hpcprof_pause(void) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->pause();
}

HPCPROF_INLINE_ void hpcprof_resume(void) {
  const struct hpcprof_table_v1* table = hpcprof_table_();
  if (table) table->resume();
}

#ifdef __cplusplus
}

/* Even inside a caller's extern "C". */
extern "C++" {
namespace hpcprof {

/* A region that lasts as long as this object. */
class scoped_region {
 public:
  explicit scoped_region(const char* name, hpcprof_scope scope = HPCPROF_THREAD, const char* channel = NULL)
      : region_(hpcprof_begin(name, scope, channel)) {}
  ~scoped_region() { hpcprof_end(region_); }

 private:
  scoped_region(const scoped_region&);
  scoped_region& operator=(const scoped_region&);

  hpcprof_region region_;
};

} /* namespace hpcprof */
}
#endif

#endif
