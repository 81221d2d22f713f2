#pragma once

#include <span>
#include <vector>

#include "graph/args.h"
#include "kernels/vector/elementwise.h"

namespace sardonyx {

/// Cuts a step's output 0 into pieces that fit the first-level cache, and shows every input to a piece as
/// consecutive elements, so that a typed loop needs no notion of shape. Where rows are short a piece holds
/// many, and inputs that repeat within it are copied out. Pieces do not depend on the thread count.
/// No input may hold strings.
class Broadcast {
 public:
  struct Options {
    /// Cycles for 8 elements.
    int cost = 2;
    /// Whether the loop takes scalar operands. Otherwise those are copied out too.
    bool takes_scalars = false;
    /// The most elements in a piece: a multiple of 64, and at least 256.
    int64_t piece_size = 2048;
  };

  struct Piece {
    std::span<const kernels::Operand> in;
    void* out;
    int64_t count;
    /// The bytes that `for_each` was asked for, for this thread alone.
    std::byte* scratch;
  };

  /// The output must not be empty. The inputs are the step's first `input_count`.
  Broadcast(const Args& args, int input_count, const Options& options);

  void for_each(const Args& args, FunctionRef<void(const Piece&)> body, int64_t scratch_size = 0) const;
  /// For at most three inputs.
  void apply(const Args& args, kernels::ElementLoop loop, kernels::Coefficients coefficients = {}) const;

  int64_t largest_piece() const { return rows_per_piece_ * row_size_; }

 private:
  enum class Access { kConsecutive, kScalar, kCopied };
  struct Input {
    int64_t width;
    Access access;
    /// In elements, for each axis of `shape_`.
    Shape strides;
  };

  void merge_axes(const Shape& output);
  void choose_pieces(int64_t piece_size);
  Access access_to(const Input& input, bool takes_scalars) const;
  void visit(const Args& args, int64_t begin, int64_t end, Workspace& workspace, int64_t scratch_size,
             FunctionRef<void(const Piece&)> body) const;

  std::vector<Input> inputs_;
  int64_t output_width_;
  Shape shape_;
  /// A piece holds some positions of this axis, called rows, and all of the axes after it.
  size_t cut_axis_ = 0;
  int64_t row_size_ = 1;
  int64_t rows_per_piece_ = 1;
  int64_t piece_count_ = 1;
  int64_t piece_cost_ = 0;
  bool copies_ = false;
};

/// Calls `body` for each element of output 0, with the position that it reads in each input. For strings.
void for_each_element(const Args& args, FunctionRef<void(int64_t out, std::span<const int64_t> in)> body);

}  // namespace sardonyx
