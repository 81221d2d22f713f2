#include "ops/elementwise/broadcast.h"

#include <algorithm>
#include <cstring>

#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

// A row of this length pays for a call of its own.
constexpr int64_t kLongRow = 256;
// Pieces of long rows hold whole vectors.
constexpr int64_t kPieceAlignment = 64;
// Fills write this many bytes at a time, and so may overshoot.
constexpr int64_t kFillBytes = 32;

template <class T>
void fill_rows(std::byte* to, const std::byte* from, int64_t rows, int64_t row_stride, int64_t length) {
  constexpr int64_t kWidth = sizeof(T);
  for (int64_t row = 0; row < rows; ++row, to += length * kWidth) {
    T value;
    std::memcpy(&value, from + row * row_stride * kWidth, kWidth);
    for (int64_t done = 0; done < length * kWidth; done += kFillBytes) {
#pragma GCC unroll 32
      for (int64_t i = 0; i < kFillBytes; i += kWidth) std::memcpy(to + done + i, &value, kWidth);
    }
  }
}

/// Repeats each of `rows` elements `length` times.
void fill_rows(int64_t width, std::byte* to, const std::byte* from, int64_t rows, int64_t row_stride,
               int64_t length) {
  const auto fill = width == 1   ? fill_rows<uint8_t>
                    : width == 2 ? fill_rows<uint16_t>
                    : width == 4 ? fill_rows<uint32_t>
                    : width == 8 ? fill_rows<uint64_t>
                                 : fill_rows<Opaque<16>>;
  fill(to, from, rows, row_stride, length);
}

/// Writes out `rows` positions of the first axis of a broadcast view, and returns the end of what it wrote.
std::byte* copy_out(std::byte* to, const std::byte* from, int64_t width, int64_t rows,
                    std::span<const int64_t> shape, std::span<const int64_t> strides) {
  if (shape.size() == 1) {
    if (strides[0] == 0) {
      fill_rows(width, to, from, 1, 0, rows);
    } else {
      std::memcpy(to, from, static_cast<size_t>(rows * width));
    }
    return to + rows * width;
  }
  if (shape.size() == 2 && strides[1] == 0) {
    fill_rows(width, to, from, rows, strides[0], shape[1]);
    return to + rows * shape[1] * width;
  }
  std::byte* const start = to;
  for (int64_t row = 0; row < (strides[0] == 0 ? 1 : rows); ++row) {
    to = copy_out(to, from + row * strides[0] * width, width, shape[1], shape.subspan(1), strides.subspan(1));
  }
  if (strides[0] != 0) return to;
  for (const std::byte* end = start + (to - start) * rows; to < end;) {
    to = std::copy_n(start, std::min(to - start, end - to), to);
  }
  return to;
}

}  // namespace

Broadcast::Broadcast(const Args& args, int input_count, const Options& options)
    : output_width_(static_cast<int64_t>(size_of(args.output(0).type()))) {
  const Shape& output = args.output(0).shape();
  inputs_.reserve(input_count);
  for (int i = 0; i < input_count; ++i) {
    const Tensor& input = args.input(i);
    inputs_.push_back({static_cast<int64_t>(size_of(input.type())), Access::kConsecutive,
                       broadcast_strides(input.shape(), output)});
  }
  merge_axes(output);
  choose_pieces(options.piece_size);
  for (Input& input : inputs_) {
    input.access = access_to(input, options.takes_scalars);
    copies_ = copies_ || input.access == Access::kCopied;
  }
  piece_cost_ = ceil_div(largest_piece() * options.cost, 8);
}

/// Drops axes of size 1, and joins neighbours along which every input advances alike.
void Broadcast::merge_axes(const Shape& output) {
  shape_.reserve(output.size());
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (output[axis] == 1) continue;
    const bool joins = !shape_.empty() && std::ranges::all_of(inputs_, [&](const Input& input) {
      return input.strides[shape_.size() - 1] == input.strides[axis] * output[axis];
    });
    if (!joins) shape_.push_back(1);
    shape_.back() *= output[axis];
    for (Input& input : inputs_) input.strides[shape_.size() - 1] = input.strides[axis];
  }
  if (shape_.empty()) shape_.push_back(1);
  for (Input& input : inputs_) input.strides.resize(shape_.size());
}

void Broadcast::choose_pieces(int64_t piece_size) {
  cut_axis_ = shape_.size() - 1;
  if (shape_.back() < kLongRow) {
    while (cut_axis_ > 0 && row_size_ * shape_[cut_axis_] <= piece_size) row_size_ *= shape_[cut_axis_--];
  }
  const int64_t rows = shape_[cut_axis_];
  rows_per_piece_ = ceil_div(rows, ceil_div(rows, piece_size / row_size_));
  if (row_size_ == 1) rows_per_piece_ = std::min(rows, round_up(rows_per_piece_, kPieceAlignment));
  piece_count_ = product(shape_, 0, cut_axis_) * ceil_div(rows, rows_per_piece_);
}

Broadcast::Access Broadcast::access_to(const Input& input, bool takes_scalars) const {
  const auto strides = std::span(input.strides).subspan(cut_axis_);
  const auto repeating_axes = std::ranges::count(strides, 0);
  if (repeating_axes == std::ssize(strides) && takes_scalars) return Access::kScalar;
  return repeating_axes == 0 || largest_piece() == 1 ? Access::kConsecutive : Access::kCopied;
}

void Broadcast::visit(const Args& args, int64_t begin, int64_t end, Workspace& workspace,
                      int64_t scratch_size, FunctionRef<void(const Piece&)> body) const {
  struct Cursor {
    const std::byte* start;
    /// What `copy` was made from, and how many rows it has.
    const std::byte* copied;
    int64_t copied_rows;
    std::byte* copy;
  };
  const size_t input_count = inputs_.size();
  auto* cursors = workspace.scratch<Cursor>(std::ssize(inputs_));
  auto* operands = workspace.scratch<kernels::Operand>(std::ssize(inputs_));
  for (size_t i = 0; i < input_count; ++i) {
    const Input& input = inputs_[i];
    cursors[i] = {static_cast<const std::byte*>(args.input(static_cast<int>(i)).raw_data()), nullptr, 0,
                  nullptr};
    if (input.access == Access::kCopied) {
      cursors[i].copy = workspace.scratch<std::byte>(largest_piece() * input.width + kFillBytes);
    }
  }

  const int64_t all_rows = shape_[cut_axis_];
  const auto outer_shape = std::span(shape_).first(cut_axis_);
  std::array<int64_t, kMaxRank> index;
  int64_t first_row = 0;
  std::fill_n(index.begin(), cut_axis_, 0);
  if (begin > 0) {
    const int64_t pieces_per_axis = ceil_div(all_rows, rows_per_piece_);
    int64_t outer = begin / pieces_per_axis;
    index[cut_axis_] = begin % pieces_per_axis * rows_per_piece_;
    first_row = outer * all_rows + index[cut_axis_];
    for (size_t axis = cut_axis_; axis-- > 0; outer /= shape_[axis]) index[axis] = outer % shape_[axis];
  } else {
    index[cut_axis_] = 0;
  }
  auto* out = static_cast<std::byte*>(args.output(0).raw_data()) + first_row * row_size_ * output_width_;
  std::byte* scratch = scratch_size > 0 ? workspace.scratch<std::byte>(scratch_size) : nullptr;

  for (int64_t piece = begin; piece < end; ++piece) {
    const int64_t rows = std::min(rows_per_piece_, all_rows - index[cut_axis_]);
    for (size_t i = 0; i < input_count; ++i) {
      const Input& input = inputs_[i];
      Cursor& cursor = cursors[i];
      int64_t offset = 0;
      for (size_t axis = 0; axis <= cut_axis_; ++axis) offset += index[axis] * input.strides[axis];
      const std::byte* from = cursor.start + offset * input.width;
      if (input.access == Access::kCopied && (from != cursor.copied || rows > cursor.copied_rows)) {
        copy_out(cursor.copy, from, input.width, rows, std::span(shape_).subspan(cut_axis_),
                 std::span(input.strides).subspan(cut_axis_));
        cursor.copied = from;
        cursor.copied_rows = rows;
      }
      operands[i] = {input.access == Access::kCopied ? cursor.copy : from, input.access == Access::kScalar};
    }
    body({{operands, input_count}, out, rows * row_size_, scratch});
    out += rows * row_size_ * output_width_;
    index[cut_axis_] += rows;
    if (index[cut_axis_] < all_rows) continue;
    index[cut_axis_] = 0;
    next_index(std::span(index).first(cut_axis_), outer_shape);
  }
}

void Broadcast::for_each(const Args& args, FunctionRef<void(const Piece&)> body, int64_t scratch_size) const {
  if (piece_count_ == 1) return visit(args, 0, 1, args.workspace(), scratch_size, body);
  args.workspace().parallel_ranges(piece_count_, piece_cost_,
                                   [&](int64_t begin, int64_t end, Workspace& local) {
                                     visit(args, begin, end, local, scratch_size, body);
                                   });
}

void Broadcast::apply(const Args& args, kernels::ElementLoop loop, kernels::Coefficients coefficients) const {
  if (piece_count_ == 1 && !copies_) {
    kernels::Stretch whole{{}, args.output(0).raw_data(), largest_piece(), coefficients};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      whole.in[i] = {args.input(static_cast<int>(i)).raw_data(), inputs_[i].access == Access::kScalar};
    }
    return loop(whole);
  }
  for_each(args, [&](const Piece& piece) {
    kernels::Stretch stretch{{}, piece.out, piece.count, coefficients};
    for (size_t i = 0; i < stretch.in.size() && i < piece.in.size(); ++i) stretch.in[i] = piece.in[i];
    loop(stretch);
  });
}

void for_each_element(const Args& args, FunctionRef<void(int64_t, std::span<const int64_t>)> body) {
  const Tensor& output = args.output(0);
  std::vector<Shape> strides(args.input_count());
  for (int i = 0; i < args.input_count(); ++i)
    strides[i] = broadcast_strides(args.input(i).shape(), output.shape());
  Shape positions(strides.size());
  const int64_t row = output.rank() > 0 ? output.shape().back() : 1;
  for (int64_t first = 0; first < output.size(); first += row) {
    for (size_t i = 0; i < strides.size(); ++i) positions[i] = offset_of(first, output.shape(), strides[i]);
    body(first, positions);
    for (int64_t out = first + 1; out < first + row; ++out) {
      for (size_t i = 0; i < strides.size(); ++i) positions[i] += strides[i].back();
      body(out, positions);
    }
  }
}

}  // namespace sardonyx
