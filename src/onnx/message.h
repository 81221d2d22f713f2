#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/integers.h"
#include "sardonyx/tensor.h"

namespace sardonyx {
class SourceBytes;
}  // namespace sardonyx

namespace sardonyx::onnx {

/// A protobuf message being built. It only refers to large tensors, whose elements stream into the file.
class Message {
 public:
  Message& integer(uint32_t field, int64_t value);
  Message& bytes(uint32_t field, std::string_view value);
  Message& integers(uint32_t field, std::span<const int64_t> values);
  Message& message(uint32_t field, const Message& value);
  /// Appends those of another message.
  Message& fields(const Message& value);
  /// Fields that have their tags already.
  Message& encoded(std::string_view fields);
  /// The elements as `raw_data` holds them.
  Message& elements(uint32_t field, const Tensor& tensor);

  /// For a file of external data, which has no fields. Returns where the elements begin.
  int64_t append_aligned(const Tensor& tensor);

  int64_t size() const { return std::ssize(bytes_) + deferred_size_; }

  /// Elements that lie in `source` stop being resident once they are written.
  void write(FunctionRef<void(std::string_view)> put, const SourceBytes& source) const;

 private:
  struct Deferred {
    /// In `bytes_`.
    size_t position;
    Tensor tensor;
  };

  void begin_field(uint32_t field, int64_t length);
  void append(const Tensor& tensor);

  std::string bytes_;
  std::vector<Deferred> deferred_;
  int64_t deferred_size_ = 0;
};

}  // namespace sardonyx::onnx
