// The callback kinds of the stand-in SDK, and some of the operations of each.
#pragma once

#include <stddef.h>

enum { kMarker = 7, kMarkerControl = 8, kMarkerName = 9, kCodeObject = 10, kAllocation = 16, kKinds = 19 };

static const char* const kOperations[kKinds][32] = {
    [1] = {"hsa_init", "hsa_signal_wait_scacquire", "hsa_signal_store_screlease", "hsa_agent_get_info"},
    [2] = {"hsa_amd_memory_async_copy", "hsa_amd_memory_pool_allocate", "hsa_amd_pointer_info"},
    [3] = {"hsa_ext_image_create"},
    [4] = {"hsa_ext_program_create"},
    [5] = {"hipDeviceSynchronize", "hipEventSynchronize", "hipExtLaunchKernel", "hipExtModuleLaunchKernel", "hipFree",
           "hipGetDevice", "hipGraphLaunch", "hipLaunchKernel", "hipMalloc", "hipMemcpy", "hipMemcpyAsync",
           "hipMemcpyWithStream", "hipStreamSynchronize", "hipStreamWaitEvent"},
    [6] = {"__hipPushCallConfiguration"},
    [kMarker] = {"roctxMarkA", "roctxRangePushA", "roctxRangePop", "roctxRangeStartA", "roctxRangeStop",
                 "roctxGetThreadId"},
    [kMarkerControl] = {"roctxProfilerPause", "roctxProfilerResume"},
    [kMarkerName] = {"roctxNameOsThread", "roctxNameHsaAgent", "roctxNameHipDevice", "roctxNameHipStream"},
    [kCodeObject] = {"CODE_OBJECT_NONE", "CODE_OBJECT_LOAD", "CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER"},
    [14] = {"ncclAllGather", "ncclAllReduce", "ncclBroadcast", "ncclReduce", "ncclSend", "ncclRecv", "ncclGroupStart",
            "ncclGroupEnd", "ncclCommInitRank", "ncclCommCount"},
#if VERSION >= 600
    [kAllocation] = {"MEMORY_ALLOCATION_NONE", "MEMORY_ALLOCATION_ALLOCATE", "MEMORY_ALLOCATION_VMEM_ALLOCATE",
                     "MEMORY_ALLOCATION_FREE", "MEMORY_ALLOCATION_VMEM_FREE"},
    [18] = {"rocDecCreateDecoder", "rocDecDecodeFrame", "rocDecGetVideoFrame"},
#endif
};

static const char* operation_name(int kind, int number) {
  return kind < kKinds && number < 32 ? kOperations[kind][number] : NULL;
}
