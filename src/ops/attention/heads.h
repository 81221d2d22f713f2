#pragma once

// What the attention operators share: tensors seen as batch x heads x positions x features.

#include "graph/args.h"
#include "graph/inference.h"
#include "kernels/attention/attention.h"

namespace sardonyx {

/// Batch, heads, positions and features of a shape that lists them so, or as `batch x positions x hidden`.
Dims head_dims(const Dims& shape, int64_t heads);

/// Checks that queries, keys and values, each as from `head_dims`, go together.
void require_matching_heads(const Dims& query, const Dims& key, const Dims& value);

using kernels::Encoding;

/// Bytes count as signed.
Encoding encoding_of(ElementType type);

/// The features lie next to each other. Strides count elements.
struct Heads {
  const void* data;
  Encoding encoding;
  int64_t batch;
  int64_t count;
  int64_t length;
  int64_t size;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t position_stride;

  /// Laid out as for `head_dims`. One of rank 4 may be a growing cache.
  static Heads of(const Tensor& tensor, int64_t heads = 0);
  static Heads dense(const void* data, Encoding encoding, int64_t batch, int64_t count, int64_t length,
                     int64_t size);
  /// `count` heads of `size` features, from column `first` of a `batch x positions x hidden` tensor on.
  static Heads in_columns(const Tensor& tensor, int64_t first, int64_t count, int64_t size);

  int64_t offset(int64_t sequence, int64_t head, int64_t position = 0) const {
    return sequence * batch_stride + head * head_stride + position * position_stride;
  }
  /// Writable only if the memory behind `data` is.
  std::byte* address(int64_t sequence, int64_t head, int64_t position) const {
    return static_cast<std::byte*>(const_cast<void*>(data)) +
           bytes_of(encoding, offset(sequence, head, position));
  }
  float* floats(int64_t sequence, int64_t head, int64_t position) const {
    return reinterpret_cast<float*>(address(sequence, head, position));
  }
  /// The positions from this one on.
  Heads from(int64_t position) const;
  /// As many heads with `positions` each, uninitialised.
  Heads in_scratch(int64_t positions, Workspace& workspace) const;
};

/// An operator whose first inputs are the queries, the keys and the values. Without the last two, all
/// three lie side by side in the first.
struct GroupedHeads {
  int64_t query_heads;
  int64_t key_heads;

  /// As from `head_dims`.
  Dims query_dims(const Inference& node) const;
  /// Those of input 0, 1 or 2.
  Heads operand(const Args& args, int input, int64_t head_size) const;
};

/// Copies the first `count` positions of one head to the same head of `to`, from `position` on. Floats
/// may become any encoding.
void copy_positions(const Heads& from, const Heads& to, int64_t sequence, int64_t head, int64_t position,
                    int64_t count);

/// Sets up `kernels::attend` for one run, with its heads in scratch memory.
class AttentionCall {
 public:
  /// A `scale` that is not given is one over the root of the head size.
  AttentionCall(const Heads& query, const Heads& key, const Heads& value, const Heads& output,
                std::optional<float> scale, Workspace& workspace);

  /// Bools, floats or doubles whose shape broadcasts to `batch x heads x queries`, followed by the keys.
  void add_mask(const void* data, ElementType type, const Shape& shape);
  std::span<kernels::AttentionHead> heads() const { return heads_; }
  std::span<kernels::AttentionHead> heads_of(int64_t sequence) const {
    return heads_.subspan(sequence * head_count_, head_count_);
  }
  kernels::Attention& settings() { return attention_; }
  void run() const { kernels::attend(attention_, workspace_); }

 private:
  kernels::Attention attention_;
  std::span<kernels::AttentionHead> heads_;
  int64_t batch_;
  int64_t head_count_;
  Workspace& workspace_;
};

}  // namespace sardonyx
