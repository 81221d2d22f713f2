#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "journal.h"
#include "runtime.h"

namespace sardonyx::observer {

/// Named values, in the form that sardonyx/_compare/samples.py reads. It points into the tensors' memory.
class Sample {
 public:
  /// Throws `Unreadable`.
  void add(std::string_view name, const OrtValue* value);
  void append(const Sample& other);

  std::span<const JournalPiece> pieces() const { return pieces_; }

 private:
  void add_value(const OrtValue* value);
  void add_items(std::string_view kind, const OrtValue* value);
  void add_tensor(const OrtValue* value);
  void add_strings(const OrtValue* value, std::size_t count);
  void add_text(std::string_view text);
  void add_header(std::string_view kind, std::span<const std::int64_t> numbers);
  void add_copy(std::string bytes);

  std::vector<JournalPiece> pieces_;
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace sardonyx::observer
