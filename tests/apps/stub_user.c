// A plug-in on a serial stub of MPI and, with -DHOST, a real MPI program that opens it with RTLD_DEEPBIND.
#ifdef HOST
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  const int result = ((int (*)(void))dlsym(dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND), "work"))();
  MPI_Finalize();
  return result;
}
#else
int MPI_Barrier(long comm);

int work(void) { return MPI_Barrier(0x123456789); }
#endif
