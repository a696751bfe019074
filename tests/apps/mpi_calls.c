// Every kind of MPI call, on 4 ranks, with sizes and tags that tell them apart. It checks its own results.
#include <assert.h>
#include <mpi.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
static int rank, left, right;
static int out[64], in[256];

static void blocking(void) {
  MPI_Status status;
  if (rank == 0) {
    MPI_Send(out, 3, MPI_INT, 1, 10, WORLD);
    MPI_Ssend(out, 4, MPI_INT, 1, 10, WORLD);
    MPI_Send(out, 5, MPI_INT, 1, 11, WORLD);
    MPI_Send(out, 6, MPI_INT, 1, 12, WORLD);
    MPI_Send(out, 7, MPI_INT, MPI_PROC_NULL, 13, WORLD);
  } else if (rank == 1) {
    MPI_Recv(in, 64, MPI_INT, 0, 10, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    assert(status.MPI_SOURCE == 0 && status.MPI_TAG == 10);
    MPI_Probe(0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in, 64, MPI_INT, 0, 11, WORLD, MPI_STATUS_IGNORE);
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, 12, WORLD, &message, &status);
    MPI_Mrecv(in, 6, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Recv(in, 64, MPI_INT, MPI_PROC_NULL, 13, WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(WORLD);
  MPI_Sendrecv(out, 1 + rank, MPI_INT, right, 14, in, 64, MPI_INT, left, 14, WORLD, MPI_STATUS_IGNORE);
  assert(in[0] == left);
}

// Each way of completing gets three receives and three small sends, to which libraries give one and the same handle.
static void nonblocking(void) {
  for (int way = 0; way < 8; ++way) {
    MPI_Request requests[6];
    int flag = 0, index, done = 0, indices[6], count;
    for (int i = 0; i < 3; ++i) MPI_Irecv(in + 64 * i, 64, MPI_INT, left, 20 + way, WORLD, &requests[i]);
    for (int i = 0; i < 3; ++i) MPI_Isend(out, i + 1, MPI_INT, right, 20 + way, WORLD, &requests[3 + i]);
    while (done < 6) {
      usleep(1000);
      switch (way) {
        case 0:
          MPI_Wait(&requests[5 - done++], MPI_STATUS_IGNORE);
          break;
        case 1:
          MPI_Waitall(done = 6, requests, MPI_STATUSES_IGNORE);
          break;
        case 2:
          MPI_Waitany(6, requests, &index, MPI_STATUS_IGNORE), ++done;
          break;
        case 3:
          MPI_Waitsome(6, requests, &count, indices, MPI_STATUSES_IGNORE), done += count;
          break;
        case 4:
          MPI_Test(&requests[done], &flag, MPI_STATUS_IGNORE), done += flag;
          break;
        case 5:
          MPI_Testall(6, requests, &flag, MPI_STATUSES_IGNORE), done = 6 * flag;
          break;
        case 6:
          MPI_Testany(6, requests, &index, &flag, MPI_STATUS_IGNORE), done += flag;
          break;
        case 7:
          MPI_Testsome(6, requests, &count, indices, MPI_STATUSES_IGNORE), done += count;
          break;
      }
    }
  }
}

static void persistent_and_cancelled(void) {
  MPI_Request requests[2];
  MPI_Recv_init(in, 64, MPI_INT, MPI_ANY_SOURCE, 30, WORLD, &requests[0]);
  MPI_Send_init(out, 9, MPI_INT, right, 30, WORLD, &requests[1]);
  for (int step = 0; step < 3; ++step) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);  // inactive
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);

  MPI_Irecv(in, 64, MPI_INT, left, 31, WORLD, &requests[0]);
  MPI_Irecv(in + 64, 64, MPI_INT, left, 31, WORLD, &requests[1]);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
  MPI_Send(out, 2, MPI_INT, right, 31, WORLD);
  MPI_Wait(&requests[1], MPI_STATUS_IGNORE);

  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, right, 32, WORLD) != MPI_SUCCESS);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Sendrecv_replace(in, 2, MPI_INT, right, 32, left, 32, WORLD, MPI_STATUS_IGNORE);
}

static void collectives(void) {
  int counts[4] = {1, 2, 3, 4}, offsets[4] = {0, 8, 16, 24}, mine[4] = {rank + 1, rank + 1, rank + 1, rank + 1};
  MPI_Datatype pair;
  MPI_Type_vector(2, 1, 3, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Bcast(in, 5, pair, 2, WORLD);
  double sum = rank;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  assert(sum == 6);
  MPI_Reduce(out, in, 3, MPI_INT, MPI_SUM, 1, WORLD);
  MPI_Scan(out, in, 2, MPI_INT, MPI_SUM, WORLD);
  // Arguments that MPI ignores on a rank are invalid there.
  if (rank == 3) {
    MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, 2, MPI_INT, 3, WORLD);
    MPI_Scatterv(out, counts, offsets, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, 3, WORLD);
  } else {
    MPI_Gather(out, 2, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, 3, WORLD);
    MPI_Scatterv(NULL, NULL, NULL, MPI_DATATYPE_NULL, in, rank + 1, MPI_INT, 3, WORLD);
  }
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, offsets, MPI_INT, WORLD);
  MPI_Alltoall(out, 3, MPI_INT, in, 3, MPI_INT, WORLD);
  MPI_Alltoallv(out, counts, offsets, MPI_INT, in, mine, offsets, MPI_INT, WORLD);
  MPI_Datatype shorts[4] = {MPI_SHORT, MPI_SHORT, MPI_SHORT, MPI_SHORT};
  MPI_Alltoallw(out, counts, offsets, shorts, in, mine, offsets, shorts, WORLD);
  MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
  MPI_Request request;
  MPI_Iallreduce(out, in, 7, MPI_INT, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
  MPI_Allreduce_c(out, in, 11, MPI_INT, MPI_SUM, WORLD);
  MPI_Bcast_init(in, 13, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
  for (int step = 0; step < 2; ++step) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
#endif
}

// Each communicator is marked by an MPI_Exscan with a count of its own.
static void communicators(void) {
  MPI_Comm first, second, half, inter, merged, ring, grouped, none;
  MPI_Comm_dup(WORLD, &first);
  MPI_Exscan(out, in, 1, MPI_INT, MPI_SUM, first);
  MPI_Comm_free(&first);
  MPI_Request request;
  MPI_Comm_idup(WORLD, &second, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Exscan(out, in, 2, MPI_INT, MPI_SUM, second);
  MPI_Comm_split(WORLD, rank ? MPI_UNDEFINED : 0, 0, &none);
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);  // 2, 0 and 3, 1
  MPI_Exscan(out, in, 3, MPI_INT, MPI_SUM, half);
  MPI_Sendrecv(out, 1, MPI_INT, rank / 2, 40, in, 1, MPI_INT, MPI_ANY_SOURCE, 40, half, MPI_STATUS_IGNORE);
  MPI_Intercomm_create(half, 0, WORLD, rank % 2 ? 2 : 3, 41, &inter);
  MPI_Sendrecv(out, 1, MPI_INT, 1 - rank / 2, 42, in, 1, MPI_INT, 1 - rank / 2, 42, inter, MPI_STATUS_IGNORE);
  MPI_Intercomm_merge(inter, rank % 2, &merged);
  MPI_Exscan(out, in, 4, MPI_INT, MPI_SUM, merged);
  int size = 4, periodic = 1, chosen[3] = {3, 0, 1};
  MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
  MPI_Neighbor_alltoall(out, 5, MPI_INT, in, 5, MPI_INT, ring);
  if (rank != 2) {
    MPI_Group all, some;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 3, chosen, &some);
    MPI_Comm_create_group(WORLD, some, 43, &grouped);
    MPI_Exscan(out, in, 5, MPI_INT, MPI_SUM, grouped);
  }
}

static void one_sided_and_files(const char* path) {
  MPI_Win window;
  int* base;
  MPI_Win_allocate(256, sizeof(int), MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 6, MPI_INT, right, 0, 6, MPI_INT, window);
  MPI_Win_fence(0, window);
  assert(base[0] == left);
  MPI_Win_free(&window);
  MPI_File file;
  MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, rank * 32, out, 8, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(WORLD);
  MPI_File_read_at(file, rank * 32, in, 4, MPI_INT, MPI_STATUS_IGNORE);
  assert(in[0] == rank);
  MPI_File_close(&file);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  left = (rank + 3) % 4;
  right = (rank + 1) % 4;
  out[0] = rank;
  blocking();
  nonblocking();
  persistent_and_cancelled();
  collectives();
  communicators();
  one_sided_and_files(argv[1]);
  MPI_Finalize();
  return 0;
}
