// What each kind of call records. api.hpp says which function has which handler.
#pragma once

#include "probes/opencl/invocation.hpp"
#include "probes/opencl/memory.hpp"

namespace hpcprof::opencl::handlers {

constexpr size_t kNoImage = 0;

template <class Call>
void plain(Call& call) {
  call.proceed();
}

template <class Call>
void wait(Call& call) {
  call.row.waits = 1;
  call.proceed();
}

// Queues

// Tries `with_profiling` first, if there is a disguise for it. A refusal is followed by the application's own request.
template <class Call, class Properties>
void create_disguised(Call& call, Properties with_profiling, const Disguise* disguise) {
  call.begin();
  if (disguise)
    call.result = call.next(call.template at<0>(), call.template at<1>(), with_profiling, call.template at<3>());
  if (!call.result) {
    disguise = nullptr;
    call.forward();
  }
  call.end();
  if (call.result) add_queue(call.thread, call.result, disguise);
}

template <class Call>
void create_queue(Call& call) {
  const Ulong flags = call.template at<2>();
  const Disguise disguise{};
  create_disguised(call, flags | kQueueProfiling, wants_profiling(flags) ? &disguise : nullptr);
}

template <class Call>
void create_queue_from_list(Call& call) {
  Disguise disguise;
  PropertyList list;
  const bool wanted = wants_profiling(call.template at<2>(), disguise, list);
  create_disguised(call, list.words, wanted ? &disguise : nullptr);
}

// Our events may be all that would keep the queue alive. On some runtimes the release also waits for it.
template <class Call>
void release_queue(Call& call) {
  collect_all(call.thread);
  call.begin();
  call.forward();
  collect_all(call.thread);
  call.end();
}

inline void query_queue(Invocation<Int(Queue, HPCPROF_CL_QUERY)>& call) {
  const Uint name = call.at<1>();
  const Pointer answer = call.at<3>();
  Disguise disguise;
  const bool disguised =
      (name == kQueueProperties || name == kQueuePropertiesArray) && is_disguised(call.at<0>(), &disguise);
  if (disguised && name == kQueuePropertiesArray && disguise.has_list) {
    Size bytes = 0;
    call.result = call.next(call.at<0>(), name, 0, nullptr, &bytes);  // a runtime before OpenCL 3.0 refuses
    if (call.result != kSuccess) return;
    bytes = disguise.list.count * sizeof(Ulong);
    if (answer && call.at<2>() < bytes) {
      call.result = kInvalidValue;
      return;
    }
    if (answer) std::memcpy(answer, disguise.list.words, bytes);
    if (call.at<4>()) *call.at<4>() = bytes;
  } else if (call.forward() && disguised && name == kQueueProperties && answer) {
    Ulong flags;
    std::memcpy(&flags, answer, sizeof flags);
    flags &= ~Ulong{kQueueProfiling};
    std::memcpy(answer, &flags, sizeof flags);
  }
}

inline void query_times(Invocation<Int(Event, HPCPROF_CL_QUERY)>& call) {
  if (call.at<0>() && is_disguised(query<Queue>(library.clGetEventInfo, call.at<0>(), kEventQueue))) {
    call.result = kProfilingNotAvailable;
  } else {
    call.forward();
  }
}

// Polling is a way to wait.
inline void query_event(Invocation<Int(Event, HPCPROF_CL_QUERY)>& call) {
  if (!call.forward() || call.at<1>() != kEventStatus || !call.at<3>()) return;
  Int status;
  std::memcpy(&status, call.at<3>(), sizeof status);
  if (status <= kComplete) collect_all(call.thread);
}

// Kernels

inline Work kernel_work(Kernel kernel, Uint dimensions, Sizes grid, Sizes block) {
  Work work{};
  work.kind = Work::Kind::kKernel;
  work.kernel = kernel;
  for (Uint axis = 0; axis < 3; ++axis) {
    work.grid[axis] = axis >= dimensions ? 1 : grid ? grid[axis] : 0;
    work.block[axis] = !block ? 0 : axis >= dimensions ? 1 : static_cast<uint32_t>(block[axis]);
  }
  return work;
}

template <class Call>
void launch(Call& call) {
  call.enqueue([&](const Issue& issue) {
    follow(call.thread, issue,
           kernel_work(call.template at<1>(), call.template at<2>(), call.template at<4>(), call.template at<5>()));
  });
}

template <class Call>
void launch_task(Call& call) {
  const Size one = 1;
  call.enqueue(
      [&](const Issue& issue) { follow(call.thread, issue, kernel_work(call.template at<1>(), 1, &one, &one)); });
}

template <class Call>
void launch_native(Call& call) {
  static Name name{"(native kernel)"};
  const Size one = 1;
  Work work = kernel_work(nullptr, 1, &one, &one);
  work.name = &name;
  call.enqueue([&](const Issue& issue) { follow(call.thread, issue, work); });
}

// Copies

inline void follow_copy(ApiCall& call, const Issue& issue, Direction direction, Size bytes) {
  Work work{};
  work.kind = Work::Kind::kCopy;
  work.name = &call.name;
  work.bytes = static_cast<int64_t>(bytes);
  work.direction = direction;
  follow(call.thread, issue, work);
}

inline Size volume(Size size) { return size; }
inline Size volume(Sizes region) { return region[0] * region[1] * region[2]; }

// `kExtent` is a size or a region: in bytes, or in pixels of the image at `kImage`.
template <size_t kExtent, size_t kImage, class Call>
Size bytes_of(Call& call) {
  Size unit = 1;
  if constexpr (kImage != kNoImage)
    unit = query<Size>(library.clGetImageInfo, call.template at<kImage>(), kImageElementSize);
  return unit * volume(call.template at<kExtent>());
}

template <Direction kDirection, size_t kExtent, size_t kImage = kNoImage, class Call>
void copy(Call& call) {
  if constexpr (kDirection == Direction::kHostToDevice || kDirection == Direction::kDeviceToHost) {
    call.row.waits = call.template at<2>() != 0;
  }
  call.enqueue([&](const Issue& issue) { follow_copy(call, issue, kDirection, bytes_of<kExtent, kImage>(call)); });
}

template <class Call>
void copy_svm(Call& call) {
  call.row.waits = call.template at<1>() != 0;
  const bool to_device = find_svm(call.template at<2>()).bytes, from_device = find_svm(call.template at<3>()).bytes;
  const Direction direction = from_device ? (to_device ? Direction::kDeviceToDevice : Direction::kDeviceToHost)
                                          : (to_device ? Direction::kHostToDevice : Direction::kHostToHost);
  call.enqueue([&](const Issue& issue) { follow_copy(call, issue, direction, call.template at<4>()); });
}

// Where the device works in the host's memory, a mapping only hands over a pointer.
inline void follow_map(ApiCall& call, const Issue& issue, Memory object, Pointer pointer, Ulong flags, Size bytes) {
  if (issue.stream.device && issue.stream.device->shares_host_memory) return;
  if (!(flags & kMapInvalidate)) follow_copy(call, issue, Direction::kDeviceToHost, bytes);
  add_mapping(call.thread, object, pointer, flags & (kMapWrite | kMapInvalidate) ? static_cast<int64_t>(bytes) : 0);
}

inline void follow_unmap(ApiCall& call, const Issue& issue, Memory object, Pointer pointer) {
  if (const int64_t bytes = take_mapping(object, pointer)) {
    follow_copy(call, issue, Direction::kHostToDevice, static_cast<Size>(bytes));
  }
}

template <size_t kExtent, size_t kImage = kNoImage, class Call>
void map(Call& call) {
  call.row.waits = call.template at<2>() != 0;
  call.enqueue([&](const Issue& issue) {
    follow_map(call, issue, call.template at<1>(), call.result, call.template at<3>(), bytes_of<kExtent, kImage>(call));
  });
}

template <class Call>
void unmap(Call& call) {
  call.enqueue([&](const Issue& issue) { follow_unmap(call, issue, call.template at<1>(), call.template at<2>()); });
}

template <class Call>
void map_svm(Call& call) {
  call.row.waits = call.template at<1>() != 0;
  const Pointer pointer = call.template at<3>();
  call.enqueue([&](const Issue& issue) {
    const Allocation allocation = find_svm(pointer);
    if (!allocation.bytes || allocation.fine_grain) return;
    follow_map(call, issue, nullptr, pointer, call.template at<2>(), call.template at<4>());
  });
}

template <class Call>
void unmap_svm(Call& call) {
  call.enqueue([&](const Issue& issue) { follow_unmap(call, issue, nullptr, call.template at<1>()); });
}

// Allocations

inline void write_allocation(ApiCall& call, MemoryAction action, const Allocation& allocation) {
  MemoryAllocationRow row;
  row.start = call.row.start;
  row.end = call.row.end;
  row.name = call.row.name;
  row.tid = call.row.tid;
  row.correlation = call.row.correlation;
  row.device = allocation.device;
  row.bytes = allocation.bytes;
  row.action = action;
  row.address = allocation.address;
  call.thread.write(row, TimeUnit::kNodeNs);
}

inline void record_object(ApiCall& call, Context context, Memory object) {
  const auto bytes = static_cast<int64_t>(query<Size>(library.clGetMemObjectInfo, object, kMemorySize));
  const Allocation allocation{key_of(object), bytes, device_number(call.thread, context), false};
  write_allocation(call, MemoryAction::kAllocate, allocation);
  add_object(call.thread, object, allocation);
}

template <class Call>
void create_memory(Call& call) {
  if (call.proceed()) record_object(call, call.template at<0>(), call.result);
}

template <size_t kFlags, size_t kHostPointer, class Call>
void create_buffer(Call& call) {
  const bool views_svm =
      (call.template at<kFlags>() & kMemoryUsesHostPointer) && find_svm(call.template at<kHostPointer>()).bytes;
  if (call.proceed() && !views_svm) record_object(call, call.template at<0>(), call.result);
}

template <class Call>
void create_image(Call& call) {
  const ImageDescription* description = call.template the<const ImageDescription*>();
  if (call.proceed() && !description->storage) record_object(call, call.template at<0>(), call.result);
}

// On some runtimes an event keeps the objects of its command alive, so ours go first.
inline void release_memory(Invocation<Int(Memory)>& call) {
  collect_oldest(call.thread);
  call.begin();
  note_release(call.at<0>(), call.row.correlation);
  call.forward();
  call.end();
}

inline void allocate_svm(Invocation<Pointer(Context, Ulong, Size, Uint)>& call) {
  if (!call.proceed()) return;
  const Allocation allocation{key_of(call.result), static_cast<int64_t>(call.at<2>()),
                              device_number(call.thread, call.at<0>()), (call.at<1>() & kSvmFineGrain) != 0};
  write_allocation(call, MemoryAction::kAllocate, allocation);
  add_svm(call.thread, allocation);
}

inline void free_svm(Invocation<void(Context, Pointer)>& call) {
  Allocation allocation;
  const bool known = take_svm(call.at<1>(), allocation);  // before another thread can be given the address
  call.proceed();
  if (known) write_allocation(call, MemoryAction::kFree, allocation);
}

template <class Call>
void enqueue_svm_free(Call& call) {
  call.enqueue([&](const Issue& issue) {
    if (call.template at<3>()) return;  // the application's callback does the freeing
    for (Uint index = 0; index < call.template at<1>(); ++index) {
      Allocation allocation;
      if (!take_svm(call.template at<2>()[index], allocation)) continue;
      Work work{};
      work.kind = Work::Kind::kFree;
      work.name = &call.name;
      work.bytes = allocation.bytes;
      work.address = allocation.address;
      work.device = allocation.device;
      follow(call.thread, issue, work);
    }
  });
}

}  // namespace hpcprof::opencl::handlers
