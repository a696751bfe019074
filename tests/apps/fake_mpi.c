// Two functions with the names and arguments of MPI's, for a CPU that has no MPI here; with -DPROGRAM, their user.
// Its MPI_Sendrecv checks that all twelve arguments come through.
#ifdef PROGRAM
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int*, char***);

static const char* owner(void* function) {
  Dl_info info;
  return dladdr1(function, &info, NULL, 0) ? info.dli_fname : "nobody";
}

int main(int argc, char** argv) {
  int status[5];
  int (*sendrecv)(void*, int, int, int, int, void*, int, int, int, int, int, int*) =
      dlsym(dlopen(argv[1], RTLD_NOW), "MPI_Sendrecv");
  printf("%s\n%s\n", owner(MPI_Init), owner(sendrecv));
  if (dlsym(RTLD_NEXT, "puts") != puts) return 1;
  return MPI_Init(&argc, &argv) + sendrecv((void*)1, 2, 3, 0, 5, (void*)6, 7, 8, 0, 10, 0x44000000, status);
}
#else
int PMPI_Init;

int MPI_Init(int* argc, char*** argv) { return *argc == 2 && *argv ? 0 : 1; }

int MPI_Sendrecv(void* a, int b, int c, int d, int e, void* f, int g, int h, int i, int j, int comm, int* status) {
  return status && comm == 0x44000000 ? (int)(long)a + b + c + d + e + (int)(long)f + g + h + i + j : 0;
}
#endif
