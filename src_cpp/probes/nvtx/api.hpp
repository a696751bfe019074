// The little of NVTX that the probe uses. tests/apps/nvtx_declarations.cpp compares it with NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpcprof::nvtx {

enum MessageType : int32_t { kAscii = 1, kWide = 2, kRegistered = 3 };

enum ScalarType : int32_t { kUint64 = 1, kInt64 = 2, kDouble = 3, kUint32 = 4, kInt32 = 5, kFloat = 6 };
enum ResourceType : int32_t { kNativeThread = 0x10003, kPosixThread = 0x10004 };
constexpr int32_t kArgb = 1;

struct Resource {
  uint16_t version, size;
  int32_t type;
  uint64_t id;
  int32_t message_type;
  const void* message;
};

struct Attributes {
  uint16_t version, size;
  uint32_t category;
  int32_t color_type;
  uint32_t color;
  int32_t payload_type, reserved;
  uint64_t payload;
  int32_t message_type;
  const void* message;
};

constexpr uint32_t kCallbacksTable = 1;
enum Module : int { kCore = 1, kCuda = 2, kCudart = 4, kCore2 = 5 };

using Function = void (*)();

struct Callbacks {
  size_t size;
  // Each entry of the table points to where the caller keeps one function. The count includes the unused entry 0.
  int (*get_functions)(Module module, Function*** table, unsigned* count);
};

using GetExportTable = const void* (*)(uint32_t table);

// The payload extension, whose calls mark, begin and end ranges too. NCCL ends some of its own with it.
constexpr int32_t kExtendedPayload = static_cast<int32_t>(0xDFBD0009);  // `payload` then points to Payloads
constexpr uint16_t kPayloadModule = 2;
constexpr uint16_t kFirstPayloadLayout = 0x0103;  // a change in the upper byte breaks compatibility

struct Payload {
  uint64_t schema;
  size_t size;
  const void* data;
};

struct Segment {
  size_t id, slot_count;
  intptr_t* slots;
};

struct Extension {
  uint16_t nvtx_version, size, module, layout;
  size_t segment_count;
  Segment* segments;
};

// The functions that the probe supplies, and their places in each table.
// clang-format off
#define HPCPROF_NVTX_CORE(X) \
  X(MarkEx, 1) \
  X(MarkA, 2) \
  X(MarkW, 3) \
  X(RangeStartEx, 4) \
  X(RangeStartA, 5) \
  X(RangeStartW, 6) \
  X(RangeEnd, 7) \
  X(RangePushEx, 8) \
  X(RangePushA, 9) \
  X(RangePushW, 10) \
  X(RangePop, 11) \
  X(NameCategoryA, 12) \
  X(NameCategoryW, 13) \
  X(NameOsThreadA, 14) \
  X(NameOsThreadW, 15)

#define HPCPROF_NVTX_CORE2(X) \
  X(DomainMarkEx, 1) \
  X(DomainRangeStartEx, 2) \
  X(DomainRangeEnd, 3) \
  X(DomainRangePushEx, 4) \
  X(DomainRangePop, 5) \
  X(DomainResourceCreate, 6) \
  X(DomainNameCategoryA, 8) \
  X(DomainNameCategoryW, 9) \
  X(DomainRegisterStringA, 10) \
  X(DomainRegisterStringW, 11) \
  X(DomainCreateA, 12) \
  X(DomainCreateW, 13) \
  X(DomainDestroy, 14)

#define HPCPROF_NVTX_CUDA(X) X(NameCuDeviceA, 1) X(NameCuDeviceW, 2) X(NameCuStreamA, 5) X(NameCuStreamW, 6)
#define HPCPROF_NVTX_CUDART(X) X(NameCudaDeviceA, 1) X(NameCudaDeviceW, 2) X(NameCudaStreamA, 3) X(NameCudaStreamW, 4)

#define HPCPROF_NVTX_PAYLOAD(X) \
  X(MarkPayload, 2) \
  X(RangePushPayload, 3) \
  X(RangePopPayload, 4) \
  X(RangeStartPayload, 5) \
  X(RangeEndPayload, 6)
// clang-format on

}  // namespace hpcprof::nvtx
