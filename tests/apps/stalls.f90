! Waits for a message that nobody sends.
program stalls
  use mpi
  implicit none
  integer :: number, error
  call mpi_init(error)
  call mpi_recv(number, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call mpi_finalize(error)
end program
