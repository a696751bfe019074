// The parameter lists of the recorded functions. Each picks out what the probe needs, and gives a wrapper its type.
#pragma once

#include "probes/nccl/calls.hpp"

namespace hpcprof::nccl::shapes {

using Stream = void*;
using Config = void*;
using Window = void*;

inline void data(Arguments& out, size_t count, int datatype, Comm comm, int peer = -1) {
  out.count = count;
  out.datatype = datatype;
  out.comm = comm;
  out.peer = peer;
}

inline void reduction(Arguments& out, const void*, void*, size_t count, int datatype, int, Comm comm, Stream) {
  data(out, count, datatype, comm);
}

inline void exchange(Arguments& out, const void*, void*, size_t count, int datatype, Comm comm, Stream) {
  data(out, count, datatype, comm);
}

inline void uneven_exchange(Arguments& out, const void*, const size_t* send_counts, const size_t*, void*, const size_t*,
                            const size_t*, int datatype, Comm comm, Stream) {
  data(out, 0, datatype, comm);
  out.send_counts = send_counts;
}

inline void rooted(Arguments& out, const void*, void*, size_t count, int datatype, int root, Comm comm, Stream) {
  data(out, count, datatype, comm, root);
}

inline void rooted_reduction(Arguments& out, const void*, void*, size_t count, int datatype, int, int root, Comm comm,
                             Stream) {
  data(out, count, datatype, comm, root);
}

// The same four with a pointer after the stream: a configuration, or RCCL's bias.
inline void configured_reduction(Arguments& out, const void*, void*, size_t count, int datatype, int, Comm comm, Stream,
                                 const void*) {
  data(out, count, datatype, comm);
}

inline void configured_exchange(Arguments& out, const void*, void*, size_t count, int datatype, Comm comm, Stream,
                                const void*) {
  data(out, count, datatype, comm);
}

inline void configured_rooted(Arguments& out, const void*, void*, size_t count, int datatype, int root, Comm comm,
                              Stream, const void*) {
  data(out, count, datatype, comm, root);
}

inline void configured_rooted_reduction(Arguments& out, const void*, void*, size_t count, int datatype, int, int root,
                                        Comm comm, Stream, const void*) {
  data(out, count, datatype, comm, root);
}

template <class Buffer>
void one_buffer(Arguments& out, Buffer*, size_t count, int datatype, int peer, Comm comm, Stream) {
  data(out, count, datatype, comm, peer);
}

inline void put(Arguments& out, const void*, size_t count, int datatype, int peer, Window, size_t, int, int, unsigned,
                Comm comm, Stream) {
  data(out, count, datatype, comm, peer);
}

inline void signal(Arguments& out, int peer, int, int, unsigned, Comm comm, Stream) { data(out, 0, -1, comm, peer); }
inline void wait_signal(Arguments& out, int, void*, Comm comm, Stream) { out.comm = comm; }
inline void nothing(Arguments&) {}
inline void simulation(Arguments&, void*) {}
inline void handle(Arguments& out, Comm comm) { out.comm = comm; }
inline void flagged_handle(Arguments& out, Comm comm, int) { out.comm = comm; }

// A reference here is a value in the wrapper.
inline void init(Arguments& out, Comm* created, int size, const UniqueId& id, int rank) {
  out.created = created;
  out.size = size;
  out.id = &id;
  out.rank = rank;
}

inline void configured_init(Arguments& out, Comm* created, int size, const UniqueId& id, int rank, Config) {
  init(out, created, size, id, rank);
}

inline void scalable_init(Arguments& out, Comm* created, int size, int rank, int id_count, UniqueId* ids, Config) {
  if (ids && id_count > 0) init(out, created, size, *ids, rank);
}

inline void init_all(Arguments& out, Comm* created, int size, const int* devices) {
  out.created = created;
  out.size = size;
  out.devices = devices;
}

inline void split(Arguments& out, Comm parent, int color, int, Comm* created, Config) {
  out.comm = parent;
  out.color = color;
  out.created = created;
}

inline void shrink(Arguments& out, Comm parent, int* excluded, int excluded_count, Comm* created, Config, int) {
  out.comm = parent;
  out.excluded = excluded;
  out.excluded_count = excluded_count;
  out.created = created;
}

inline void grow(Arguments& out, Comm parent, int, const UniqueId*, int, Comm* created, Config) {
  out.comm = parent;
  out.created = created;
}

}  // namespace hpcprof::nccl::shapes
