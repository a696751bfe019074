// Threads that block in every way, and count what they would not see without a tracer. SIGTERM ends it.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_int woken, strays, sent, handled, ending;
static char megabyte[1 << 20];

static void on_stray(int number) { strays += number != 0; }
static void on_queued(int number) { handled += number != 0; }

static void* in_epoll(void* unused) {
  struct epoll_event event;
  epoll_wait(epoll_create1(0), &event, 1, -1);
  return ++woken, unused;
}

static void* in_and_out_of_epoll(void* unused) {
  struct epoll_event event;
  const int set = epoll_create1(0);
  for (;;) {
    for (volatile int i = 0; i < 300000; ++i) continue;
#ifdef __x86_64__
    woken += epoll_wait(set, &event, 1, 1) != 0;
#endif
  }
  return unused;
}

static void* in_write(void* unused) {
  int ends[2];
  return woken += pipe(ends) || write(ends[1], megabyte, sizeof megabyte), unused;
}

static void* in_receive(void* unused) {
  int ends[2];
  const struct timeval limit = {1000, 0};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  recv(ends[0], megabyte, 1, 0);
  return ++woken, unused;
}

static void* in_sleep(void* unused) { return sleep(1000), ++woken, unused; }
static void* in_poll(void* unused) { return poll(NULL, 0, 1000000), ++woken, unused; }

static void* signalling_itself(void* unused) {
  while (!ending) ++sent, pthread_kill(pthread_self(), SIGRTMIN);
  return unused;
}

int main(int argc, char** argv) {
  prctl(PR_SET_PTRACER, getppid());
  if (argc > 1 && !strcmp(argv[1], "private")) prctl(PR_SET_DUMPABLE, 0);
  for (int number = 1; number < 32; ++number) signal(number, on_stray);
  signal(SIGRTMIN, on_queued);
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, NULL);
  void* (*work[])(void*) = {in_epoll, in_and_out_of_epoll, in_write, in_receive, in_sleep, in_poll, signalling_itself};
  pthread_t thread;
  for (size_t i = 0; i < sizeof work / sizeof *work; ++i) pthread_create(&thread, NULL, work[i], NULL);
  puts("ready");
  fflush(stdout);
  while (sigwaitinfo(&term, NULL) < 0) ++woken;
  ending = 1;
  pthread_join(thread, NULL);
  printf("woken %d, stray signals %d, lost signals %d\n", woken, strays, sent - handled);
}
