#include "runtime/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "generated/options.hpp"
#include "generated/variables.hpp"
#include "runtime/containers.hpp"
#include "runtime/spare_descriptors.hpp"

namespace hpcprof {

Settings settings;

namespace {

sockaddr_un recorder_address;
socklen_t recorder_address_length;
int64_t start_ns;
pid_t pmi_server;
int argument_count;
char** arguments;

// "key=value" entries, each ended by a zero byte. What does not fit is left out.
class Description {
 public:
  ~Description() { bytes_.release(); }

  void add(const char* key, const char* value) {
    const size_t at = bytes_.size(), length = std::strlen(key) + std::strlen(value) + 2;
    if (at + length <= kMaxDescriptionBytes && bytes_.resize(at + length)) {
      std::snprintf(&bytes_[at], length, "%s=%s", key, value);
    }
  }

  void add(const char* key, long long value) {
    char text[24];
    std::snprintf(text, sizeof text, "%lld", value);
    add(key, text);
  }

  iovec bytes() const { return {bytes_.begin(), bytes_.size()}; }

 private:
  Array<char> bytes_;
};

void describe(Description& description) {
  description.add("start_ns", start_ns);
  if (pmi_server) description.add("pmi_server", pmi_server);
  for (const char* name : kReportedVariables) {
    if (const char* value = std::getenv(name)) description.add(name, value);
  }
  cpu_set_t cpus;
  if (sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &cpus)) description.add("cpu", cpu);
    }
  }
  for (int index = 0; index < argument_count && arguments[index]; ++index)
    description.add("argument", arguments[index]);
}

// Never blocks: with a full backlog it fails with EAGAIN.
int connect_to_recorder() {
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (connection < 0) return -1;
  if (connect(connection, reinterpret_cast<sockaddr*>(&recorder_address), recorder_address_length) == 0) {
    // Anyone may take an abstract name once the recorder has let go of it.
    ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid()) {
      return connection;
    }
    errno = EPERM;
  }
  KeepErrno keep;
  close(connection);
  return -1;
}

// Without a ring, `memory` is -1 and `failure` says why.
bool send_ring(int memory, const char* failure = nullptr) {
  const int connection = connect_to_recorder();
  if (connection < 0) return false;
  Description description;
  if (failure) description.add("no_ring", failure);
  describe(description);
  iovec payload = description.bytes();
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {};
  msghdr message{};
  message.msg_iov = &payload;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof memory);
  std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  if (memory < 0) message.msg_controllen = 0;
  const bool sent = sendmsg(connection, &message, MSG_NOSIGNAL) >= 0;
  KeepErrno keep;
  close(connection);
  return sent;
}

// Going past `ulimit -f` would kill the application with SIGXFSZ, even in a memfd.
bool may_grow_to(size_t bytes) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= bytes) return true;
  errno = EFBIG;
  return false;
}

uint64_t image_id() {
  // The kernel draws these bytes at each exec. They also seed the stack protector, so only a digest leaves.
  uint64_t random[2] = {};
  if (const auto address = getauxval(AT_RANDOM)) std::memcpy(random, reinterpret_cast<void*>(address), sizeof random);
  return mix(random[0], random[1]) >> 16;
}

RingHeader* map_and_send(int memory, size_t ring_bytes) {
  const size_t bytes = sizeof(RingHeader) + ring_bytes;
  // Sealed, so that the collector cannot meet a bus error in it.
  if (!may_grow_to(bytes) || ftruncate(memory, static_cast<off_t>(bytes)) != 0 ||
      fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return nullptr;
  }
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* header = static_cast<RingHeader*>(mapping);
  header->magic = kRingMagic;
  header->image = image_id();
  if (send_ring(memory)) return header;
  KeepErrno keep;
  munmap(mapping, bytes);
  return nullptr;
}

RingHeader* make_ring(size_t bytes) {
  const int memory = memfd_create("hpcprof-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (memory < 0) return nullptr;
  RingHeader* header = map_and_send(memory, bytes);
  KeepErrno keep;
  close(memory);
  return header;
}

bool ring_doorbell() {
  const int connection = connect_to_recorder();
  return connection >= 0 && close(connection) == 0;
}

// The socket's name holds the supervisor's pid.
bool shares_network_with_supervisor() {
  int supervisor;
  if (std::sscanf(recorder_address.sun_path + 1, "hpcprof-%d-", &supervisor) != 1) return false;
  char path[40];
  std::snprintf(path, sizeof path, "/proc/%d/ns/net", supervisor);
  struct stat ours, theirs;
  return stat("/proc/self/ns/net", &ours) == 0 && stat(path, &theirs) == 0 && ours.st_ino == theirs.st_ino;
}

size_t ring_bytes_from(const char* text) {
  char* unit;
  const size_t number = std::strtoul(text, &unit, 10);
  const size_t wanted = number << (*unit == 'M' || *unit == 'm' ? 20 : 10);
  size_t bytes = kMinRingBytes;
  while (bytes < wanted && bytes < kMaxRingBytes) bytes *= 2;
  return bytes;
}

bool is_listed(std::string_view name, std::string_view list) {
  for (size_t comma; (comma = list.find(',')) != list.npos; list.remove_prefix(comma + 1)) {
    if (std::string_view(list.data(), comma) == name) return true;
  }
  return list == name;
}

void select_events() {
  const char* trace = std::getenv(kTraceVariable);
  const char* level = std::getenv(kLevelVariable);
  const bool listed = trace && *trace;
  settings.level = level && *level ? std::atoi(level) : listed ? kEverything : std::atoi(kLevelDefault);
  if (!listed && settings.level == kEssential) trace = "kernel_dispatch,mpi_api,rccl_api";
  uint32_t tables = 0;
  for (size_t table = 0; table < kTableCount; ++table) {
    const char* category = kTables[table == MpiRequestsRow::kTable ? MpiApiRow::kTable : table].name;
    const bool needed = !kTables[table].has_intervals || table == PausesRow::kTable ||
                        (table == MarkerApiRow::kTable && variable(kRegionVariable));
    const bool on = needed || !trace || !*trace || is_listed(category, trace);
    tables |= uint32_t{on} << table;
  }
  settings.tables = tables;
}

}  // namespace

void configure(int argc, char** argv) {
  const char* name = std::getenv(kSocketVariable);
  if (!name || !*name || std::strlen(name) >= sizeof recorder_address.sun_path) return;
  recorder_address.sun_family = AF_UNIX;
  std::memcpy(recorder_address.sun_path + 1, name, std::strlen(name));
  recorder_address_length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + std::strlen(name));
  const char* timer = std::getenv(kTimerVariable);
  const char* ring_size = std::getenv(kRingSizeVariable);
  settings.unit = timer && std::strcmp(timer, "counter") == 0 ? TimeUnit::kCounter : TimeUnit::kNodeNs;
  settings.ring_bytes = ring_bytes_from(ring_size && *ring_size ? ring_size : kRingSizeDefault);
  select_events();
  settings.recording = true;
  start_ns = node_ns();
  // Under Hydra nothing but the process at the other end of this socket tells one launch from another.
  ucred peer;
  socklen_t length = sizeof peer;
  const char* pmi = std::getenv("PMI_FD");
  if (pmi && getsockopt(std::atoi(pmi), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0) pmi_server = peer.pid;
  argument_count = argc;
  arguments = argv;
}

void want_no_events() {
  for (size_t table = 0; table < kTableCount; ++table)
    settings.tables &= ~(uint32_t{kTables[table].has_intervals} << table);
}

RingHeader* create_ring(size_t& bytes) {
  for (RingHeader* header = nullptr;; bytes /= 2) {
    if (despite_descriptor_limit([&] { return (header = make_ring(bytes)) != nullptr; })) return header;
    if ((errno != EFBIG && errno != ENOMEM) || bytes == kMinRingBytes) return nullptr;
  }
}

void complain_of_no_ring() {
  static std::atomic<pid_t> complained;
  if (complained.exchange(getpid()) == getpid()) return;
  const char* cause = std::strerror(errno);
  // The recorder tells the report, and warns once for the whole launch.
  const bool told = despite_descriptor_limit([&] { return send_ring(-1, cause); });
  if (told && !settings.collection) return;
  if (!told && errno == ECONNREFUSED) {
    if (shares_network_with_supervisor()) return;  // which has said that the recorder is gone
    cause = "the recorder has ended, or is on another node or in another network namespace";
  }
  warn("process %d is not being recorded: %s", getpid(), cause);
}

bool wake_collector() {
  KeepErrno keep;
  return despite_descriptor_limit(ring_doorbell) || (errno != ECONNREFUSED && errno != EPERM);
}

void warn(const char* format, ...) {
  KeepErrno keep;
  char text[1000];
  va_list values;
  va_start(values, format);
  std::vsnprintf(text, sizeof text, format, values);
  va_end(values);
  dprintf(STDERR_FILENO, "hpcprof: %s\n", text);
}

}  // namespace hpcprof
