// The whole collector, fed over its socket as the probes feed it: first by sound rings, then by rings full of noise.
// `collector_test SECONDS` goes on with new seeds for that long.
#include "collector/collector.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

#include "check.hpp"
#include "ring/writer.hpp"
#include "rows.hpp"

using namespace hpcprof;

namespace {

using Random = std::mt19937_64;

constexpr uint64_t kCapacity = kMinRingBytes / 8;
constexpr size_t kBytes = sizeof(RingHeader) + kMinRingBytes;

sockaddr_un address;
socklen_t address_length;

int new_listener() {
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  address = {AF_UNIX, {}};
  address_length = sizeof address;
  auto* name = reinterpret_cast<sockaddr*>(&address);
  CHECK(bind(listener, name, sizeof(sa_family_t)) == 0);  // the kernel picks a free name
  CHECK(listen(listener, 64) == 0 && getsockname(listener, name, &address_length) == 0);
  return listener;
}

Descriptor connection() {
  Descriptor end(socket(AF_UNIX, SOCK_SEQPACKET, 0));
  CHECK(connect(end.get(), reinterpret_cast<sockaddr*>(&address), address_length) == 0);
  return end;
}

constexpr RingPolicy kPatient{[] { return connection().get() >= 0; }, 60 * kSecond, 60 * kSecond};
constexpr RingPolicy kHasty{[] { return connection().get() >= 0; }, 0, 0};

// A thread of the application, with a ring that the collector has been sent.
struct Sender {
  explicit Sender(const RingPolicy& policy) {
    CHECK(ftruncate(memory.get(), kBytes) == 0 && fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    ring = map();
    ring->magic = kRingMagic;
    writer.attach(ring.get(), kCapacity, &policy);
    char text = 'x';
    iovec payload{&text, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
    const msghdr message{nullptr, 0, &payload, 1, control, sizeof control, 0};
    *reinterpret_cast<cmsghdr*>(control) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    const int number = memory.get();
    std::memcpy(control + CMSG_LEN(0), &number, sizeof number);
    CHECK(sendmsg(connection().get(), &message, 0) == 1);
  }

  Mapping map() const {
    void* place = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    CHECK(place != MAP_FAILED);
    return Mapping(static_cast<RingHeader*>(place), Unmap{kBytes});
  }

  Descriptor memory{memfd_create("ring", MFD_ALLOW_SEALING)};
  Mapping ring{nullptr, Unmap{0}};
  RingWriter writer;
};

MpiApiRow call(int32_t tid, int64_t number) {
  MpiApiRow row;
  row.start = row.end = node_ns();
  row.tid = tid;
  row.seq = number;
  return row;
}

void rows_of_several_threads_arrive_once_and_in_order() {
  constexpr int kThreads = 3, kCount = 40'000;
  Collector collector(new_listener(), read_anchor());
  std::vector<std::thread> threads;
  for (int tid = 0; tid < kThreads; ++tid) {
    threads.emplace_back([tid] {
      Sender sender(kPatient);
      for (int number = 0; number < kCount; ++number) sender.writer.row(call(tid, number), TimeUnit::kNodeNs);
    });
  }
  int64_t next[kThreads]{};
  for (int seen = 0, pass = 0; seen < kThreads * kCount; sleep_ns(1'000'000)) {
    for (Batch& batch : collector.harvest(++pass % 4 == 0).batches) {
      CHECK(!batch.damaged && batch.dropped == 0);
      for (const MpiApiRow& row : take<MpiApiRow>(batch.rows)) CHECK(++seen && row.seq == next[row.tid]++);
    }
  }
  for (std::thread& thread : threads) thread.join();
}

// Every kind of record, of every table.
void write_some(RingWriter& writer, Random& random) {
  static const std::string letters(kMaxTextBytes, 'n');
  for (uint64_t left = random() % 400; left--;) {
    const TimeUnit unit = random() % 2 ? TimeUnit::kCounter : TimeUnit::kNodeNs;
    const int64_t time = unit == TimeUnit::kCounter ? read_counter() : node_ns();
    const auto slot = static_cast<uint32_t>(kFirstScratchSlot + random() % 16);
    const uint64_t table = random() % kTableCount, action = random() % 8, key = random() % 4;
    if (action == 0) writer.text(slot, {letters.data(), random() % (key ? 40 : letters.size())}, Priority::kEvent);
    unroll<kTableCount>([&](auto number) {
      if (number != table) return;
      using Row = std::tuple_element_t<number, RowTypes>;
      Row row;
      if constexpr (Row::kHasIntervals) {
        row.start = row.end = time, row.name = slot;
        if constexpr (kMayPoll<Row>) row.polls = key % 2;
        if (action == 1) return void(writer.begin(key, row, unit));
        if (action == 2) return writer.end(Row::kTable, key, time, unit);
        if (action == 3) return writer.leave(writer.enter(row, unit) + 1 - static_cast<uint32_t>(key));
      }
      writer.row(row, unit);
    });
  }
}

void scribble(RingHeader* ring, Random& random) {
  auto* words = reinterpret_cast<uint64_t*>(ring);
  constexpr size_t kHeaderWords = sizeof(RingHeader) / 8, kWords = kBytes / 8;
  const size_t fields[] = {offsetof(RingHeader, head), offsetof(RingHeader, tail), offsetof(RingHeader, depth),
                           offsetof(RingHeader, dropped), offsetof(RingHeader, stalled_ns)};
  const size_t newest = kHeaderWords + (ring->head.load() - 1 - random() % 2000) % kCapacity;
  const size_t places[] = {fields[random() % std::size(fields)] / 8, random() % kHeaderWords, newest, newest, newest};
  const size_t at = places[random() % std::size(places)];
  const uint64_t extremes[] = {0, ~uint64_t{0}, INT64_MAX, uint64_t{1} << 63, kCapacity, kSlotCount, kMaxTextBytes};
  switch (random() % 8) {
    case 0:
      words[at] = random();
      break;
    case 1:
      words[at] = extremes[random() % std::size(extremes)];
      break;
    case 2:
      words[at] += random() % 4096 - 2048;
      break;
    case 3:  // a word that is valid somewhere else
      words[at] = words[newest - std::min(newest, random() % 64)];
      break;
    case 4: {
      const bool everything = random() % 32 == 0, zeros = random() % 2;
      const size_t last = everything ? kWords : std::min(kWords, at + random() % 512);
      for (size_t word = everything ? 0 : at; word < last; ++word) words[word] = zeros ? 0 : random();
      break;
    }
    default:
      words[at] ^= uint64_t{1} << random() % 64;
  }
}

// What the recorder relies on, whatever a ring held.
void check_rows(Rows& rows, size_t texts) {
  const int64_t now = node_ns();
  unroll<kTableCount>([&](auto table) {
    using Row = std::tuple_element_t<table, RowTypes>;
    for (const Row& row : take<Row>(rows)) {
      if constexpr (Row::kHasIntervals)
        CHECK(now - 3600 * kSecond < row.start && row.start <= row.end && row.end < now + 3600 * kSecond);
      for (size_t index = 0; index < kTables[table].column_count; ++index) {
        const ColumnLayout& column = kTables[table].columns[index];
        uint32_t text = 0;
        if (column.text) std::memcpy(&text, reinterpret_cast<const char*>(&row) + column.offset, sizeof text);
        CHECK(text < texts);
      }
    }
  });
}

struct Outcome {
  bool noticed, recovered;
};

Outcome survive(uint64_t seed, bool noisy) {
  Random random(seed);
  Collector collector(new_listener(), read_anchor());
  Sender sender(kHasty);
  size_t texts = 0;
  bool noticed = false, arrived = false;
  const auto harvest = [&](bool all) {
    Harvest found = collector.harvest(all);
    texts += found.texts.size();
    for (Batch& batch : found.batches) {
      noticed = batch.damaged;
      CHECK(std::max({batch.dropped, batch.stalled_ns, batch.unmatched_pops}) < 3600 * kSecond);
      arrived = !batch.rows.blocks(NotesRow::kTable).empty();
      check_rows(batch.rows, texts), check_rows(batch.open, texts);
    }
  };
  harvest(true);

  // Through mappings of their own, so that the thread sanitizer does not report the race that is the point here.
  const Mapping stray = sender.map(), other = sender.map();
  std::atomic<bool> racing = noisy && seed % 3 == 0;
  std::thread racer([&, random = Random(~seed)]() mutable {
    for (; racing; sleep_ns(1000)) scribble(other.get(), random);
  });
  for (int round = 0; round < 12; ++round) {
    write_some(sender.writer, random);
    for (uint64_t hits = noisy ? random() % 4 : 0; hits--;) scribble(stray.get(), random);
    if (random() % 4) harvest(random() % 2);
  }
  racing = false;
  racer.join();

  // Once the noise stops recording goes on.
  for (int round = 0; round < 8; ++round) {
    for (int count = 0; count < 100; ++count) sender.writer.row(NotesRow{}, TimeUnit::kNodeNs);
    harvest(true);
  }
  return {noticed, arrived};
}

void sound_rings_are_never_called_damaged() {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Outcome outcome = survive(seed, false);
    CHECK(!outcome.noticed && outcome.recovered);
  }
}

int64_t fuzz_until_ns;

void noise_is_survived_noticed_and_recovered_from() {
  uint64_t seed = 0, noticed = 0, recovered = 0;
  for (; seed < 30 || node_ns() < fuzz_until_ns; ++seed) {
    std::fprintf(stderr, "seed %lu\r", seed);
    const Outcome outcome = survive(seed, true);
    CHECK(outcome.recovered || outcome.noticed);
    noticed += outcome.noticed, recovered += outcome.recovered;
  }
  std::printf("of %lu rings, %lu were called damaged and %lu recovered\n", seed, noticed, recovered);
  CHECK(noticed * 10 > seed * 8 && recovered * 10 >= seed * 9);
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1) fuzz_until_ns = node_ns() + std::atoi(arguments[1]) * kSecond;
  RUN(rows_of_several_threads_arrive_once_and_in_order);
  RUN(sound_rings_are_never_called_damaged);
  RUN(noise_is_survived_noticed_and_recovered_from);
}
