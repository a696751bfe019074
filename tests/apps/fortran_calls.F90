! The same calls through each of Fortran's three interfaces to MPI. It checks its own results.
program fortran_calls
#if INTERFACE == 3
  use mpi_f08
#elif INTERFACE == 2
  use mpi
#endif
  implicit none
#if INTERFACE == 1
  include 'mpif.h'
#endif
#if INTERFACE == 3
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: copy
#else
  integer :: requests(2), copy
#endif
  integer :: rank, other, error, step
  integer :: total(1), sent(8), got(8), counts(2), offsets(2)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  other = 1 - rank
  sent = rank
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  do step = 1, 3
    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, copy, error)
    if (total(1) /= 3) error stop 1
  end do
  call MPI_Irecv(got, 8, MPI_INTEGER, other, 5, copy, requests(1), error)
  call MPI_Isend(sent, 6, MPI_INTEGER, other, 5, copy, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  got = -1
  call MPI_Sendrecv(sent(1:8:2), 4, MPI_INTEGER, other, 6, got(2:8:2), 4, MPI_INTEGER, other, 6, copy, &
                    MPI_STATUS_IGNORE, error)
  if (any(got(2:8:2) /= other) .or. any(got(1:7:2) /= -1)) error stop 2
  counts = 2
  offsets = [0, 2]
  call MPI_Alltoallv(sent, counts, offsets, MPI_INTEGER, got, counts, offsets, MPI_INTEGER, copy, error)
  call MPI_Barrier(copy, error)
  call MPI_Finalize(error)
end program
