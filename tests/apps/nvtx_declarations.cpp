// Compiles only if the probe's declarations of NVTX agree with NVIDIA's headers.
#include <nvtx3/nvToolsExt.h>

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

#define CORE(name, index) static_assert(NVTX_CBID_CORE_##name == index);
#define CORE2(name, index) static_assert(NVTX_CBID_CORE2_##name == index);
HPCPROF_NVTX_CORE(CORE)
HPCPROF_NVTX_CORE2(CORE2)
