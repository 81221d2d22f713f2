#pragma once

// The ways in which operators move elements of any type, strings included.

#include <span>

#include "graph/args.h"
#include "kernels/vector/strided_copy.h"
#include "tensor/shapes.h"

namespace sardonyx {

/// Where a box lies in a tensor, in elements.
struct BoxPlace {
  Shape strides;
  int64_t offset = 0;
};

/// A planned copy of a box from one tensor to another, or to another part of the same.
class BoxCopy {
 public:
  struct Box {
    Shape shape;
    BoxPlace from;
    BoxPlace to;
  };

  BoxCopy(ElementType type, const Shape& shape, const BoxPlace& from, const BoxPlace& to);
  /// To a whole tensor of this shape.
  BoxCopy(ElementType type, const Shape& shape, const BoxPlace& from)
      : BoxCopy(type, shape, from, {strides_of(shape)}) {}

  /// Repeats one element over a box.
  static BoxCopy filling(ElementType type, const Shape& shape, const BoxPlace& to) {
    return {type, shape, {Shape(shape.size(), 0)}, to};
  }
  static BoxCopy filling(const Tensor& whole) { return filling(whole.type(), {whole.size()}, {{1}}); }
  static BoxCopy of(const Tensor& whole) { return {whole.type(), {whole.size()}, {{1}}}; }

  void run(const void* from, void* to, Workspace& workspace) const;
  /// Between the step's input and output of these numbers.
  void run(const Args& args, int input = 0, int output = 0) const {
    run(args.input(input).raw_data(), args.output(output).raw_data(), args.workspace());
  }

  /// For a provider that does the copy itself.
  const Box& box() const { return box_; }

 private:
  Box box_;
  bool holds_strings_;
  kernels::StridedCopy bytes_;
  int64_t from_offset_ = 0;
  int64_t to_offset_ = 0;
};

/// The base of an operator that is one copy from input 0 to output 0.
struct CopiesBox {
  static void run(const BoxCopy& copy, const Args& args) { copy.run(args); }
};

inline const void* element_at(const Tensor& tensor, int64_t position) {
  return static_cast<const std::byte*>(tensor.raw_data()) + position * size_of(tensor.type());
}
inline void* element_at(Tensor& tensor, int64_t position) {
  return static_cast<std::byte*>(tensor.raw_data()) + position * size_of(tensor.type());
}

/// Lines up in `to` those rows of `from`, of `width` elements each, that `rows` lists.
void pick_rows(ElementType type, const void* from, std::span<const int64_t> rows, int64_t width, void* to);

/// The same along the middle axis of `view`, on all threads.
void pick_along(const Tensor& from, const AxisView& view, std::span<const int64_t> rows, Tensor& to,
                Workspace& workspace);

/// Counts a negative index from the end. Throws if it is out of range.
inline int64_t checked_index(int64_t index, int64_t size) {
  const int64_t position = index < 0 ? index + size : index;
  if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size)) [[unlikely]] {
    fail("index {} is out of range for an axis of size {}", int64_t{index}, int64_t{size});
  }
  return position;
}

/// Reads and checks int32 or int64 indices. Each is into an axis of the next of `sizes`, which repeat.
void read_indices(const Tensor& indices, std::span<const int64_t> sizes, std::span<int64_t> to);

/// `0..count` in the order of `less`, equal ones in their own order.
std::vector<int64_t> sorted_positions(int64_t count, FunctionRef<bool(int64_t, int64_t)> less);

}  // namespace sardonyx
