// One thread looks up symbols without pause, while the other forks children that look one up too.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void* look_up(void* unused) {
  while (dlsym(RTLD_DEFAULT, "puts")) {
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, look_up, NULL);
  int status = 0;
  for (int child = 0; child < 300 && !status; ++child) {
    if (!fork()) alarm(20), _exit(!dlsym(RTLD_DEFAULT, "puts"));
    wait(&status);
  }
  _exit(status != 0);
}
