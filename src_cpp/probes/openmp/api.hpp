// The little that the probe uses of OMPT, the tools interface of OpenMP 5.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpcprof::openmp {

union Data {
  uint64_t value;
  void* pointer;
};

using Function = void (*)();
using Lookup = Function (*)(const char* name);

struct Tool {
  int (*initialize)(Lookup lookup, int initial_device, Data* data);
  void (*finalize)(Data* data);
  Data data;
};

using StartTool = Tool*(unsigned version, const char* runtime);

enum Callback : int {
  kParallelBegin = 3,
  kParallelEnd = 4,
  kTaskSchedule = 6,
  kImplicitTask = 7,
  kTarget = 8,
  kTargetDataOp = 9,
  kTargetSubmit = 10,
  kSyncRegionWait = 16,
  kWork = 20,
  kTargetEmi = 33,
  kTargetDataOpEmi = 34,
  kTargetSubmitEmi = 35,
  kLastCallback = 37,
};

enum Answer : int { kSometimes = 3, kAlways = 5 };
using SetCallback = Answer (*)(Callback which, Function callback);

enum Endpoint : int { kBegin = 1, kEnd = 2, kBeginAndEnd = 3 };

enum Sync : int { kExplicitBarrier = 3, kTaskwait = 5, kTaskgroup = 6, kReduction = 7 };

enum Work : int {
  kSections = 2,
  kSingleExecutor = 3,
  kSingleOther = 4,
  kWorkshare = 5,
  kDistribute = 6,
  kTaskloop = 7,
  kScope = 8,
};

enum Target : int { kTargetRegion = 1, kEnterData = 2, kExitData = 3, kUpdate = 4 };
constexpr int kNowait = 8;  // added to a Target

enum DataOp : int { kAllocate = 1, kToDevice = 2, kFromDevice = 3, kDelete = 4, kAssociate = 5, kDisassociate = 6 };
constexpr int kAsync = 16;  // added to a DataOp

constexpr int kInitialTask = 1;
constexpr int kLeague = 0x40000000;

}  // namespace hpcprof::openmp
