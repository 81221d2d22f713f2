#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "base/export.h"

namespace sardonyx {

/// An open file, as the system has it.
class Descriptor;

/// Where a chain of symbolic links ends, whether or not a file is there.
std::filesystem::path link_target(const std::filesystem::path& path);

/// A new file named `BASE.PROCESS-NUMBER.KIND`, which is removed with this object. A lock marks it as in use,
/// so that those of killed processes can be told and cleared away.
class Draft {
 public:
  static constexpr std::string_view kPartial = "partial";

  /// It gets the permissions of `like`, if that exists. Errors speak of the file `meant`.
  Draft(const std::filesystem::path& base, std::string_view kind, const std::filesystem::path& like,
        std::filesystem::path meant);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  static void clear_abandoned(const std::filesystem::path& base, std::string_view kind);

  const std::filesystem::path& path() const { return path_; }
  void write(std::string_view bytes);
  /// Returns once the bytes are on the disk.
  void flush();
  /// Moves it to `target`, whatever is there.
  void replace(const std::filesystem::path& target);
  /// Gives it `target` as a second name, unless that is taken. False if the file system cannot.
  bool offer_as(const std::filesystem::path& target);
  /// Whether the file outlives this object.
  void keep(bool keeps = true) { is_kept_ = keeps; }

 private:
  std::filesystem::path path_;
  std::filesystem::path meant_;
  std::unique_ptr<Descriptor> file_;
  bool is_kept_ = false;
};

/// A file that appears under its name whole, on `commit`, or not at all. It is written through links, and
/// keeps the permissions of the file that it replaces. A device or a pipe is written to directly.
class SARDONYX_INTERNAL_API AtomicFile {
 public:
  /// If there is no such file yet, it gets the permissions of `like`.
  explicit AtomicFile(std::filesystem::path path, const std::filesystem::path& like = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::optional<Draft> draft_;
  std::unique_ptr<Descriptor> stream_;
};

/// Whoever has it open or mapped goes on reading it. False if it is still there.
bool remove_file(const std::filesystem::path& path);

/// Gives `file` a second name, in place of what `path` leads to. False if the file system cannot.
bool replace_with_hard_link(const std::filesystem::path& path, const std::filesystem::path& file);

}  // namespace sardonyx
