// The probes' hash map against the standard library's.
#include "runtime/containers.hpp"

#include <map>
#include <random>

#include "check.hpp"

namespace {

void the_hash_map_agrees_with_std_map() {
  std::mt19937_64 random(1);
  hpcprof::HashMap<int> ours;
  std::map<uint64_t, int> theirs;
  for (int step = 0; step < 300'000; ++step) {
    const uint64_t key = (1 + random() % 3000) * 64;  // like the addresses of requests
    if (random() % 2) {
      *ours.insert(key) = theirs[key] = step;
    } else {
      ours.erase(key);
      theirs.erase(key);
    }
    const uint64_t probe = random() % 3000 * 64;
    CHECK(theirs.count(probe) ? ours.find(probe) && *ours.find(probe) == theirs[probe] : !ours.find(probe));
  }
  CHECK(ours.size() == theirs.size());
  CHECK(!ours.insert(1, ours.size()));
  ours.release();
}

}  // namespace

int main() { RUN(the_hash_map_agrees_with_std_map); }
