#include "base/os/atomic_file.h"

#include <algorithm>
#include <atomic>
#include <charconv>

#include "base/error.h"
#include "base/os/paths.h"
#include "base/os/process.h"
#include "base/os/shared/file_system.h"
#include "base/os/text.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_writing(const fs::path& path, const std::string& cause = os::last_error()) {
  fail(ErrorCode::kFail, "Cannot write '{}': {}. Check that its folder exists, is writable and has room.",
       to_utf8(path), cause);
}

void write_all(const Descriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const std::optional<std::size_t> count = os::write_some(file, bytes);
    if (!count) fail_writing(path);
    bytes.remove_prefix(*count);
  }
}

/// How the names of drafts begin. A long name is cut, between characters, to leave room for the rest.
std::string prefix_of(const fs::path& base) {
  std::string name = to_utf8(base.filename());
  size_t length = std::min<size_t>(name.size(), 220);
  while (length > 0 && (name[length] & 0xC0) == 0x80) --length;
  name.resize(length);
  return name + '.';
}

/// The process in a draft's name; none if the name is not a draft's.
std::optional<std::int32_t> maker_of(std::string_view name, std::string_view prefix, std::string_view kind) {
  if (!name.starts_with(prefix)) return {};
  const char* end = name.data() + name.size();
  std::int32_t process = 0;
  unsigned number = 0;
  const char* next = std::from_chars(name.data() + prefix.size(), end, process).ptr;
  if (process <= 0 || next == end || *next != '-') return {};
  const auto rest = std::from_chars(next + 1, end, number);
  if (rest.ec != std::errc() || std::string_view(rest.ptr, end) != format(".{}", kind)) return {};
  return process;
}

}  // namespace

fs::path link_target(const fs::path& path) {
  constexpr int kMostLinks = 40;
  fs::path target = path;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code is_no_link;
    const fs::path next = fs::read_symlink(os::of_any_length(target), is_no_link);
    if (is_no_link) return target;
    target = target.parent_path() / next;
  }
  fail_writing(path, "Too many levels of symbolic links");
}

Draft::Draft(const fs::path& base, std::string_view kind, const fs::path& like, fs::path meant)
    : meant_(std::move(meant)) {
  static std::atomic<unsigned> drafts_made{0};
  for (;;) {
    const std::string name = format("{}{}-{}.{}", prefix_of(base), os::process_id(), drafts_made++, kind);
    path_ = base.parent_path() / to_path(name);
    std::optional<Descriptor> file = os::create_locked(path_, like);
    if (!file) continue;
    if (!file->is_open()) fail_writing(meant_);
    file_ = std::make_unique<Descriptor>(std::move(*file));
    return;
  }
}

Draft::~Draft() {
  if (!is_kept_) remove_file(path_);
}

void Draft::write(std::string_view bytes) { write_all(*file_, bytes, meant_); }

void Draft::flush() {
  if (!os::flush_to_disk(*file_)) fail_writing(meant_);
}

void Draft::replace(const fs::path& target) {
  os::stop_writing(*file_);
  if (!os::rename_over(path_, target)) fail_writing(meant_);
  keep();
}

bool Draft::offer_as(const fs::path& target) {
  os::stop_writing(*file_);
  return os::add_hard_link(path_, target) || os::last_error_is_presence();
}

void Draft::clear_abandoned(const fs::path& base, std::string_view kind) {
  const std::string prefix = prefix_of(base);
  std::error_code error;
  for (fs::directory_iterator file(os::of_any_length(base.parent_path() / to_path(".")), error);
       !error && file != fs::directory_iterator(); file.increment(error)) {
    if (const auto maker = maker_of(to_utf8(file->path().filename()), prefix, kind))
      os::remove_if_abandoned(file->path(), *maker);
  }
}

AtomicFile::AtomicFile(fs::path path, const fs::path& like) : path_(std::move(path)) {
  const std::optional<os::FileStatus> status = os::status_of(path_);
  // A temporary file that is reached through /dev/fd has no name under which it could be replaced.
  if (status && (!status->is_regular() || status->links == 0)) {
    stream_ = std::make_unique<Descriptor>();
    *stream_ = os::open_stream_to_write(path_);
    if (!stream_->is_open()) fail_writing(path_);
    return;
  }
  target_ = link_target(path_);
  Draft::clear_abandoned(target_, Draft::kPartial);
  draft_.emplace(target_, Draft::kPartial, status ? target_ : like, path_);
}

AtomicFile::~AtomicFile() = default;

void AtomicFile::write(std::string_view bytes) {
  draft_ ? draft_->write(bytes) : write_all(*stream_, bytes, path_);
}

void AtomicFile::commit() {
  if (!draft_) return;
  draft_->flush();
  draft_->replace(target_);
  draft_.reset();
  stream_ = std::make_unique<Descriptor>();  // Closed, so that a later write fails.
}

bool replace_with_hard_link(const fs::path& path, const fs::path& file) {
  const fs::path target = link_target(path);
  try {
    // The name of a draft is borrowed, so that a link left by a killed process is cleared away too.
    const fs::path name = Draft(target, Draft::kPartial, {}, path).path();
    const bool is_replaced = os::add_hard_link(file, name) && os::rename_over(name, target);
    remove_file(name);
    return is_replaced;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace sardonyx
