// Compiles only if the probe's declarations of OpenCL agree with Khronos's headers.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_ext.h>

#include <type_traits>

#include "probes/opencl/api.hpp"

using namespace hpcprof::opencl;

template <class Theirs>
struct Translated {
  using Type = Theirs;
};
#define TRANSLATE(Theirs, Ours) \
  template <>                   \
  struct Translated<Theirs> {   \
    using Type = Ours;          \
  };
TRANSLATE(cl_platform_id, Platform)
TRANSLATE(cl_device_id, Device)
TRANSLATE(cl_context, Context)
TRANSLATE(cl_command_queue, Queue)
TRANSLATE(cl_mem, Memory)
TRANSLATE(cl_kernel, Kernel)
TRANSLATE(cl_event, Event)
TRANSLATE(cl_event*, Event*)
TRANSLATE(const cl_event*, const Event*)
TRANSLATE(const cl_image_desc*, const ImageDescription*)
TRANSLATE(void (*)(cl_mem, void*), void (*)(Memory, Pointer))

template <class Ours, class Theirs>
constexpr bool kAgrees = std::is_same_v<Ours, typename Translated<Theirs>::Type> ||
                         (std::is_same_v<Ours, Pointer> && std::is_pointer_v<Theirs>);

template <class Result, class... Parameters, class TheirResult, class... Theirs>
constexpr bool agree(Result (*)(Parameters...), TheirResult (*)(Theirs...)) {
  return kAgrees<Result, TheirResult> && (kAgrees<Parameters, Theirs> && ...);
}

#define X(name, Result, parameters, ...) static_assert(agree(static_cast<Result(*) parameters>(nullptr), name), #name);
HPCPROF_OPENCL_CALLED(X)
HPCPROF_OPENCL_INTERCEPTED(X)
HPCPROF_OPENCL_INTERCEPTED_ALWAYS(X)
#undef X

#define X(ours, theirs, value) static_assert(ours == theirs, #theirs);
HPCPROF_OPENCL_CONSTANTS(X)

static_assert(offsetof(ImageDescription, storage) == offsetof(cl_image_desc, buffer));
static_assert(sizeof(PciAddress) == sizeof(cl_device_pci_bus_info_khr));
static_assert(offsetof(PciAddress, bus) == offsetof(cl_device_pci_bus_info_khr, pci_bus));
static_assert(offsetof(PciAddress, device) == offsetof(cl_device_pci_bus_info_khr, pci_device));
static_assert(offsetof(PciAddress, function) == offsetof(cl_device_pci_bus_info_khr, pci_function));
