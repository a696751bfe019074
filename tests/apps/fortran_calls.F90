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
  call special_buffers_and_statuses()
  call MPI_Finalize(error)
contains
  ! What it prints is compared with a run that is not recorded.
  subroutine special_buffers_and_statuses()
#if INTERFACE == 3
    type(MPI_Datatype) :: absolute
    type(MPI_Status) :: status
    type(MPI_File) :: file
#else
    integer :: absolute, status(MPI_STATUS_SIZE), file
#endif
    integer(MPI_ADDRESS_KIND) :: address(1)
    integer, volatile :: bottom(3)
    integer :: gathered(4), matrix(3, 4), count, which

    bottom = [7, 8, 9] * rank
    call MPI_Get_address(bottom, address(1), error)
    call MPI_Type_create_hindexed(1, [3], address, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, copy, error)

    gathered = 0
    gathered(2 * rank + 1:2 * rank + 2) = [1, 2] + 10 * rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, gathered, 2, MPI_INTEGER, copy, error)

    matrix = rank + 1
    call MPI_Bcast(matrix(2, :), 4, MPI_INTEGER, 1, copy, error)

    ! The probe needs a wildcard's status, whether or not the program does.
    got = 0
    call MPI_Irecv(got, 8, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, requests(2), error)
    call MPI_Send(gathered, 3, MPI_INTEGER, other, 7, copy, error)
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE, error)
    call MPI_Irecv(got(5), 4, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, requests(2), error)
    call MPI_Send(gathered(3), 2, MPI_INTEGER, other, 8, copy, error)
    call MPI_Waitany(2, requests, which, status, error)
    call MPI_Get_count(status, MPI_INTEGER, count, error)

    ! A string brings a hidden argument.
    call MPI_File_open(copy, 'by name', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
    call MPI_File_close(file, error)
    if (rank == 0) print '(*(i0, 1x))', bottom, gathered, matrix(:, 4), got, count, error, which
  end subroutine
end program
