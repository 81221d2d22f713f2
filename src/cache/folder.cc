#include "cache/folder.h"

#include <algorithm>
#include <charconv>

#include "base/os/atomic_file.h"
#include "base/os/paths.h"
#include "base/os/process.h"
#include "base/os/text.h"
#include "cache/digest.h"
#include "cache/settings.h"

namespace sardonyx::cache {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kDefaultLimit = 10'000'000'000;
constexpr int64_t kDiskBlock = 4096;
constexpr std::string_view kLabel = ".label";
constexpr std::string_view kDrafts = "draft";

struct Setting {
  std::string_view name;
  std::string value;
};

Setting setting(const Options& options, std::string_view key, const char* variable) {
  const auto entry = options.config.find(std::string(key));
  if (entry != options.config.end()) return {key, entry->second};
  return {variable, os::environment(variable)};
}

uint64_t limit_of(const Options& options) {
  const auto [name, text] = setting(options, kLimitEntry, kLimitVariable);
  uint64_t limit = kDefaultLimit;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit);
  require(text.empty() || (error == std::errc() && end == text.data() + text.size()),
          "{} holds '{}', but takes a whole number of bytes from 0 on.", name, text);
  return limit;
}

fs::path label_path(fs::path entry) { return entry.replace_extension(to_path(kLabel)); }

uint64_t on_disk(uint64_t size) {
  return static_cast<uint64_t>(round_up(static_cast<int64_t>(size), kDiskBlock));
}

uint64_t on_disk(const fs::path& file) {
  std::error_code missing;
  const uintmax_t size = fs::file_size(file, missing);
  return missing ? 0 : on_disk(size);
}

/// Not flushed: whatever a crash leaves of it fails its checksums.
void write_privately(const fs::path& path, bool replaces, FunctionRef<void(Draft&)> write) {
  Draft draft(path.parent_path() / to_path(kDrafts), Draft::kPartial, {}, path);
  std::error_code error;
  fs::permissions(draft.path(), fs::perms::owner_read | fs::perms::owner_write, error);
  write(draft);
  if (!replaces && draft.offer_as(path)) return;
  if (fs::is_directory(path, error)) fs::remove(path, error);
  draft.replace(path);
}

}  // namespace

std::optional<Folder> Folder::named_by(const Options& options) {
  const fs::path named = to_path(setting(options, kFolderEntry, kFolderVariable).value);
  if (named.empty()) return std::nullopt;
  std::error_code no_working_folder;
  const fs::path absolute = fs::absolute(named, no_working_folder);
  // A folder of its own is private whatever the named one is, and holds nothing that must not be removed.
  return Folder(
      os::of_any_length((no_working_folder ? named : absolute) / to_path("sardonyx-" + os::user_id())),
      limit_of(options));
}

std::optional<Folder> Folder::open(const Options& options, const Log& log) {
  std::optional<Folder> folder = named_by(options);
  if (!folder) return std::nullopt;
  try {
    require(!os::build_id().empty(), "this build cannot be told from others: link it with --build-id");
    os::require_safe_mappings();
    os::make_private_folder(folder->path_);
    return folder;
  } catch (const Error& error) {
    log.warning("The cache '{}' is not used, since {}. Mend that, or change {}.", to_utf8(folder->path_),
                error.what(), setting(options, kFolderEntry, kFolderVariable).name);
    return std::nullopt;
  }
}

fs::path Folder::path_of(std::string_view kind, std::string_view key) const {
  return path_ / to_path(format("{}.{}", digest(format("{} {} {}", os::build_id(), kind, key)), kind));
}

void Folder::write(const fs::path& entry, const Content& content, std::string_view label) const {
  const uint64_t size = on_disk(content.file_size()) + on_disk(label.size());
  require(size <= limit_, "It takes {} bytes, and the cache may hold {}. Raise {} or {}.", size, limit_,
          kLimitVariable, kLimitEntry);
  shrink_to(limit_ - size);
  const uint64_t room = os::room_in(path_);
  require(size <= room, "It takes {} bytes, and '{}' has room for {}.", size, to_utf8(path_), room);
  write_privately(entry, label.empty(), [&](Draft& file) { content.write(file, to_utf8(entry.filename())); });
  if (!label.empty()) write_privately(label_path(entry), true, [&](Draft& file) { file.write(label); });
  note_use(entry, !label.empty());
  shrink_to(limit_);  // Others may have counted on the same room.
}

// Touching a mapped entry would have every process check it again.
void Folder::note_use(const fs::path& entry, bool has_label) {
  std::error_code ignored;
  fs::last_write_time(has_label ? label_path(entry) : entry, fs::file_time_type::clock::now(), ignored);
}

std::string Folder::label_of(const fs::path& entry) {
  const std::unique_ptr<os::PrivateFile> file = os::PrivateFile::open(label_path(entry));
  return std::string(file ? file->bytes().substr(0, kDiskBlock) : "");
}

bool Folder::remove(const fs::path& entry) {
  remove_file(label_path(entry));
  return remove_file(entry);
}

std::optional<std::string> Folder::read_blob(std::string_view kind, std::string_view key) const {
  const fs::path path = path_of(kind, key);
  Workspace workspace;
  const std::unique_ptr<Entry> entry = Entry::open(path, workspace);
  if (!entry) return std::nullopt;
  note_use(path, false);
  return entry->take_description();
}

bool Folder::write_blob(std::string_view kind, std::string_view key, std::string_view bytes) const {
  try {
    write(path_of(kind, key), {{}, {}, bytes});
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<fs::path> Folder::files() const {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(path_, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    const std::string name = to_utf8(file->path().filename());
    if (name.find_first_not_of("0123456789abcdef") == kDigestSize && name[kDigestSize] == '.')
      files.push_back(file->path());
  }
  return files;
}

std::vector<Folder::Item> Folder::items() const {
  std::vector<fs::path> paths = files();
  std::ranges::sort(paths, {}, &fs::path::native);
  std::vector<Item> items;
  for (const fs::path& path : paths) {
    std::error_code is_gone;
    Item item{path, on_disk(path), fs::last_write_time(path, is_gone)};
    if (is_gone) continue;
    // A label that has lost its entry counts as one, and so goes in its turn.
    if (items.empty() || items.back().path.stem() != path.stem()) {
      items.push_back(std::move(item));
      continue;
    }
    Item& first = items.back();
    first.bytes += item.bytes;
    first.last_use = std::max(first.last_use, item.last_use);
    if (first.path.extension() == to_path(kLabel)) first.path = path;
  }
  std::ranges::sort(items, std::greater{}, &Item::last_use);
  return items;
}

bool Folder::shrink_to(uint64_t bytes) const {
  Draft::clear_abandoned(path_ / to_path(kDrafts), Draft::kPartial);
  uint64_t total = 0;
  bool has_shrunk = true;
  for (const Item& item : items()) {
    total += std::max<uint64_t>(item.bytes, 1);
    if (total > bytes && !remove(item.path)) has_shrunk = false;
  }
  return has_shrunk;
}

}  // namespace sardonyx::cache
