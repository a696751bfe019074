// Preloaded, a system that lets a process down.
//
// While the file named by STALL_WHILE exists, a write does not return; while that of READ_ONLY_WHILE does, it fails.
// With NO_SHARED_MEMORY set, memfd_create is refused, as by a container's filter of system calls.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int holds(const char* variable) { return getenv(variable) && access(getenv(variable), F_OK) == 0; }

ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  while (holds("STALL_WHILE")) usleep(10000);
  if (holds("READ_ONLY_WHILE")) return errno = EROFS, -1;
  return syscall(SYS_pwrite64, file, data, size, offset);
}

ssize_t pwrite64(int file, const void* data, size_t size, off64_t offset) { return pwrite(file, data, size, offset); }

int memfd_create(const char* name, unsigned flags) {
  if (getenv("NO_SHARED_MEMORY")) return errno = ENOSYS, -1;
  return syscall(SYS_memfd_create, name, flags);
}
