// A page has no files: models and their data come as bytes, and whatever asks for a file is refused.

#include "base/os/files.h"

#include "base/error.h"
#include "base/os/atomic_file.h"
#include "base/os/file_mapping.h"
#include "base/os/text.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_reading(const fs::path& path) {
  fail(ErrorCode::kNoSuchFile, "Cannot read '{}': WebAssembly has no files. Give its content as bytes.",
       to_utf8(path));
}

[[noreturn]] void refuse_writing(const fs::path& path) {
  fail(ErrorCode::kNotImplemented, "Cannot write '{}': WebAssembly has no files. Leave that option out.",
       to_utf8(path));
}

}  // namespace

std::optional<FileIdentity> identity_of(const fs::path& /*path*/) { return std::nullopt; }
fs::path link_target(const fs::path& path) { return path; }
bool replace_with_hard_link(const fs::path& /*path*/, const fs::path& /*file*/) { return false; }
bool remove_file(const fs::path& /*path*/) { return false; }
void Draft::clear_abandoned(const fs::path& /*base*/, std::string_view /*kind*/) {}

MappedFile::MappedFile(const fs::path& path) { refuse_reading(path); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): other systems keep them.
MappedFile::MappedFile(fs::path path, std::shared_ptr<const Opened> /*opened*/) : path_(std::move(path)) {
  refuse_reading(path_);
}

Draft::Draft(const fs::path& /*base*/, std::string_view /*kind*/, const fs::path& /*like*/, fs::path meant)
    : meant_(std::move(meant)) {
  refuse_writing(meant_);
}

AtomicFile::AtomicFile(fs::path path, const fs::path& /*like*/) : path_(std::move(path)) {
  refuse_writing(path_);
}

// No object exists to call these on.

Descriptor::~Descriptor() {}  // Were it defaulted, clang-tidy would want it trivial on every system.
FileMapping::~FileMapping() = default;

MappedFile::~MappedFile() = default;
void MappedFile::require_unchanged() const { refuse_reading(path_); }
std::shared_ptr<const MappedFile::Opened> MappedFile::opened() const { refuse_reading(path_); }
void MappedFile::close() { refuse_reading(path_); }
void MappedFile::require_in_place_since(const MappedFile& /*first*/) const { refuse_reading(path_); }
void MappedFile::evict(std::string_view /*part*/) const { refuse_reading(path_); }

Draft::~Draft() = default;
void Draft::write(std::string_view /*bytes*/) { refuse_writing(meant_); }
void Draft::flush() { refuse_writing(meant_); }

AtomicFile::~AtomicFile() = default;
void AtomicFile::write(std::string_view /*bytes*/) { refuse_writing(path_); }
void AtomicFile::commit() { refuse_writing(path_); }

}  // namespace sardonyx
