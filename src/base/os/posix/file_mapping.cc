// The handler for SIGBUS is installed only while a mapping exists.

#include "base/os/file_mapping.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <optional>
#include <vector>

#include "base/integers.h"
#include "base/os/posix/system.h"

namespace sardonyx {
namespace {

/// A signal handler may take this, since whoever holds it reads no mapped file.
class SpinLock {
 public:
  void lock() {
    while (is_taken_.exchange(true, std::memory_order_acquire)) sched_yield();
  }
  void unlock() { is_taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_taken_ = false;
};

const void* map(const Descriptor& file, std::size_t size, std::int64_t offset) {
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), offset);
  return start != MAP_FAILED ? start : nullptr;
}

}  // namespace

/// The living mappings, and the handler that mends them.
class MappingFaults {
 public:
  static MappingFaults& instance() {
    // Never destroyed, because a model may be loading while the process exits.
    static auto* const errors = new MappingFaults;
    return *errors;
  }

  /// False if a fault of the calling thread would not reach the handler.
  bool watch(FileMapping* mapping) {
    if (os::blocks_bus_errors()) return false;
    const std::scoped_lock held(lock_);
    mappings_.push_back(mapping);
    return installed() || install();
  }

  void forget(const FileMapping* mapping) {
    const std::scoped_lock held(lock_);
    if (std::erase(mappings_, mapping) == 0 || !mappings_.empty()) return;
    if (const std::optional<size_t> link = installed()) {
      sigaction(SIGBUS, &links_[*link].next, nullptr);
      links_[*link].is_in_chain = false;
    }
  }

 private:
  using Handler = void (*)(int, siginfo_t*, void*);

  /// If the process installs a handler over ours, that may call ours for ever after. Installing the same
  /// function again would close a cycle, so there are several, each with its own successor.
  struct Link {
    Handler handler;
    struct sigaction next = {};
    bool is_in_chain = false;
  };

  // The lock is held across fork, so that the child does not inherit it locked.
  MappingFaults() {
    pthread_atfork([] { lock_.lock(); }, [] { lock_.unlock(); }, [] { lock_.unlock(); });
  }

  std::optional<size_t> installed() const {
    struct sigaction current = {};
    sigaction(SIGBUS, nullptr, &current);
    const auto link = std::ranges::find(links_, current.sa_sigaction, &Link::handler);
    return link != links_.end() ? std::optional<size_t>(link - links_.begin()) : std::nullopt;
  }

  bool install() {
    const auto link = std::ranges::find(links_, false, &Link::is_in_chain);
    if (link == links_.end()) return false;
    sigaction(SIGBUS, nullptr, &link->next);
    // The successor runs with the mask that it asked for. Go's threads need the alternate stack.
    struct sigaction action = link->next;
    action.sa_sigaction = link->handler;
    action.sa_flags = (action.sa_flags & (SA_RESTART | SA_NODEFER)) | SA_SIGINFO | SA_ONSTACK;
    return link->is_in_chain = sigaction(SIGBUS, &action, nullptr) == 0;
  }

  template <size_t kLink>
  static void handle(int signal, siginfo_t* info, void* context) {
    MappingFaults& self = instance();
    if (!os::is_missing_page(*info) || !self.mend(static_cast<const char*>(info->si_addr)))
      pass_on(self.links_[kLink].next, signal, info, context);
  }

  bool mend(const char* address) {
    const int saved_errno = errno;
    const std::scoped_lock held(lock_);
    const bool is_mended = std::ranges::any_of(
        mappings_, [&](FileMapping* each) { return each->holds(address) && each->replace_with_zeros(); });
    errno = saved_errno;
    return is_mended;
  }

  static void pass_on(const struct sigaction& next, int signal, siginfo_t* info, void* context) {
    if (next.sa_handler == SIG_IGN && os::was_sent(*info)) return;
    const bool is_fatal = next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN;
    if (is_fatal || (next.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
    if (is_fatal) {
      std::raise(signal);
    } else if ((next.sa_flags & SA_SIGINFO) != 0) {
      next.sa_sigaction(signal, info, context);
    } else {
      next.sa_handler(signal);
    }
  }

  static inline SpinLock lock_;
  std::vector<FileMapping*> mappings_;
  std::array<Link, 4> links_{{{handle<0>}, {handle<1>}, {handle<2>}, {handle<3>}}};
};

bool os::blocks_bus_errors() {
  sigset_t blocked;
  return pthread_sigmask(SIG_BLOCK, nullptr, &blocked) != 0 || sigismember(&blocked, SIGBUS) != 0;
}

std::unique_ptr<FileMapping> FileMapping::watched(const void* start, std::size_t size) {
  if (start == nullptr) return nullptr;
  std::unique_ptr<FileMapping> mapping(new FileMapping({static_cast<const char*>(start), size}));
  return MappingFaults::instance().watch(mapping.get()) ? std::move(mapping) : nullptr;
}

std::unique_ptr<FileMapping> FileMapping::create(const Descriptor& file, std::size_t size) {
  return watched(map(file, size, 0), size);
}

std::unique_ptr<FileMapping> FileMapping::lost_bytes(const Descriptor& file, std::size_t size) const {
  // Pages beyond the end of a file fault like those that it has lost.
  constexpr std::int64_t kMargin = 4 << 20;
  return watched(map(file, size, round_up(std::ssize(bytes_), kMargin) + kMargin), size);
}

FileMapping::~FileMapping() {
  MappingFaults::instance().forget(this);
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

bool FileMapping::replace_with_zeros() {
  has_lost_bytes_ = true;
  return mmap(const_cast<char*>(bytes_.data()), bytes_.size(), PROT_READ,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void FileMapping::evict(std::string_view part) const {
  // A fault maps the pages around it too, so the part is widened to take those out again.
  constexpr std::size_t kFaultWindow = std::size_t{2} << 20;
  const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
  const std::size_t begin = offset / kFaultWindow * kFaultWindow;
  madvise(const_cast<char*>(bytes_.data()) + begin, offset + part.size() - begin, MADV_DONTNEED);
}

}  // namespace sardonyx
