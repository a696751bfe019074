#include "probes/cuda/correlations.hpp"

#include <atomic>

#include "runtime/containers.hpp"

namespace hpcprof::cuda {
namespace {

constexpr int64_t kTag = int64_t{'C'} << 40;  // far above what next_correlation() reaches
constexpr size_t kGenerationSize = 128 * 1024;

std::atomic<int64_t> recent{kTag};

// One launch of a graph has any number of records, so no record can retire an entry. The oldest go instead.
Mutex mutex;
HashMap<Origin> newer, older;

}  // namespace

int64_t correlation_of(uint32_t id) {
  if (!id) return 0;
  const int64_t base = recent.load(std::memory_order_relaxed);
  const int32_t ahead = static_cast<int32_t>(id - static_cast<uint32_t>(base));
  if (ahead > 1 << 20) recent.store(base + ahead, std::memory_order_relaxed);  // seldom, as all threads read it
  return base + ahead;
}

void remember_origin(uint32_t id, const Origin& origin) {
  Lock lock(mutex);
  if (newer.size() >= kGenerationSize) {
    older.release();
    older = newer;
    newer = {};
  }
  if (Origin* entry = newer.insert(static_cast<uint64_t>(correlation_of(id)))) *entry = origin;
}

Origin origin_of(uint32_t id) {
  const int64_t correlation = correlation_of(id);
  Lock lock(mutex);
  const Origin* found = newer.find(static_cast<uint64_t>(correlation));
  if (!found) found = older.find(static_cast<uint64_t>(correlation));
  return found ? *found : Origin{correlation, {}};
}

}  // namespace hpcprof::cuda
