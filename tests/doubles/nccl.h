// The functions of the stand-in for NCCL and RCCL.
#pragma once

#include <stddef.h>

typedef struct Communicator* Comm;
typedef struct {
  char bytes[128];
} UniqueId;
typedef struct {
  int blocking;
} Config;

enum { kSuccess = 0, kInvalidArgument = 4, kInvalidUsage = 5, kInProgress = 7 };
enum { kInt8 = 0, kInt64 = 4, kHalf = 6, kFloat = 7, kDouble = 8, kBfloat16 = 9, kFloat8e5m2 = 11, kTypeCount = 12 };

// In place of cudaSetDevice.
void standin_set_device(int device);
// Called where the library would launch a kernel.
void standin_on_launch(void (*launch)(void));

int ncclGetVersion(int* version);
int ncclGroupStart(void);
int ncclGroupEnd(void);

int ncclCommInitRank(Comm* made, int size, UniqueId id, int rank);
int ncclCommInitRankConfig(Comm* made, int size, UniqueId id, int rank, Config* config);
int ncclCommInitRankScalable(Comm* made, int size, int rank, int id_count, UniqueId* ids, Config* config);
int ncclCommInitAll(Comm* made, int size, const int* devices);
int ncclCommSplit(Comm parent, int color, int key, Comm* made, Config* config);
int ncclCommShrink(Comm parent, int* excluded, int count, Comm* made, Config* config, int flags);
int ncclCommDestroy(Comm comm);

int ncclCommGetAsyncError(Comm comm, int* state);
int pncclCommGetAsyncError(Comm comm, int* state);
int ncclCommCount(Comm comm, int* size);
int ncclCommUserRank(Comm comm, int* rank);
int ncclCommCuDevice(Comm comm, int* device);

int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, Comm comm, void* stream);
int ncclReduceScatter(const void* in, void* out, size_t count, int type, int op, Comm comm, void* stream);
int ncclAllGather(const void* in, void* out, size_t count, int type, Comm comm, void* stream);
int ncclBroadcast(const void* in, void* out, size_t count, int type, int root, Comm comm, void* stream);
int ncclReduce(const void* in, void* out, size_t count, int type, int op, int root, Comm comm, void* stream);
int ncclSend(const void* in, size_t count, int type, int peer, Comm comm, void* stream);
int ncclRecv(void* out, size_t count, int type, int peer, Comm comm, void* stream);

// RCCL only.
int ncclAllToAll(const void* in, void* out, size_t count, int type, Comm comm, void* stream);
int ncclAllToAllv(const void* in, const size_t* send_counts, const size_t* send_offsets, void* out,
                  const size_t* receive_counts, const size_t* receive_offsets, int type, Comm comm, void* stream);
