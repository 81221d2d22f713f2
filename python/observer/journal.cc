#include "journal.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>

#include "journal_files.h"

namespace {

namespace fs = std::filesystem;
namespace observer = sardonyx::observer;
using Counter = std::atomic<std::int64_t>;
static_assert(Counter::is_always_lock_free, "processes share the counters");

constexpr std::int64_t kMegabyte = 1 << 20;
/// A model's first calls are all sampled. Later ones are, ever more sparsely, until the second size.
constexpr std::int64_t kFirstCalls = 256, kFirstCallsBytes = 64 * kMegabyte, kSampleBytes = 256 * kMegabyte;
/// A copy serves if the program removes or rewrites the file. Larger ones are trusted to stay.
constexpr std::int64_t kLargestCopiedFile = 256 * kMegabyte;

struct Totals {
  Counter room_for_models, room_for_samples;
  /// The time that the journal has taken, and the last moment that it includes.
  Counter own_time, counted_until;
};

struct Activity {
  Counter begun, ended, failed, time;
};

struct Tally {
  Activity loads, calls;
  Counter first_seen, size, modified, has_given_weights, sample_bytes;
};

template <class Counters>
Counters* map_counters(const fs::path& path) {
  return static_cast<Counters*>(observer::map_shared(path, sizeof(Counters)));
}

struct Journal {
  fs::path folder;
  Totals* totals = nullptr;
};

/// It is never destroyed, since threads may be at work while the process exits.
const Journal& journal = *[] {
  const fs::path folder = observer::journal_folder();
  return folder.empty() ? new Journal : new Journal{folder, map_counters<Totals>(folder / "totals")};
}();

/// Time in which several threads or processes wrote at once counts once.
void count_own_time(std::int64_t since) {
  const std::int64_t now = journal_now();
  std::int64_t counted = journal.totals->counted_until;
  while (counted < now && !journal.totals->counted_until.compare_exchange_weak(counted, now)) {
  }
  journal.totals->own_time += std::max<std::int64_t>(now - std::max(since, counted), 0);
}

bool take_room(Counter& room, std::int64_t bytes) {
  std::int64_t left = room;
  while (left >= bytes && !room.compare_exchange_weak(left, left - bytes)) {
  }
  return left >= bytes;
}

fs::path draft_of(fs::path path) { return path += ".partial"; }

/// The file appears whole, or not at all. The first writer of a name is the only one.
bool write_once(const fs::path& path, std::span<const JournalPiece> pieces) {
  std::error_code error;
  if (fs::exists(path, error) || !observer::write_new_file(draft_of(path), pieces)) return false;
  fs::rename(draft_of(path), path, error);
  return !error;
}

void write_once(const fs::path& path, std::string_view bytes) {
  const JournalPiece piece{bytes.data(), bytes.size()};
  write_once(path, {&piece, 1});
}

std::size_t extend_hash(std::size_t hash, std::string_view piece) {
  return hash * 31 + std::hash<std::string_view>()(piece);
}

std::size_t hash_of_bytes(std::string_view bytes) {
  std::size_t hash = 0;
  for (std::size_t start = 0; start < bytes.size(); start += kMegabyte)
    hash = extend_hash(hash, bytes.substr(start, kMegabyte));
  return hash;
}

/// This also brings the file into the page cache, so that neither runtime's load pays for the disk.
std::size_t hash_of_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string piece(kMegabyte, '\0');
  std::size_t hash = 0;
  while (const std::streamsize size = file.read(piece.data(), kMegabyte).gcount())
    hash = extend_hash(hash, std::string_view(piece).substr(0, size));
  return hash;
}

void copy_once(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (fs::copy_file(from, draft_of(to), error)) fs::rename(draft_of(to), to, error);
}

/// As Python's st_mtime_ns.
std::int64_t time_of_change(const fs::path& path) {
  const auto time = std::chrono::file_clock::to_sys(fs::last_write_time(path));
  return static_cast<std::int64_t>(time.time_since_epoch() / std::chrono::nanoseconds(1));
}

bool is_sampled(std::int64_t call, std::int64_t bytes_so_far) {
  if (call <= kFirstCalls && bytes_so_far < kFirstCallsBytes) return true;
  // 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
  return bytes_so_far < kSampleBytes && call >> std::countr_zero(static_cast<std::uint64_t>(call)) <= 3;
}

}  // namespace

struct JournalModel {
  fs::path folder;
  Tally* tally;

  void end(Activity& activity, const char* error_file, std::int64_t time, const char* error) const noexcept {
    activity.time += time;
    ++activity.ended;
    if (error == nullptr || activity.failed++ > 0) return;
    try {
      write_once(folder / error_file, error);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the failure has been counted.
    }
  }
};

JournalModel* journal_begin_load(const char* runtime, const char* path, const char* bytes, std::size_t size,
                                 bool has_given_weights) noexcept try {
  if (journal.totals == nullptr) return nullptr;
  const std::int64_t since = journal_now();
  const std::string_view given = path != nullptr ? path : "";
  const fs::path source =
      given.empty() ? fs::path() : fs::absolute(std::u8string(given.begin(), given.end()));
  const std::u8string spelled = source.u8string();
  const std::string name(spelled.begin(), spelled.end());
  const std::string_view content = bytes != nullptr ? std::string_view(bytes, size) : std::string_view();
  std::error_code ignored;
  // A pipe can be read only once, and that is for the runtime.
  const bool is_file = fs::is_regular_file(source, ignored);
  const fs::path folder =
      journal.folder / (std::to_string(is_file ? hash_of_file(source) : hash_of_bytes(content)) + "-" +
                        std::to_string(hash_of_bytes(name)));
  const auto model_size = static_cast<std::int64_t>(is_file ? fs::file_size(source) : content.size());
  const std::int64_t modified = is_file ? time_of_change(source) : 0;
  const bool is_new = fs::create_directory(folder, ignored);
  Tally* tally = map_counters<Tally>(folder / "tally");
  if (tally == nullptr) return nullptr;

  tally->modified = modified;
  if (has_given_weights) tally->has_given_weights = 1;
  if (is_new) {
    tally->first_seen = since;
    tally->size = model_size;
    write_once(folder / "runtime", runtime);
    write_once(folder / "source", name);
    const bool wants_copy = is_file ? model_size <= kLargestCopiedFile : !content.empty();
    if (wants_copy && take_room(journal.totals->room_for_models, tally->size))
      is_file ? copy_once(source, folder / "model") : write_once(folder / "model", content);
  }
  ++tally->loads.begun;
  count_own_time(since);
  return new JournalModel{folder, tally};
} catch (const std::exception&) {
  return nullptr;
}

void journal_end_load(JournalModel* model, std::int64_t time, const char* error) noexcept {
  model->end(model->tally->loads, "load-error", time, error);
}

void journal_release(JournalModel* model) noexcept {
  observer::unmap(model->tally, sizeof(Tally));
  delete model;
}

std::int64_t journal_begin_call(JournalModel* model) noexcept {
  const std::int64_t call = ++model->tally->calls.begun;
  return is_sampled(call, model->tally->sample_bytes) && journal.totals->room_for_samples > 0 ? call : 0;
}

void journal_end_call(JournalModel* model, std::int64_t time, const char* error) noexcept {
  model->end(model->tally->calls, "call-error", time, error);
}

bool journal_save_sample(JournalModel* model, std::int64_t call, const char* side, const JournalPiece* pieces,
                         std::size_t count, std::int64_t since) noexcept try {
  std::int64_t bytes = 0;
  for (const JournalPiece& piece : std::span(pieces, count)) bytes += static_cast<std::int64_t>(piece.size);
  const bool is_saved = take_room(journal.totals->room_for_samples, bytes) &&
                        write_once(model->folder / (std::to_string(call) + "." + side), {pieces, count});
  if (is_saved) model->tally->sample_bytes += bytes;
  count_own_time(since);
  return is_saved;
} catch (const std::bad_alloc&) {
  return false;
}

std::int64_t journal_now() noexcept {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}
