#include "base/os/private_files.h"

#include "base/os/file_mapping.h"
#include "base/os/shared/stamps.h"

namespace sardonyx::os {
namespace {

FileStatus status_or_blank(const Descriptor& file) { return status_of(file).value_or(FileStatus()); }

uint64_t stamp_from(const FileStatus& status) {
  return static_cast<uint64_t>(status.changed.count()) + status.size;
}

}  // namespace

Tripwire::Tripwire(std::unique_ptr<FileMapping> mapping) : mapping_(std::move(mapping)) {}
Tripwire::~Tripwire() = default;
const void* Tripwire::address() const { return mapping_->bytes().data(); }
bool Tripwire::was_read() const { return mapping_->has_lost_bytes(); }

PrivateFile::PrivateFile() = default;
PrivateFile::~PrivateFile() = default;

std::unique_ptr<PrivateFile> PrivateFile::open(const std::filesystem::path& path) {
  Descriptor file = open_if_private(path);
  const FileStatus status = status_or_blank(file);
  if (!status.is_regular()) return nullptr;
  std::unique_ptr<PrivateFile> opened(new PrivateFile);
  opened->mapping_ = FileMapping::create(file, static_cast<size_t>(status.size));
  opened->file_ = std::make_unique<Descriptor>(std::move(file));
  return opened->mapping_ ? std::move(opened) : nullptr;
}

std::string_view PrivateFile::bytes() const { return mapping_->bytes(); }
bool PrivateFile::has_lost_bytes() const { return mapping_->has_lost_bytes(); }
bool PrivateFile::is_cut_short() const { return status_or_blank(*file_).size < bytes().size(); }

uint64_t PrivateFile::stamp() const { return stamp_from(status_or_blank(*file_)); }

uint64_t PrivateFile::settled_stamp() const {
  const FileStatus status = status_or_blank(*file_);
  let_settle(*file_, status);
  return stamp_from(status);
}

std::unique_ptr<Tripwire> PrivateFile::tripwire(size_t size) const {
  std::unique_ptr<FileMapping> mapping = mapping_->lost_bytes(*file_, size);
  return mapping ? std::make_unique<Tripwire>(std::move(mapping)) : nullptr;
}

}  // namespace sardonyx::os
