// A program that is linked to the stand-in runtime. Its clock_gettime is the one that the probe calls too, so that a
// replay can show recorded times, and STANDIN_DRIFT can make CLOCK_BOOTTIME gain that many parts in a million.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern __thread int64_t pretended_ns;
int play(void);

static int64_t drift, drift_since;

static int64_t real_ns(clockid_t clock) {
  struct timespec now;
  syscall(SYS_clock_gettime, clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

int clock_gettime(clockid_t clock, struct timespec* now) {
  const int64_t node = pretended_ns ?: real_ns(CLOCK_MONOTONIC_RAW);
  const int64_t boot = node + 3600000000000 + (node - drift_since) * drift / 1000000;
  const int64_t time = clock == CLOCK_MONOTONIC_RAW ? node : clock == CLOCK_BOOTTIME ? boot : real_ns(clock);
  *now = (struct timespec){time / 1000000000, time % 1000000000};
  return 0;
}

int main(void) {
  drift_since = real_ns(CLOCK_MONOTONIC_RAW);
  drift = atoi(getenv("STANDIN_DRIFT") ?: "0");
  return play();
}
