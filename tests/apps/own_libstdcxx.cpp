// Throws across a recorded call, and prints which libstdc++ it has.
#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>
#include <stdexcept>

int main() {
  MPI_Init(nullptr, nullptr);
  try {
    MPI_Barrier(MPI_COMM_WORLD);
    throw std::runtime_error("__cxa_throw");
  } catch (const std::exception& error) {
    Dl_info found;
    if (dladdr(dlsym(RTLD_DEFAULT, error.what()), &found)) std::puts(found.dli_fname);
  }
  return MPI_Finalize();
}
