#include "cache/entry.h"

#include <algorithm>
#include <cstring>

#include "base/memory_cap.h"
#include "base/os/atomic_file.h"
#include "base/os/text.h"
#include "cache/digest.h"

namespace sardonyx::cache {
namespace {

constexpr size_t kPage = size_t{16} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
/// The most that a fault maps if the file lies in small pages.
constexpr size_t kSmallWrite = size_t{64} << 10;
constexpr size_t kSmallestMapped = size_t{1} << 20;

constexpr size_t count_of(size_t size, size_t unit) { return (size + unit - 1) / unit; }
constexpr size_t padded(size_t size, size_t unit) { return count_of(size, unit) * unit; }

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

struct Footer {
  uint64_t weights;
  uint64_t tables;
  uint64_t description;
  uint64_t sum = 0;

  size_t tables_start() const { return tables > 0 ? padded(weights, kSmallWrite) : weights; }
  size_t body() const { return tables_start() + tables; }
  size_t checksums() const { return count_of(body(), kPage) * sizeof(uint64_t); }
  size_t file() const { return body() + description + checksums() + sizeof(Footer); }

  uint64_t sum_with(uint64_t salt, std::string_view text) const {
    const uint64_t covered[] = {salt, weights, tables, description, checksum(text)};
    return checksum(bytes_of(covered));
  }
};

Footer footer_of(const Content& content) {
  return {content.weights.size, content.tables.size, content.description.size()};
}

uint64_t page_checksum(uint64_t salt, size_t page, std::string_view bytes) {
  return checksum(bytes) + salt + page;
}

/// The system keeps a file in pages as large as the writes that made it. So weights are written a huge page
/// at a time, and tables in small pieces, of which a process maps only those that it reads.
class BodyWriter {
 public:
  BodyWriter(Draft& file, uint64_t salt) : file_(file), salt_(salt) {}

  void write(const Section& section, size_t size, size_t piece) {
    const size_t end = position_ + size;
    for (const std::string_view part : section.parts) {
      append(part, piece);
      append(std::string(padded(position_, kCacheLine) - position_, '\0'), piece);
    }
    append(std::string(end - position_, '\0'), piece);
    flush();
  }

  std::string_view checksums() const { return checksums_; }

 private:
  void append(std::string_view bytes, size_t piece) {
    while (!bytes.empty()) {
      const size_t taken = std::min(bytes.size(), piece - buffer_.size());
      buffer_.append(bytes.substr(0, taken));
      bytes.remove_prefix(taken);
      position_ += taken;
      if (buffer_.size() == piece) flush();
    }
  }

  void flush() {
    for (size_t offset = 0; offset < buffer_.size(); offset += kPage) {
      const size_t page = checksums_.size() / sizeof(uint64_t);
      checksums_ += bytes_of(page_checksum(salt_, page, std::string_view(buffer_).substr(offset, kPage)));
    }
    file_.write(buffer_);
    buffer_.clear();
  }

  Draft& file_;
  uint64_t salt_;
  size_t position_ = 0;
  std::string buffer_;
  std::string checksums_;
};

}  // namespace

size_t Section::add(std::string_view bytes) {
  parts.push_back(bytes);
  return std::exchange(size, size + padded(bytes.size(), kCacheLine));
}

size_t Content::file_size() const { return footer_of(*this).file(); }

void Content::write(Draft& file, std::string_view name) const {
  const uint64_t salt = checksum(name);
  Footer footer = footer_of(*this);
  footer.sum = footer.sum_with(salt, description);
  BodyWriter body(file, salt);
  body.write(weights, footer.tables_start(), kHugePage);
  body.write(tables, tables.size, kSmallWrite);
  for (const std::string_view part : {description, body.checksums(), bytes_of(footer)}) file.write(part);
}

std::unique_ptr<Entry> Entry::open(const std::filesystem::path& path, Workspace& workspace) {
  std::unique_ptr<Entry> entry(new Entry);
  entry->salt_ = checksum(to_utf8(path.filename()));
  entry->file_ = os::PrivateFile::open(path);
  return entry->file_ && entry->read_layout() && entry->has_sound_weights(workspace) ? std::move(entry)
                                                                                     : nullptr;
}

bool Entry::read_layout() {
  std::string_view bytes = file_->bytes();
  Footer footer{};
  if (bytes.size() < sizeof footer) return false;
  if (bytes.size() < kSmallestMapped) {
    // It stands in for mapped pages, which no cap counts.
    const std::shared_ptr<MemoryCap> none;
    const MemoryCapScope uncapped(none);
    copy_ = Block(bytes.size());
    bytes = {static_cast<const char*>(std::memcpy(copy_.data(), bytes.data(), bytes.size())), bytes.size()};
  } else {
    state_ = file_->settled_stamp();
    file_->expect_reads(0);  // Or the footer's fault would bring megabytes of the tables along.
  }
  std::memcpy(&footer, &bytes[bytes.size() - sizeof footer], sizeof footer);
  if (std::max({footer.weights, footer.tables, footer.description}) > bytes.size() ||
      footer.file() != bytes.size())
    return false;
  if (!is_copied()) file_->expect_reads(footer.weights);
  weights_size_ = footer.weights;
  tables_start_ = footer.tables_start();
  body_ = bytes.substr(0, footer.body());
  description_ = bytes.substr(footer.body(), footer.description);
  checksums_ = bytes.substr(footer.body() + footer.description, footer.checksums());
  marks_ = std::vector<std::atomic<uint32_t>>(count_of(footer.tables, kPage));
  return footer.sum == footer.sum_with(salt_, description_);
}

void Entry::close_if_copied() {
  if (is_copied()) file_.reset();
}

bool Entry::matches_checksum(size_t page) const {
  const uint64_t sum = page_checksum(salt_, page, body_.substr(page * kPage, kPage));
  if (checksums_.substr(page * sizeof sum, sizeof sum) == bytes_of(sum)) return true;
  is_damaged_ = true;
  return false;
}

bool Entry::has_sound_weights(Workspace& workspace) const {
  const size_t size = is_copied() ? body_.size() : tables_start_;
  workspace.parallel_for(static_cast<int64_t>(count_of(size, kHugePage)), [&](int64_t task, Workspace&) {
    const size_t start = static_cast<size_t>(task) * kHugePage;
    for (size_t at = start; at < std::min(start + kHugePage, size) && !is_damaged_; at += kPage)
      matches_checksum(at / kPage);
  });
  return !is_damaged_;
}

bool Entry::is_sound(std::string_view part) const {
  if (part.empty() || is_copied()) return true;
  const uint64_t state = state_.load(std::memory_order_relaxed);
  const auto mark = static_cast<uint32_t>(state % 0xFFFF'FFFB) + 1;  // Never 0, whatever the clock's grain.
  const auto offset = static_cast<size_t>(part.data() - body_.data()) - tables_start_;
  for (size_t page = offset / kPage; page * kPage < offset + part.size(); ++page) {
    if (marks_[page].load(std::memory_order_relaxed) == mark) continue;
    if (!matches_checksum(tables_start_ / kPage + page)) return false;
    marks_[page].store(mark, std::memory_order_relaxed);
  }
  return true;
}

std::optional<uint64_t> Entry::sound_state() const {
  uint64_t known = state_;
  if (is_still(known)) return known;
  // Removing a file, or changing its permissions, stamps it as a write does.
  const uint64_t state = file_->settled_stamp();
  if (file_->has_lost_bytes() || file_->is_cut_short()) is_damaged_ = true;
  Workspace workspace;
  if (is_damaged_ || !has_sound_weights(workspace)) return std::nullopt;
  // A slow thread must not bring back an earlier state, whose marks would then count again.
  return state_.compare_exchange_strong(known, state) ? state : known;
}

bool Entry::is_still(uint64_t state) const {
  return is_copied() || (!is_damaged_ && !file_->has_lost_bytes() && file_->stamp() == state);
}

}  // namespace sardonyx::cache
