// A writer and the collector's decoder, on one ring in ordinary memory.
#include <sys/mman.h>

#include <random>
#include <thread>

#include "check.hpp"
#include "collector/decoder.hpp"
#include "ring/writer.hpp"
#include "rows.hpp"

using namespace hpcprof;

namespace {

constexpr uint64_t kCapacity = kMinRingBytes / 8;
constexpr size_t kBytes = sizeof(RingHeader) + kMinRingBytes;
constexpr RingPolicy kPatient{[] { return true; }, 60 * kSecond, 60 * kSecond};
constexpr RingPolicy kImpatient{[] { return true; }, 1'000'000, 1'000'000};
constexpr RingPolicy kAbandoned{[] { return false; }, 3600 * kSecond, 3600 * kSecond};

struct Pair {
  explicit Pair(const RingPolicy& policy) { writer.attach(header, kCapacity, &policy); }
  ~Pair() { munmap(header, kBytes); }

  bool drain() {
    ring.head = ring.reader.published();
    decoder.drain(ring);
    decoder.finish_pass();
    for (std::string& text : texts.take_new()) known.push_back(std::move(text));
    return !decoder.damaged;
  }

  RingHeader* header =
      static_cast<RingHeader*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  RingWriter writer;
  Ring ring{header, kCapacity};
  Texts texts;
  Timebase timebase{{0, 0}};
  Decoder decoder{texts, timebase};
  std::vector<std::string> known;
};

MpiApiRow numbered(int64_t number) {
  MpiApiRow row;
  row.start = number;
  row.end = number + 1;
  row.bytes = ~number;
  return row;
}

std::string text_for(int64_t number) {
  return std::string(number % 211 * 7 + 1, static_cast<char>('a' + number % 211 % 26));
}

void records_of_every_length_cross_between_threads_in_order() {
  constexpr int64_t kCount = 200'000;
  Pair pair(kPatient);
  std::thread application([&] {
    for (int64_t number = 0; number < kCount; ++number) {
      MpiApiRow row = numbered(number);
      if (number % 3 == 0) CHECK(pair.writer.text(row.name = kFirstScratchSlot, text_for(number), Priority::kEvent));
      pair.writer.row(row, TimeUnit::kNodeNs);
    }
  });
  for (int64_t number = 0; number < kCount; std::this_thread::yield()) {
    CHECK(pair.drain());
    for (const MpiApiRow& row : take<MpiApiRow>(pair.decoder.rows)) {
      CHECK(row.start == number && row.end == number + 1 && row.bytes == ~number);
      CHECK(pair.known[row.name] == (number % 3 == 0 ? text_for(number) : ""));
      ++number;
    }
  }
  application.join();
  CHECK(pair.ring.reader.dropped() == 0);
}

void a_full_ring_drops_counts_and_recovers() {
  for (const RingPolicy* policy : {&kImpatient, &kAbandoned}) {
    Pair pair(*policy);
    for (int64_t number = 0; number < 100'000; ++number) pair.writer.row(numbered(number), TimeUnit::kNodeNs);
    pair.writer.row(CommunicatorsRow{}, TimeUnit::kNodeNs);
    CHECK(pair.drain());
    const auto kept = take<MpiApiRow>(pair.decoder.rows);
    CHECK(kept.size() > 2000 && kept.back().start == static_cast<int64_t>(kept.size()) - 1);
    CHECK(kept.size() + pair.ring.reader.dropped() == 100'000);
    CHECK(take<CommunicatorsRow>(pair.decoder.rows).size() == 1);  // it had room of its own
    pair.writer.row(numbered(7), TimeUnit::kNodeNs);
    CHECK(pair.drain() && take<MpiApiRow>(pair.decoder.rows).size() == 1);
  }
}

void loss_before_a_ring_exists_is_counted() {
  Pair pair(kPatient);
  RingWriter early;
  early.leave(early.enter(numbered(1), TimeUnit::kNodeNs));
  early.row(numbered(1), TimeUnit::kNodeNs);
  early.attach(pair.header, kCapacity, &kPatient);
  CHECK(pair.ring.reader.dropped() == 1);
}

void open_calls_are_visible_until_they_return() {
  Pair pair(kPatient);
  Rows open;
  const uint32_t outer = pair.writer.enter(numbered(10), TimeUnit::kNodeNs);
  const uint32_t inner = pair.writer.enter(numbered(20), TimeUnit::kNodeNs);
  pair.decoder.add_open_calls(pair.ring, 99, open);
  const auto rows = take<MpiApiRow>(open);
  CHECK(rows.size() == 2 && rows[0].start == 10 && rows[1].start == 20 && rows[1].end == 99 && rows[1].unfinished);
  pair.writer.leave(inner);
  pair.writer.leave(outer);
  pair.decoder.add_open_calls(pair.ring, 99, open);
  CHECK(take<MpiApiRow>(open).empty());
}

void a_range_may_end_before_its_beginning_is_read() {
  Pair pair(kPatient);
  MarkerApiRow row;
  row.start = 5;
  pair.writer.end(MarkerApiRow::kTable, 1, 50, TimeUnit::kNodeNs);
  CHECK(pair.drain());
  pair.writer.begin(1, row, TimeUnit::kNodeNs);
  pair.writer.begin(2, row, TimeUnit::kNodeNs);
  CHECK(pair.drain());
  const auto closed = take<MarkerApiRow>(pair.decoder.rows);
  CHECK(closed.size() == 1 && closed[0].end == 50 && !closed[0].unfinished);
  Rows open;
  pair.decoder.add_open_ranges(70, open);
  const auto left = take<MarkerApiRow>(open);
  CHECK(left.size() == 1 && left[0].end == 70 && left[0].unfinished);
}

// The model is a queue: whatever the order of writes and drains, each row arrives once and in order, or is counted.
void any_order_of_writes_and_drains_loses_only_what_is_counted() {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random(seed);
    Pair pair(kAbandoned);
    std::vector<int64_t> expected;
    uint64_t refused = 0;
    for (int64_t number = 0; number < 20'000; ++number) {
      MpiApiRow row = numbered(number);
      if (!pair.writer.text(row.name = kFirstScratchSlot, text_for(number), Priority::kEvent)) {
        CHECK(pair.drain());
        continue;
      }
      pair.writer.row(row, TimeUnit::kNodeNs);
      if (pair.ring.reader.dropped() == refused) {
        expected.push_back(number);
      } else {
        ++refused;
      }
      if (random() % (1 + seed * 30) == 0) CHECK(pair.drain());
    }
    CHECK(pair.drain() && pair.ring.reader.dropped() == refused);
    const auto rows = take<MpiApiRow>(pair.decoder.rows);
    CHECK(rows.size() == expected.size() && !rows.empty());
    for (size_t at = 0; at < rows.size(); ++at)
      CHECK(rows[at].start == expected[at] && pair.known[rows[at].name] == text_for(expected[at]));
  }
}

void an_impossible_row_is_counted_and_its_neighbours_kept() {
  Pair pair(kPatient);
  MpiApiRow late = numbered(2), unnamed = numbered(3);
  late.end = 3600 * kSecond;
  unnamed.name = kSlotCount;
  for (const MpiApiRow& row : {numbered(1), late, unnamed, numbered(4)}) pair.writer.row(row, TimeUnit::kNodeNs);
  pair.writer.row(numbered(int64_t{1} << 60), TimeUnit::kCounter);
  CHECK(!pair.drain() && pair.decoder.dropped == 3);
  const auto rows = take<MpiApiRow>(pair.decoder.rows);
  CHECK(rows.size() == 2 && rows[0].start == 1 && rows[1].start == 4);
}

void the_counter_maps_to_the_clock_for_days() {
  const auto truth = [](int64_t ticks) { return 1'000'000 + ticks * 2 / 5; };  // 2.5 GHz
  Timebase timebase({0, truth(0)});
  for (int64_t second = 1; second <= 200'000; ++second) {
    const int64_t ticks = second * 2'500'000'000;
    timebase.extend({ticks, truth(ticks) + second % 7 * 5});
    for (int64_t probe : {ticks - 1000, ticks / 2, int64_t{12345}})
      CHECK(std::abs(timebase.to_ns(probe) - truth(probe)) <= 31);
  }
}

void the_counter_runs() {
  const ClockAnchor first = read_anchor();
  sleep_ns(1'000'000);
  const ClockAnchor second = read_anchor();
  CHECK(second.ticks > first.ticks && second.ns > first.ns);
}

}  // namespace

int main() {
  RUN(records_of_every_length_cross_between_threads_in_order);
  RUN(a_full_ring_drops_counts_and_recovers);
  RUN(loss_before_a_ring_exists_is_counted);
  RUN(open_calls_are_visible_until_they_return);
  RUN(a_range_may_end_before_its_beginning_is_read);
  RUN(any_order_of_writes_and_drains_loses_only_what_is_counted);
  RUN(an_impossible_row_is_counted_and_its_neighbours_kept);
  RUN(the_counter_maps_to_the_clock_for_days);
  RUN(the_counter_runs);
}
