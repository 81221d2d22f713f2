#include "base/os/posix/file_mapping.h"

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

}  // namespace

/// The living mappings, and the handler that mends them.
class BusErrors {
 public:
  static BusErrors& instance() {
    // Never destroyed, because a model may be loading while the process exits.
    static auto* const errors = new BusErrors;
    return *errors;
  }

  /// False if a fault of the calling thread would not reach the handler.
  bool watch(FileMapping* mapping) {
    if (!FileMapping::is_safe_on_this_thread()) return false;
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
  BusErrors() {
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
    BusErrors& self = instance();
    if (!os::is_missing_page(*info) || !self.mend(static_cast<const char*>(info->si_addr)))
      pass_on(self.links_[kLink].next, signal, info, context);
  }

  bool mend(const char* address) {
    const int saved_errno = errno;
    const std::scoped_lock held(lock_);
    const bool is_mended =
        std::ranges::any_of(mappings_, [&](FileMapping* each) { return each->replace_with_zeros(address); });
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

bool FileMapping::is_safe_on_this_thread() {
  sigset_t blocked;
  return pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && sigismember(&blocked, SIGBUS) == 0;
}

std::unique_ptr<FileMapping> FileMapping::create(int descriptor, std::size_t size, std::int64_t offset) {
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, offset);
  if (start == MAP_FAILED) return nullptr;
  std::unique_ptr<FileMapping> mapping(new FileMapping({static_cast<const char*>(start), size}));
  return BusErrors::instance().watch(mapping.get()) ? std::move(mapping) : nullptr;
}

FileMapping::~FileMapping() {
  BusErrors::instance().forget(this);
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

bool FileMapping::replace_with_zeros(const char* address) {
  if (std::less{}(address, bytes_.data()) || !std::less{}(address, bytes_.data() + bytes_.size()))
    return false;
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
