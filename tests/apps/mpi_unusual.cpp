// Uses of MPI that are rare but allowed, on one rank. The argument picks one.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

__attribute__((noinline)) void barriers_from_a_deeper_frame() {
  volatile char frame[4096] = {};
  for (int step = 0; step < 10 + frame[0]; ++step) MPI_Barrier(MPI_COMM_WORLD);
}

void throw_error(MPI_Comm*, int*, ...) { throw 1; }

void exception() {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(throw_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  try {
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (int) {
    barriers_from_a_deeper_frame();
  }
}

// The wrappers of frequent calls have frames of another shape than the rest.
void exceptions_in_turn() {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(throw_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  const int one = 1;
  int sum;
  try {
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (int) {
  }
  MPI_Scan(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  try {
    MPI_Ssend(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (int) {
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

void callback() {
  int key;
  const auto at_finalize = [](MPI_Comm, int, void*, void*) { return barriers_from_a_deeper_frame(), 0; };
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

void freed_while_receiving() {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Request send;
  MPI_Send_init(nullptr, 0, MPI_INT, 0, 7, comm, &send);
  std::thread receiver([comm] { MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 7, comm, MPI_STATUS_IGNORE); });
  sleep(1);
  MPI_Comm_free(&comm);
  MPI_Start(&send);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  MPI_Request_free(&send);
  receiver.join();
}

void many_cancels() {
  std::vector<MPI_Request> requests(1001);
  for (MPI_Request& request : requests) MPI_Irecv(nullptr, 0, MPI_INT, 0, 7, MPI_COMM_WORLD, &request);
  for (int index = 0; index < 1000; ++index) {
    MPI_Cancel(&requests[index]);
    MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
  }
  MPI_Send(nullptr, 0, MPI_INT, 0, 7, MPI_COMM_WORLD);
  MPI_Wait(&requests[1000], MPI_STATUS_IGNORE);
}

void no_descriptors_left() {
  rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  std::thread(barriers_from_a_deeper_frame).join();
  setrlimit(RLIMIT_NOFILE, &limit);
}

void short_read() {
  char buffer[1000] = "eight...";
  MPI_File file;
  MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write(file, buffer, 8, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_read_at(file, 0, buffer, sizeof buffer, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

void own_library() {
  Dl_info info;
  dladdr(reinterpret_cast<void*>(MPI_Init), &info);
  std::puts(info.dli_fname);
}

}  // namespace

int main(int argc, char** argv) {
  int provided;
  MPI_Init_thread(&argc, &argv, std::string(argv[1]).find("exception") == 0 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                  &provided);
#define CASE(name) \
  if (argv[1] == std::string(#name)) name()
  CASE(exception);
  CASE(exceptions_in_turn);
  CASE(callback);
  CASE(freed_while_receiving);
  CASE(many_cancels);
  CASE(no_descriptors_left);
  CASE(short_read);
  CASE(own_library);
  return MPI_Finalize();
}
