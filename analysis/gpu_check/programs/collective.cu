// Five all-reduces of 1 MiB over every GPU that this process sees.
#include <vector>

#include "gpu.hpp"

#ifdef __HIPCC__
#include <rccl/rccl.h>
#else
#include <nccl.h>
#endif

void require(ncclResult_t result, const char* call) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, ncclGetErrorString(result));
  std::exit(1);
}

struct Member {
  GPU(Stream_t) stream;
  void *input, *output;
};

int main() {
  int count = 0;
  CALL(GetDeviceCount, &count);
  std::printf("gpus %d\n", count);
  std::vector<Member> members;
  for (int device = 0; device < count; ++device) {
    CALL(SetDevice, device);
    members.push_back({new_stream(), allocate(kMiB), allocate(kMiB)});
    CALL(Memset, members.back().input, 0, kMiB);
    finish();
  }
  std::vector<ncclComm_t> comms(count);
  require(ncclCommInitAll(comms.data(), count, nullptr), "ncclCommInitAll");
  for (int round = 0; round < 5; ++round) {
    require(ncclGroupStart(), "ncclGroupStart");
    for (int device = 0; device < count; ++device) {
      const Member& member = members[device];
      // With one member a sum is only a copy, but an average still runs a kernel.
      require(ncclAllReduce(member.input, member.output, kMiB / sizeof(float), ncclFloat, ncclAvg, comms[device],
                            member.stream),
              "ncclAllReduce");
    }
    require(ncclGroupEnd(), "ncclGroupEnd");
  }
  for (int device = 0; device < count; ++device) {
    CALL(SetDevice, device);
    finish();
  }
  for (auto comm : comms) require(ncclCommDestroy(comm), "ncclCommDestroy");
}
