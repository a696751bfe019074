// The little of OpenCL that the probe uses. tests/apps/opencl_declarations.cpp compares it with Khronos's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpcprof::opencl {

using Int = int32_t;
using Uint = uint32_t;   // also cl_bool, and the name of a query
using Ulong = uint64_t;  // also flags and properties
using Size = size_t;
using Sizes = const size_t*;
using Pointer = void*;  // any that the probe does not follow
using Platform = struct PlatformObject*;
using Device = struct DeviceObject*;
using Context = struct ContextObject*;
using Queue = struct QueueObject*;
using Memory = struct MemoryObject*;
using Kernel = struct KernelObject*;
using Event = struct EventObject*;

struct ImageDescription {
  Uint type;
  Size extents_and_pitches[6];
  Uint mip_levels, samples;
  Memory storage;  // another object whose memory the image uses
};

struct PciAddress {
  Uint domain, bus, device, function;
};

#define HPCPROF_OPENCL_CONSTANTS(X)                              \
  X(kSuccess, CL_SUCCESS, 0)                                     \
  X(kProfilingNotAvailable, CL_PROFILING_INFO_NOT_AVAILABLE, -7) \
  X(kInvalidValue, CL_INVALID_VALUE, -30)                        \
  X(kComplete, CL_COMPLETE, 0)                                   \
  X(kPlatformVersion, CL_PLATFORM_VERSION, 0x0901)               \
  X(kPlatformName, CL_PLATFORM_NAME, 0x0902)                     \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                         \
  X(kDevicePlatform, CL_DEVICE_PLATFORM, 0x1031)                 \
  X(kDeviceUnifiedMemory, CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035) \
  X(kDevicePciAddress, CL_DEVICE_PCI_BUS_INFO_KHR, 0x410F)       \
  X(kContextDevices, CL_CONTEXT_DEVICES, 0x1081)                 \
  X(kQueueDevice, CL_QUEUE_DEVICE, 0x1091)                       \
  X(kQueueProperties, CL_QUEUE_PROPERTIES, 0x1093)               \
  X(kQueuePropertiesArray, CL_QUEUE_PROPERTIES_ARRAY, 0x1098)    \
  X(kQueueOutOfOrder, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1) \
  X(kQueueProfiling, CL_QUEUE_PROFILING_ENABLE, 2)               \
  X(kQueueOnDevice, CL_QUEUE_ON_DEVICE, 4)                       \
  X(kMemorySize, CL_MEM_SIZE, 0x1102)                            \
  X(kMemoryUsesHostPointer, CL_MEM_USE_HOST_PTR, 8)              \
  X(kSvmFineGrain, CL_MEM_SVM_FINE_GRAIN_BUFFER, 1024)           \
  X(kImageElementSize, CL_IMAGE_ELEMENT_SIZE, 0x1111)            \
  X(kMapWrite, CL_MAP_WRITE, 2)                                  \
  X(kMapInvalidate, CL_MAP_WRITE_INVALIDATE_REGION, 4)           \
  X(kKernelName, CL_KERNEL_FUNCTION_NAME, 0x1190)                \
  X(kEventQueue, CL_EVENT_COMMAND_QUEUE, 0x11D0)                 \
  X(kEventStatus, CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)     \
  X(kTimeQueued, CL_PROFILING_COMMAND_QUEUED, 0x1280)            \
  X(kTimeStart, CL_PROFILING_COMMAND_START, 0x1282)              \
  X(kTimeEnd, CL_PROFILING_COMMAND_END, 0x1283)

#define X(ours, theirs, value) constexpr int ours = value;
HPCPROF_OPENCL_CONSTANTS(X)
#undef X

// clang-format off
#define HPCPROF_CL_QUERY Uint, Size, Pointer, Size*
#define HPCPROF_CL_EVENTS Uint, const Event*, Event*

// What the probe itself calls: name, result, parameters.
#define HPCPROF_OPENCL_CALLED(X) \
  X(clGetPlatformInfo, Int, (Platform, HPCPROF_CL_QUERY)) \
  X(clGetDeviceInfo, Int, (Device, HPCPROF_CL_QUERY)) \
  X(clGetContextInfo, Int, (Context, HPCPROF_CL_QUERY)) \
  X(clGetCommandQueueInfo, Int, (Queue, HPCPROF_CL_QUERY)) \
  X(clGetMemObjectInfo, Int, (Memory, HPCPROF_CL_QUERY)) \
  X(clGetImageInfo, Int, (Memory, HPCPROF_CL_QUERY)) \
  X(clGetKernelInfo, Int, (Kernel, HPCPROF_CL_QUERY)) \
  X(clGetEventInfo, Int, (Event, HPCPROF_CL_QUERY)) \
  X(clGetEventProfilingInfo, Int, (Event, HPCPROF_CL_QUERY)) \
  X(clRetainEvent, Int, (Event)) \
  X(clReleaseEvent, Int, (Event)) \
  X(clSetMemObjectDestructorCallback, Int, (Memory, void (*)(Memory, Pointer), Pointer))

// What it intercepts: name, result, parameters, and a function of handlers.hpp, whose numbers are positions of
// parameters. These are passed by where the runtime, or another tool, calls them in serving the application.
#define HPCPROF_OPENCL_INTERCEPTED(X) \
  X(clCreateContext, Context, (Pointer, Uint, Pointer, Pointer, Pointer, Int*), plain) \
  X(clCreateContextFromType, Context, (Pointer, Ulong, Pointer, Pointer, Int*), plain) \
  X(clCreateCommandQueue, Queue, (Context, Device, Ulong, Int*), create_queue) \
  X(clCreateCommandQueueWithProperties, Queue, (Context, Device, const Ulong*, Int*), create_queue_from_list) \
  X(clReleaseCommandQueue, Int, (Queue), release_queue) \
  X(clBuildProgram, Int, (Pointer, Uint, Pointer, Pointer, Pointer, Pointer), plain) \
  X(clCompileProgram, Int, (Pointer, Uint, Pointer, Pointer, Uint, Pointer, Pointer, Pointer, Pointer), plain) \
  X(clLinkProgram, Pointer, (Context, Uint, Pointer, Pointer, Uint, Pointer, Pointer, Pointer, Int*), plain) \
  X(clFlush, Int, (Queue), plain) \
  X(clFinish, Int, (Queue), wait) \
  X(clWaitForEvents, Int, (Uint, const Event*), wait) \
  X(clCreateBuffer, Memory, (Context, Ulong, Size, Pointer, Int*), create_buffer<1, 3>) \
  X(clCreateBufferWithProperties, Memory, (Context, Pointer, Ulong, Size, Pointer, Int*), create_buffer<2, 4>) \
  X(clCreateImage, Memory, (Context, Ulong, Pointer, const ImageDescription*, Pointer, Int*), create_image) \
  X(clCreateImageWithProperties, Memory, (Context, Pointer, Ulong, Pointer, const ImageDescription*, Pointer, Int*), \
    create_image) \
  X(clCreateImage2D, Memory, (Context, Ulong, Pointer, Size, Size, Size, Pointer, Int*), create_memory) \
  X(clCreateImage3D, Memory, (Context, Ulong, Pointer, Size, Size, Size, Size, Size, Pointer, Int*), create_memory) \
  X(clCreatePipe, Memory, (Context, Ulong, Uint, Uint, Pointer, Int*), create_memory) \
  X(clReleaseMemObject, Int, (Memory), release_memory) \
  X(clSVMAlloc, Pointer, (Context, Ulong, Size, Uint), allocate_svm) \
  X(clEnqueueSVMFree, Int, (Queue, Uint, Pointer*, Pointer, Pointer, HPCPROF_CL_EVENTS), enqueue_svm_free) \
  X(clEnqueueNDRangeKernel, Int, (Queue, Kernel, Uint, Sizes, Sizes, Sizes, HPCPROF_CL_EVENTS), launch) \
  X(clEnqueueTask, Int, (Queue, Kernel, HPCPROF_CL_EVENTS), launch_task) \
  X(clEnqueueNativeKernel, Int, (Queue, Pointer, Pointer, Size, Uint, Pointer, Pointer, HPCPROF_CL_EVENTS), \
    launch_native) \
  X(clEnqueueReadBuffer, Int, (Queue, Memory, Uint, Size, Size, Pointer, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToHost, 4>) \
  X(clEnqueueWriteBuffer, Int, (Queue, Memory, Uint, Size, Size, Pointer, HPCPROF_CL_EVENTS), \
    copy<Direction::kHostToDevice, 4>) \
  X(clEnqueueCopyBuffer, Int, (Queue, Memory, Memory, Size, Size, Size, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToDevice, 5>) \
  X(clEnqueueFillBuffer, Int, (Queue, Memory, Pointer, Size, Size, Size, HPCPROF_CL_EVENTS), \
    copy<Direction::kFill, 5>) \
  X(clEnqueueReadBufferRect, Int, \
    (Queue, Memory, Uint, Sizes, Sizes, Sizes, Size, Size, Size, Size, Pointer, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToHost, 5>) \
  X(clEnqueueWriteBufferRect, Int, \
    (Queue, Memory, Uint, Sizes, Sizes, Sizes, Size, Size, Size, Size, Pointer, HPCPROF_CL_EVENTS), \
    copy<Direction::kHostToDevice, 5>) \
  X(clEnqueueCopyBufferRect, Int, \
    (Queue, Memory, Memory, Sizes, Sizes, Sizes, Size, Size, Size, Size, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToDevice, 5>) \
  X(clEnqueueReadImage, Int, (Queue, Memory, Uint, Sizes, Sizes, Size, Size, Pointer, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToHost, 4, 1>) \
  X(clEnqueueWriteImage, Int, (Queue, Memory, Uint, Sizes, Sizes, Size, Size, Pointer, HPCPROF_CL_EVENTS), \
    copy<Direction::kHostToDevice, 4, 1>) \
  X(clEnqueueFillImage, Int, (Queue, Memory, Pointer, Sizes, Sizes, HPCPROF_CL_EVENTS), copy<Direction::kFill, 4, 1>) \
  X(clEnqueueCopyImage, Int, (Queue, Memory, Memory, Sizes, Sizes, Sizes, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToDevice, 5, 1>) \
  X(clEnqueueCopyImageToBuffer, Int, (Queue, Memory, Memory, Sizes, Sizes, Size, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToDevice, 4, 1>) \
  X(clEnqueueCopyBufferToImage, Int, (Queue, Memory, Memory, Size, Sizes, Sizes, HPCPROF_CL_EVENTS), \
    copy<Direction::kDeviceToDevice, 5, 2>) \
  X(clEnqueueSVMMemcpy, Int, (Queue, Uint, Pointer, Pointer, Size, HPCPROF_CL_EVENTS), copy_svm) \
  X(clEnqueueSVMMemFill, Int, (Queue, Pointer, Pointer, Size, Size, HPCPROF_CL_EVENTS), copy<Direction::kFill, 4>) \
  X(clEnqueueMapBuffer, Pointer, (Queue, Memory, Uint, Ulong, Size, Size, HPCPROF_CL_EVENTS, Int*), map<5>) \
  X(clEnqueueMapImage, Pointer, (Queue, Memory, Uint, Ulong, Sizes, Sizes, Size*, Size*, HPCPROF_CL_EVENTS, Int*), \
    map<5, 1>) \
  X(clEnqueueUnmapMemObject, Int, (Queue, Memory, Pointer, HPCPROF_CL_EVENTS), unmap) \
  X(clEnqueueSVMMap, Int, (Queue, Uint, Ulong, Pointer, Size, HPCPROF_CL_EVENTS), map_svm) \
  X(clEnqueueSVMUnmap, Int, (Queue, Pointer, HPCPROF_CL_EVENTS), unmap_svm) \
  X(clEnqueueMigrateMemObjects, Int, (Queue, Uint, Pointer, Ulong, HPCPROF_CL_EVENTS), plain) \
  X(clEnqueueSVMMigrateMem, Int, (Queue, Uint, Pointer, Sizes, Ulong, HPCPROF_CL_EVENTS), plain)

// These are handled at any depth: the application calls them from callbacks, which may run inside another call.
#define HPCPROF_OPENCL_INTERCEPTED_ALWAYS(X) \
  X(clSVMFree, void, (Context, Pointer), free_svm) \
  X(clGetCommandQueueInfo, Int, (Queue, HPCPROF_CL_QUERY), query_queue) \
  X(clGetEventInfo, Int, (Event, HPCPROF_CL_QUERY), query_event) \
  X(clGetEventProfilingInfo, Int, (Event, HPCPROF_CL_QUERY), query_times)
// clang-format on

}  // namespace hpcprof::opencl
