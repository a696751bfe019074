#include "collector/intake.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace hpcprof {
namespace {

void map_ring(int memory, Offer& offer) {
  struct stat status;
  const int seals = fcntl(memory, F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &status) != 0) return;
  const size_t bytes = static_cast<size_t>(status.st_size), ring_bytes = bytes - sizeof(RingHeader);
  if (ring_bytes < kMinRingBytes || ring_bytes > kMaxRingBytes || (ring_bytes & (ring_bytes - 1))) return;
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  if (address == MAP_FAILED) return;
  Mapping mapping(static_cast<RingHeader*>(address), Unmap{bytes});
  if (mapping->magic != kRingMagic) return;
  offer.mapping = std::move(mapping);
  offer.capacity = ring_bytes / 8;
}

// False if nothing has come yet. A connection that ends without a ring was a doorbell.
bool read_offer(int connection, pid_t pid, std::vector<Offer>& offers) {
  char text[kMaxDescriptionBytes];
  iovec payload{text, sizeof text};
  alignas(cmsghdr) char control[CMSG_LEN(sizeof(int))];
  msghdr message{};
  message.msg_iov = &payload;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  const ssize_t length = recvmsg(connection, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (length < 0) return errno != EAGAIN && errno != EINTR;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  const bool has_ring = rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int));
  if (!has_ring && !length) return true;
  Offer offer{pid, {text, static_cast<size_t>(length)}, Mapping(nullptr, Unmap{0}), 0};
  if (has_ring) {
    int memory;
    std::memcpy(&memory, CMSG_DATA(rights), sizeof memory);
    map_ring(Descriptor(memory).get(), offer);
  }
  offers.push_back(std::move(offer));
  return true;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void Unmap::operator()(RingHeader* header) const { munmap(header, bytes); }

Intake::Intake(int listener) : listener_(listener) { fcntl(listener, F_SETFL, O_NONBLOCK); }

void Intake::add_to(std::vector<pollfd>& watched) const {
  watched.push_back({listener_.get(), POLLIN, 0});
  for (const auto& connection : connections_) watched.push_back({connection.first.get(), POLLIN, 0});
}

std::vector<Offer> Intake::receive() {
  std::vector<Offer> offers;
  for (auto& [connection, pid] : std::exchange(connections_, {})) {
    if (!read_offer(connection.get(), pid, offers)) connections_.emplace_back(std::move(connection), pid);
  }
  for (;;) {
    Descriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection.get() < 0) return offers;
    ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.uid != geteuid()) continue;
    if (!read_offer(connection.get(), peer.pid, offers)) connections_.emplace_back(std::move(connection), peer.pid);
  }
}

}  // namespace hpcprof
