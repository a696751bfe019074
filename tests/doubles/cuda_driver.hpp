// What the stand-in for the CUDA driver offers beyond CUDA's own functions: a way for a test program to play the
// runtime and the GPU, and a way for the stand-in for CUPTI to listen.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>

struct CUctx_st {
  uint32_t device;
};

struct Listener {
  void (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
  void (*record)(const void* record, size_t bytes, bool complete);
  uint64_t (*time)();
};

struct Driver {
  Listener listener;  // zeros until CUPTI is initialised
  bool initialised;
  int callbacks_on_this_thread(int change = 0);
};

extern Driver driver;
