// A stand-in for NCCL, or with -DRCCL for RCCL, that moves no data. It follows the real library in when handles and
// hashes appear, and in its NVTX ranges. Where the real one would log an error or read freed memory, it aborts.
// Ranks do not talk, so a split takes it that the colour is the rank's parity.
#include "nccl.h"

#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

struct Communicator {
  int alive, blocking;
  int busy_polls;  // a non-blocking job ends when it has been polled this often
  uint64_t hash, final_hash;
  int size, rank, device, children;
  Comm child, *child_place;
  Comm next;  // in a group, or among the destroyed
};

typedef struct {
  uint64_t hash;
  int size, rank, device;
} Membership;

static __thread int current_device, group_depth, group_has_work;
static __thread Comm group_jobs;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Comm destroyed;
static void (*on_launch)(void);

void standin_set_device(int device) { current_device = device; }
void standin_on_launch(void (*launch)(void)) { on_launch = launch; }

#ifdef RCCL
static void push(const char* name, const void* data, size_t size) {}
static void pop(const void* data, size_t size) {}
#else
static void push(const char* name, const void* data, size_t size) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  nvtxPayloadData_t payload = {NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, size, data};
  nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = sizeof attributes};
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, name);
  if (data) {
    attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    attributes.reserved0 = 1;
    attributes.payload.ullValue = (uintptr_t)&payload;
  }
  nvtxDomainRangePushEx(domain, &attributes);
}

static void pop(const void* data, size_t size) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  nvtxPayloadData_t payload = {NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, size, data};
  data ? nvtxRangePopPayload(domain, &payload, 1) : nvtxDomainRangePop(domain);
}
#endif

static int leave(int result) {
  pop(NULL, 0);
  return result;
}

static uint64_t combine(uint64_t hash, uint64_t value) { return (hash + value + 1) * 0x100000001b3; }

// Addresses come round again, as they do from malloc.
static Comm make(uint64_t hash, int size, int rank, int device, int blocking) {
  pthread_mutex_lock(&mutex);
  Comm comm = destroyed ? destroyed : malloc(sizeof *comm);
  if (destroyed) destroyed = destroyed->next;
  pthread_mutex_unlock(&mutex);
  *comm = (struct Communicator){1, blocking, .final_hash = hash, .size = size, .rank = rank, .device = device};
  return comm;
}

static void finish_job(Comm comm) {
  comm->hash = comm->final_hash;
  if (comm->child) {
    comm->child->hash = comm->child->final_hash;
    *comm->child_place = comm->child;
    comm->child = NULL;
  }
}

static int start_job(Comm comm) {
  if (group_depth) {
    comm->next = group_jobs;
    group_jobs = comm;
    return kSuccess;
  }
  if (comm->blocking) finish_job(comm);
  comm->busy_polls = comm->blocking ? 0 : 3;
  return comm->blocking ? kSuccess : kInProgress;
}

int ncclGetVersion(int* version) {
  *version = 22707;
  return kSuccess;
}

int ncclGroupStart(void) {
  push(__func__, NULL, 0);
  ++group_depth;
  return leave(kSuccess);
}

int ncclGroupEnd(void) {
  push(__func__, NULL, 0);
  if (!group_depth) return leave(kInvalidUsage);
  if (--group_depth) return leave(kSuccess);
  for (; group_jobs; group_jobs = group_jobs->next) start_job(group_jobs);
  if (group_has_work && on_launch) on_launch();
  group_has_work = 0;
  return leave(kSuccess);
}

static int init(const char* name, Comm* made, int size, const UniqueId* id, int rank, const Config* config) {
  push(name, NULL, 0);
  if (!made || !id || rank < 0 || rank >= size) return leave(kInvalidArgument);
  uint64_t hash = 0;
  for (size_t at = 0; at < sizeof *id; ++at) hash = combine(hash, id->bytes[at]);
  *made = make(hash, size, rank, current_device, !config || config->blocking);
  const int result = start_job(*made);
  pop(&(Membership){(*made)->hash, size, rank, current_device}, sizeof(Membership));
  return result;
}

int ncclCommInitRank(Comm* made, int size, UniqueId id, int rank) {
  return init(__func__, made, size, &id, rank, NULL);
}

int ncclCommInitRankConfig(Comm* made, int size, UniqueId id, int rank, Config* config) {
  return init(__func__, made, size, &id, rank, config);
}

int ncclCommInitRankScalable(Comm* made, int size, int rank, int id_count, UniqueId* ids, Config* config) {
  return init(__func__, made, size, ids, rank, config);
}

int ncclCommInitAll(Comm* made, int size, const int* devices) {
  static int calls;
  push(__func__, NULL, 0);
  if (!made) return leave(kInvalidArgument);
  const struct {
    uint64_t hash;
    int size;
  } fields = {combine(combine(0, getpid()), ++calls), size};
  for (int rank = 0; rank < size; ++rank) {
    finish_job(made[rank] = make(fields.hash, size, rank, devices ? devices[rank] : rank, 1));
  }
  pop(&fields, sizeof fields);
  return kSuccess;
}

static int start_child(Comm parent, int color, int size, int rank, Comm* made) {
  const uint64_t hash = combine(combine(parent->hash, ++parent->children), color);
  *made = NULL;
  parent->child = color < 0 ? NULL : make(hash, size, rank, parent->device, parent->blocking);
  parent->child_place = made;
  return start_job(parent);
}

int ncclCommSplit(Comm parent, int color, int key, Comm* made, Config* config) {
  push(__func__, NULL, 0);
  if (!parent) return leave(kInvalidArgument);
  const int result = start_child(parent, color, parent->size / 2, parent->rank / 2, made);
  if (!*made) return leave(result);
  const struct {
    uint64_t hash, parent_hash;
    int size, rank, device, color, key;
  } fields = {(*made)->hash, parent->hash, parent->size, parent->rank, parent->device, color, key};
  pop(&fields, sizeof fields);
  return result;
}

int ncclCommShrink(Comm parent, int* excluded, int count, Comm* made, Config* config, int flags) {
  push(__func__, NULL, 0);
  int rank = parent->rank;
  for (int index = 0; index < count; ++index) rank -= excluded[index] < parent->rank;
  const int result = start_child(parent, 0, parent->size - count, rank, made);
  pop(&(Membership){parent->hash, parent->size, parent->rank, parent->device}, sizeof(Membership));
  return result;
}

int ncclCommDestroy(Comm comm) {
  push(__func__, comm ? &(Membership){comm->hash, comm->size, comm->rank, comm->device} : NULL, sizeof(Membership));
  if (!comm) return leave(kSuccess);
  pthread_mutex_lock(&mutex);
  *comm = (struct Communicator){.next = destroyed};
  destroyed = comm;
  pthread_mutex_unlock(&mutex);
  return leave(kSuccess);
}

int ncclCommGetAsyncError(Comm comm, int* state) {
  if (!comm || !comm->alive) abort();
  if (comm->busy_polls && --comm->busy_polls == 0) finish_job(comm);
  *state = comm->busy_polls ? kInProgress : kSuccess;
  return kSuccess;
}

int pncclCommGetAsyncError(Comm comm, int* state) __attribute__((alias("ncclCommGetAsyncError")));

static int answer(const char* name, Comm comm, const int* field, int* value) {
  push(name, NULL, 0);
  if (!comm || !comm->alive || !comm->hash || comm->busy_polls) abort();
  *value = *field;
  return leave(kSuccess);
}

int ncclCommCount(Comm comm, int* size) { return answer(__func__, comm, &comm->size, size); }
int ncclCommUserRank(Comm comm, int* rank) { return answer(__func__, comm, &comm->rank, rank); }
int ncclCommCuDevice(Comm comm, int* device) { return answer(__func__, comm, &comm->device, device); }

// `third` is the root or the peer, and otherwise the reduction, or absent.
static int transfer(const char* name, size_t count, int type, Comm comm, int fields_count, int third) {
  static const size_t sizes[kTypeCount] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  const int typed = type >= 0 && type < kTypeCount;
  const uint64_t fields[] = {comm ? comm->hash : 0, typed ? count * sizes[type] : 0, third};
#ifdef BEFORE_2_25
  push(name, fields + 1, 8 * (fields_count - 1));
#else
  push(name, fields, 8 * fields_count);
#endif
  if (!comm || !comm->alive || !typed || third < 0 || third >= comm->size) return leave(kInvalidArgument);
  group_has_work = group_depth > 0;
  if (!group_depth && on_launch) on_launch();
  return leave(comm->blocking || group_depth ? kSuccess : kInProgress);
}

int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 3, op);
}

int ncclReduceScatter(const void* in, void* out, size_t count, int type, int op, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 3, op);
}

int ncclAllGather(const void* in, void* out, size_t count, int type, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 2, 0);
}

int ncclBroadcast(const void* in, void* out, size_t count, int type, int root, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 3, root);
}

int ncclReduce(const void* in, void* out, size_t count, int type, int op, int root, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 3, root);
}

int ncclSend(const void* in, size_t count, int type, int peer, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 3, peer);
}

int ncclRecv(void* out, size_t count, int type, int peer, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 3, peer);
}

#ifdef RCCL
int ncclAllToAllv(const void* in, const size_t* send_counts, const size_t* send_offsets, void* out,
                  const size_t* receive_counts, const size_t* receive_offsets, int type, Comm comm, void* stream) {
  if (!comm) return kInvalidArgument;
  ncclGroupStart();
  for (int peer = 0; peer < comm->size; ++peer) {
    ncclSend(in, send_counts[peer], type, peer, comm, stream);
    ncclRecv(out, receive_counts[peer], type, peer, comm, stream);
  }
  return ncclGroupEnd();
}

int ncclAllToAll(const void* in, void* out, size_t count, int type, Comm comm, void* stream) {
  return transfer(__func__, count, type, comm, 2, 0);
}

extern __typeof__(ncclAllToAllv) ncclAlltoAllv __attribute__((alias("ncclAllToAllv")));
#else
// As in VCCL, a fork of NCCL, with one parameter more than RCCL's.
int ncclAlltoAllv(const void* in, const size_t* send_counts, const size_t* send_offsets, void* out,
                  const size_t* receive_counts, const size_t* receive_offsets, const void* relay, int type, Comm comm,
                  void* stream) {
  return stream ? kSuccess : kInvalidArgument;
}
#endif
