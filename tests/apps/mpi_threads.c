// Waves of threads that all send to their own rank at once; then a forked child and the parent each make a call.
// Arguments: waves, threads, messages per thread.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int messages;

static void* exchange(void* argument) {
  int tag = (int)(long)argument, out[64] = {0}, in[64];
  for (int step = 0; step < messages; ++step) {
    MPI_Request requests[2];
    MPI_Irecv(in, 64, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, tag + 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  return NULL;
}

int main(int argc, char** argv) {
  int provided, threads = atoi(argv[2]);
  pthread_t ids[64];
  messages = atoi(argv[3]);
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  if (provided != MPI_THREAD_MULTIPLE) return 1;
  puts("ready");
  fflush(stdout);
  getchar();
  for (int wave = 0; wave < atoi(argv[1]); ++wave) {
    for (long tag = 0; tag < threads; ++tag) pthread_create(&ids[tag], NULL, exchange, (void*)tag);
    for (int tag = 0; tag < threads; ++tag) pthread_join(ids[tag], NULL);
  }
  puts("sent");
  fflush(stdout);
  getchar();
  const pid_t child = fork();
  MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  if (!child) _exit(0);
  waitpid(child, NULL, 0);
  return MPI_Finalize();
}
