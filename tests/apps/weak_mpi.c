// A serial program that would use MPI if it were there.
#define _GNU_SOURCE
#include <dlfcn.h>

extern int MPI_Init(int*, char***) __attribute__((weak));

int main(void) { return MPI_Init || dlsym(RTLD_DEFAULT, "MPI_Init") || dlsym(RTLD_DEFAULT, "PMPI_Init"); }
