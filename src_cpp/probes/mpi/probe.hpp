// The MPI probe.
#pragma once

namespace hpcprof::mpi {

void install();
void install_fortran_entries();

// Where the Fortran program made the call that its MPI bindings are now serving on this thread; null outside of one.
extern __thread __attribute__((tls_model("initial-exec"))) const void* fortran_site;

}  // namespace hpcprof::mpi
