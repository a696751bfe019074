// Compiles only if the probe's declarations of NVTX agree with NVIDIA's headers.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "probes/nvtx/api.hpp"

using namespace hpcprof::nvtx;

static_assert(sizeof(Attributes) == sizeof(nvtxEventAttributes_t));
static_assert(offsetof(Attributes, size) == offsetof(nvtxEventAttributes_t, size));
static_assert(offsetof(Attributes, message_type) == offsetof(nvtxEventAttributes_t, messageType));
static_assert(offsetof(Attributes, message) == offsetof(nvtxEventAttributes_t, message));
static_assert(+kAscii == +NVTX_MESSAGE_TYPE_ASCII && +kWide == +NVTX_MESSAGE_TYPE_UNICODE);
static_assert(+kRegistered == +NVTX_MESSAGE_TYPE_REGISTERED);
static_assert(kCallbacksTable == NVTX_ETID_CALLBACKS);
static_assert(+kCore == +NVTX_CB_MODULE_CORE && +kCore2 == +NVTX_CB_MODULE_CORE2);
static_assert(sizeof(Callbacks) <= sizeof(NvtxExportTableCallbacks));
static_assert(offsetof(Callbacks, get_functions) == offsetof(NvtxExportTableCallbacks, GetModuleFunctionTable));

static_assert(offsetof(Attributes, payload_type) == offsetof(nvtxEventAttributes_t, payloadType));
static_assert(offsetof(Attributes, payload) == offsetof(nvtxEventAttributes_t, payload));
static_assert(kExtendedPayload == NVTX_PAYLOAD_TYPE_EXT && kPayloadModule == NVTX_EXT_PAYLOAD_MODULEID);
static_assert(kFirstPayloadLayout <= NVTX_EXT_PAYLOAD_COMPATID &&
              kFirstPayloadLayout >> 8 == NVTX_EXT_PAYLOAD_COMPATID >> 8);
static_assert(offsetof(Payload, size) == offsetof(nvtxPayloadData_t, size));
static_assert(offsetof(Payload, data) == offsetof(nvtxPayloadData_t, payload));
static_assert(offsetof(Segment, slot_count) == offsetof(nvtxExtModuleSegment_t, slotCount));
static_assert(offsetof(Segment, slots) == offsetof(nvtxExtModuleSegment_t, functionSlots));
static_assert(offsetof(Extension, size) == offsetof(nvtxExtModuleInfo_t, structSize));
static_assert(offsetof(Extension, module) == offsetof(nvtxExtModuleInfo_t, moduleId));
static_assert(offsetof(Extension, layout) == offsetof(nvtxExtModuleInfo_t, compatId));
static_assert(offsetof(Extension, segment_count) == offsetof(nvtxExtModuleInfo_t, segmentsCount));
static_assert(offsetof(Extension, segments) == offsetof(nvtxExtModuleInfo_t, segments));

static_assert(offsetof(Attributes, category) == offsetof(nvtxEventAttributes_t, category));
static_assert(offsetof(Attributes, color_type) == offsetof(nvtxEventAttributes_t, colorType));
static_assert(offsetof(Attributes, color) == offsetof(nvtxEventAttributes_t, color) && kArgb == NVTX_COLOR_ARGB);
static_assert(+kCuda == +NVTX_CB_MODULE_CUDA && +kCudart == +NVTX_CB_MODULE_CUDART);
static_assert(sizeof(Resource) == sizeof(nvtxResourceAttributes_t));
static_assert(+kNativeThread == +NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE);
static_assert(+kPosixThread == +NVTX_RESOURCE_TYPE_GENERIC_THREAD_POSIX);

#define CUDA(name, index) static_assert(NVTX_CBID_CUDA_##name == index);
#define CUDART(name, index) static_assert(NVTX_CBID_CUDART_##name == index);
#define PAYLOAD(name, index) static_assert(NVTX3EXT_CBID_nvtx##name == index);
#define CORE(name, index) static_assert(NVTX_CBID_CORE_##name == index);
#define CORE2(name, index) static_assert(NVTX_CBID_CORE2_##name == index);
HPCPROF_NVTX_CORE(CORE)
HPCPROF_NVTX_CORE2(CORE2)
HPCPROF_NVTX_CUDA(CUDA)
HPCPROF_NVTX_CUDART(CUDART)
HPCPROF_NVTX_PAYLOAD(PAYLOAD)
