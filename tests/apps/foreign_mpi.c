// An MPI library of an ABI that hpcprof has never met and, with -DPROGRAM, a program for it.
#include <string.h>

int MPI_Barrier(long comm);

#ifdef PROGRAM
int main(void) { return MPI_Barrier(0x123456789) + MPI_Barrier(0x123456789); }
#else
int MPI_Barrier(long comm) { return comm == 0x123456789 ? 21 : 0; }

#ifndef STUB
int PMPI_Init(void) { return 0; }
#endif

int PMPI_Get_library_version(char* text, int* length) {
  *length = (int)strlen(strcpy(text, "Homemade MPI 1.0"));
  return 0;
}
#endif
