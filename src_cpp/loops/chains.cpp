#include "loops/chains.hpp"

#include <algorithm>

namespace hpcprof {
namespace {

constexpr int64_t kUnlimited = int64_t{1} << 62;

int64_t removable(const Step& step) { return std::min(step.own, step.exposed); }

void replay_single(const Step& step, Runner* ranks) {
  Runner &waiter = ranks[step.rank], &late = ranks[step.late];
  if (late.mended && removable(step)) late.gain = std::max(late.gain, waiter.gain + removable(step));
  waiter.gain = std::min(waiter.gain + step.exposed, late.gain);
}

// Where all are mended, they become like the typical one.
int64_t typical_limit(const Step* first, const Step* stop, const Runner* ranks) {
  std::vector<int64_t> limits;
  for (const Step* step = first; step != stop; ++step) limits.push_back(ranks[step->rank].gain + step->exposed);
  const auto middle = limits.begin() + (stop - first) / 2;
  std::nth_element(limits.begin(), middle, limits.end());
  return *middle;
}

void replay_joint(const Step* first, const Step* stop, Runner* ranks) {
  Runner& late = ranks[first->late];
  int64_t common = late.gain, most = kUnlimited;
  for (const Step* step = first; step != stop; ++step) {
    const Runner& member = ranks[step->rank];
    if (late.mended) common = std::max(common, member.gain + removable(*step));
    if (!member.has_gaps && !(member.mended && late.mended)) most = std::min(most, member.gain + step->exposed);
  }
  late.gain = std::min(common, most < kUnlimited ? most : typical_limit(first, stop, ranks));
  for (const Step* step = first; step != stop; ++step) ranks[step->rank].gain = late.gain;
}

}  // namespace

void replay(const Step* first, const Step* stop, Runner* ranks) {
  while (first != stop) {
    if (!first->joint) {
      replay_single(*first++, ranks);
      continue;
    }
    const Step* next = std::find_if(first, stop, [&](const Step& step) {
      return !step.joint || step.arrival != first->arrival || step.late != first->late;
    });
    replay_joint(first, next, ranks);
    first = next;
  }
}

// Going down a rank's positions, `received` is the sum over the ranges that have been entered and not yet left.
std::vector<double> weigh(const Relay* relays, const double* shares, size_t count, size_t positions, size_t ranks) {
  std::vector<double> weights(count), entered(positions + 1), left(positions + 1), received(ranks);
  for (size_t at = 0; at < count; ++at) {
    const Relay& relay = relays[at];
    const double current = received.at(relay.rank) + entered.at(relay.position + 1);
    received[relay.rank] = current - left.at(relay.position);
    weights[at] = current + static_cast<double>(relay.charged);
    const double passed = weights[at] * shares[at];
    entered.at(relay.stop) += passed;
    left.at(relay.first) += passed;
  }
  return weights;
}

}  // namespace hpcprof
