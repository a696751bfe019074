// Uses the stand-in NCCL: `nccl_cases CASE [RANK]`. A job has four ranks.
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../doubles/nccl.h"

static int rank;

// The ids differ in their last byte only.
static UniqueId unique(char number) { return (UniqueId){.bytes[127] = number}; }

static Comm join(char number) {
  Comm comm;
  assert(ncclCommInitRank(&comm, 4, unique(number), rank) == kSuccess);
  return comm;
}

// The size in bytes says which call a row is.
static int reduce(Comm comm, size_t bytes) { return ncclAllReduce(NULL, NULL, bytes, kInt8, 0, comm, NULL); }

static void await(Comm comm) {
  for (int state = kInProgress; state == kInProgress;) ncclCommGetAsyncError(comm, &state);
}

static void operations(void) {
  Comm comm = join(1);
  ncclAllReduce(NULL, NULL, 1000, kFloat, 0, comm, NULL);
  ncclAllGather(NULL, NULL, 10, kDouble, comm, NULL);
  ncclReduceScatter(NULL, NULL, 3000000000, kBfloat16, 0, comm, NULL);
  ncclBroadcast(NULL, NULL, 7, kFloat8e5m2, 2, comm, NULL);
  ncclGroupStart();
  ncclSend(NULL, 5, kHalf, 0, comm, NULL);
  ncclGroupStart();
  ncclSend(NULL, 6, kHalf, 2, comm, NULL);
  ncclRecv(NULL, 7, kHalf, 0, comm, NULL);
  ncclGroupEnd();
  ncclSend(NULL, 8, kHalf, 0, comm, NULL);
  ncclGroupEnd();
  ncclReduce(NULL, NULL, 3, kInt64, 0, 3, comm, NULL);
  int size;
  ncclCommCount(comm, &size);
  ncclCommDestroy(comm);
}

static void family(void) {
  Comm world = join(1), other, half, again, grouped, some, fewer;
  UniqueId ids[] = {unique(2), unique(3)};
  reduce(world, 1);
  ncclCommInitRankScalable(&other, 4, rank, 2, ids, NULL);
  reduce(other, 2);
  ncclCommSplit(world, rank % 2, rank, &half, NULL);
  reduce(half, 3);
  ncclCommSplit(world, rank % 2 ? -1 : 0, rank, &some, NULL);
  if (some) reduce(some, 4);
  ncclGroupStart();
  ncclCommSplit(world, rank % 2, rank, &again, NULL);
  ncclCommInitRank(&grouped, 4, unique(4), rank);
  ncclGroupEnd();
  reduce(again, 5);
  reduce(grouped, 6);
  if (rank != 1) {
    ncclCommShrink(other, (int[]){1}, 1, &fewer, NULL, 0);
    reduce(fewer, 7);
  }
  ncclCommDestroy(world);
  Comm reborn = join(1);
  assert(reborn == world);
  reduce(reborn, 8);
}

static void grouped_init(void) {
  Comm comm;
  ncclGroupStart();
  ncclCommInitRank(&comm, 4, unique(1), rank);
  ncclGroupEnd();
  reduce(comm, 1);
}

// Each child's handle is written late, to memory that is gone by the time that it is used.
static void nonblocking(void) {
  Comm comm, children[2];
  assert(ncclCommInitRankConfig(&comm, 4, unique(1), rank, &(Config){.blocking = 0}) == kInProgress);
  await(comm);
  assert(reduce(comm, 1) == kInProgress);
  for (int index = 0; index < 2; ++index) {
    Comm* place = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ncclCommSplit(comm, rank % 2, rank, place, NULL);
    assert(!*place);
    if (index == 0) await(comm);
    for (int state; !*place;) pncclCommGetAsyncError(comm, &state);  // a poll that the probe does not see
    children[index] = *place;
    mprotect(place, 4096, PROT_NONE);
  }
  reduce(children[0], 2);
  reduce(children[1], 3);
}

static void* drive(void* comm) {
  for (int round = 0; round < 500; ++round) {
    ncclGroupStart();
    reduce(comm, 2);
    ncclGroupEnd();
  }
  return NULL;
}

static void several_gpus(void) {
  Comm comms[3];
  pthread_t threads[3];
  ncclCommInitAll(comms, 3, (int[]){5, 2, 7});
  ncclGroupStart();
  for (int index = 0; index < 3; ++index) reduce(comms[index], 1);
  ncclGroupEnd();
  for (int index = 0; index < 3; ++index) pthread_create(&threads[index], NULL, drive, comms[index]);
  for (int index = 0; index < 3; ++index) pthread_join(threads[index], NULL);
}

static void failures(void) {
  Comm comm = join(1), gone = join(2), never = NULL;
  ncclCommDestroy(gone);
  assert(ncclGroupEnd() == kInvalidUsage);
  assert(ncclCommInitRank(NULL, 4, unique(3), rank) == kInvalidArgument);
  assert(ncclCommInitRankScalable(&never, 4, rank, 1, NULL, NULL) == kInvalidArgument);
  assert(ncclCommInitAll(NULL, 2, NULL) == kInvalidArgument);
  assert(ncclCommSplit(NULL, 0, 0, &never, NULL) == kInvalidArgument);
  assert(reduce(NULL, 1) == kInvalidArgument);
  assert(reduce(gone, 2) == kInvalidArgument);
  assert(ncclAllReduce(NULL, NULL, 3, 99, 0, comm, NULL) == kInvalidArgument);
  assert(ncclSend(NULL, 4, kInt8, 99, comm, NULL) == kInvalidArgument);
  assert(reduce(comm, 5) == kSuccess);
}

static void die(void) { raise(SIGKILL); }

static void killed(void) {
  Comm comm = join(1);
  reduce(comm, 1);
  standin_on_launch(die);
  reduce(comm, 2);
}

static void forked(void) {
  Comm comm = join(1);
  reduce(comm, 1);
  if (fork() == 0) {
    reduce(join(2), 2);
    _exit(0);
  }
  wait(NULL);
  reduce(comm, 3);
}

#ifdef RCCL
static void exchanges(void) {
  Comm comm = join(1);
  const size_t counts[] = {1, 2, 3, 10};
  ncclAllToAll(NULL, NULL, 5, kFloat, comm, NULL);
  ncclAllToAllv(NULL, counts, NULL, NULL, counts, NULL, kDouble, comm, NULL);
  ncclSend(NULL, 1, kInt8, 0, comm, NULL);
}
#endif

int run_case(const char* name, int as_rank) {
  rank = as_rank;
  standin_set_device(rank % 2);
#define CASE(function) \
  if (strcmp(name, #function) == 0) return function(), 0
  CASE(operations);
  CASE(family);
  CASE(grouped_init);
  CASE(nonblocking);
  CASE(several_gpus);
  CASE(failures);
  CASE(killed);
  CASE(forked);
#ifdef RCCL
  CASE(exchanges);
#endif
  return 2;
}

int main(int argc, char** argv) { return run_case(argv[1], argc > 2 ? atoi(argv[2]) : 1); }
