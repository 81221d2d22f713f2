// LSTM, GRU and RNN: the products and the walk through time. They differ in their cells only.

#include <algorithm>

#include "base/stop_checks.h"
#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "kernels/simd/plain_loops.h"
#include "ops/kept_types.h"
#include "ops/matrix/packed_weights.h"
#include "ops/recurrent/cell.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

enum Input { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output { kAllHidden, kLastHidden, kLastCell };
enum class Direction { kForward, kReverse, kBidirectional };

/// The rows of W or R that one product uses.
struct WeightRows {
  Input input;
  int64_t first;
  int64_t count;
  int64_t depth;

  template <class T>
  kernels::Matrix<T> transposed(const Tensor& weights) const {
    return {weights.data<T>() + first * depth, 1, depth};
  }
};

/// The products of one direction. The last is empty unless the cell resets first.
enum Product { kOfInput, kOfHidden, kOfReset, kProductCount };

/// `out = rows * weights + bias`.
template <class T>
class Projection {
 public:
  /// `uses` is the number of rows that it will be applied to, in all.
  Projection(const WeightRows& rows, const kernels::PackedMatrix& prepared, const T* bias, int64_t uses,
             const Args& args, Workspace& workspace)
      : packed_(prepared), columns_(rows.count), depth_(rows.depth), bias_(bias) {
    if (prepared.data != nullptr || rows.count == 0) return;
    weights_ = rows.transposed<T>(args.input(rows.input));
    if constexpr (std::is_same_v<T, float>) {
      if (uses < kUsesThatRepayPacking) return;
      packed_ =
          kernels::pack_matrix(weights_, depth_, columns_,
                               workspace.scratch<float>(kernels::packed_size(depth_, columns_)), workspace);
    }
  }

  void apply(int64_t count, const T* rows, T* out, int64_t out_stride, Workspace& workspace) {
    if constexpr (std::is_same_v<T, float>) {
      if (packed_.data != nullptr) return apply_packed(count, rows, out, out_stride, workspace);
    }
    kernels::multiply<T>({count, columns_, depth_}, {rows, depth_}, weights_, out, out_stride, workspace);
    for (int64_t row = 0; bias_ != nullptr && row < count; ++row, out += out_stride)
      kernels::for_independent<8>(columns_, [out, bias = bias_](int64_t i) { out[i] += bias[i]; });
  }

 private:
  static constexpr int64_t kUsesThatRepayPacking = 7;

  /// Weights that overflow the second-level cache are read back and forth from one step to the next, so that
  /// each step starts on those that are still there. Several threads have a cache each.
  void apply_packed(int64_t count, const float* rows, float* out, int64_t out_stride, Workspace& workspace) {
    constexpr int64_t kPartFloats = 16 << 10;
    const bool turns = workspace.threads() == 1 && count <= 2 && depth_ * columns_ > 4 * kPartFloats;
    const int64_t width =
        turns ? round_up(ceil_div(kPartFloats, depth_), 4 * kernels::panel_width()) : columns_;
    for (int64_t done = 0; done < columns_; done += width) {
      const int64_t first = goes_back_ ? round_up(columns_, width) - width - done : done;
      kernels::gemm(count, rows, depth_, packed_.column_range(first, std::min(width, columns_ - first)),
                    out + first, out_stride, {.bias = bias_ != nullptr ? bias_ + first : nullptr}, workspace);
    }
    goes_back_ = !goes_back_;
  }

  bool goes_back_ = false;
  kernels::PackedMatrix packed_;
  kernels::Matrix<T> weights_ = {};
  int64_t columns_;
  int64_t depth_;
  const T* bias_;
};

struct Sizes {
  int64_t steps;
  int64_t batch;
  int64_t features;
  int64_t hidden;
};

class RecurrentLayer {
 public:
  RecurrentLayer(CellKind kind, const Attributes& attributes)
      : gates_(kind == CellKind::kLstm  ? 4
               : kind == CellKind::kGru ? 3
                                        : 1),
        direction_(
            attributes.choice("direction", {"forward", "reverse", "bidirectional"}, Direction::kForward)),
        directions_(direction_ == Direction::kBidirectional ? 2 : 1),
        batch_first_(attributes.flag("layout")),
        hidden_size_(attributes.has("hidden_size") ? Dim(attributes.integer("hidden_size")) : Dim::unknown()),
        cells_(RecurrentCell::for_directions(kind, attributes, directions_)) {
    require(hidden_size_.is_unknown() || hidden_size_.number() > 0, "hidden_size must be positive");
  }

  void infer(Inference& node) const {
    node.require_type(kX, kFloats);
    for (const Input input : {kW, kR, kBias, kInitialHidden, kInitialCell, kPeepholes}) {
      node.require_same_type(kX, input);
    }
    if (node.has_input(kLengths)) node.require_type(kLengths, Types<int32_t>{});
    const auto shape_of = [&](Input input) {
      return node.input(input).shape ? node.shape(input, 3) : Dims(3);
    };
    const Dims x = shape_of(kX);
    const Dim steps = x[batch_first_ ? 1 : 0];
    const Dim batch = x[batch_first_ ? 0 : 1];
    const Dim hidden = unify(shape_of(kR)[2], hidden_size_, "the last size of R and hidden_size");
    const Dims state = batch_first_ ? Dims{batch, directions_, hidden} : Dims{directions_, batch, hidden};
    node.set_shape(kAllHidden, batch_first_ ? Dims{batch, steps, directions_, hidden}
                                            : Dims{steps, directions_, batch, hidden});
    node.set_shape(kLastHidden, state);
    node.set_shape(kLastCell, state);

    require_shape(node, kW, "W", {directions_, hidden * gates_, x[2]});
    require_shape(node, kR, "R", {directions_, hidden * gates_, hidden});
    require_shape(node, kBias, "B", {directions_, hidden * (2 * gates_)});
    require_shape(node, kLengths, "sequence_lens", {batch});
    require_shape(node, kInitialHidden, "initial_h", state);
    require_shape(node, kInitialCell, "initial_c", state);
    require_shape(node, kPeepholes, "P", {directions_, hidden * 3});
  }

  void prepare(Preparation& preparation) {
    for (const Input input : {kW, kR}) {
      const Tensor* weights = preparation.unaligned_constant(input);
      if (weights == nullptr || weights->type() != ElementType::kFloat || weights->rank() != 3) continue;
      const Shape& shape = weights->shape();
      if (weights->size() == 0 || shape[0] != directions_ || shape[1] % gates_ != 0) continue;
      for (int direction = 0; direction < directions_; ++direction) {
        for (const Product product : {kOfInput, kOfHidden, kOfReset}) {
          const WeightRows rows = weight_rows(direction, product, shape[1] / gates_, shape[2]);
          if (rows.input != input || rows.count == 0) continue;
          packed_[direction][product] =
              pack_weights(preparation, input, rows.transposed<float>(*weights), rows.depth, rows.count);
        }
      }
    }
  }

  void run(const Args& args) const {
    const Sizes sizes = sizes_of(args);
    const int32_t* lengths = args.optional_in<int32_t>(kLengths);
    for (int64_t i = 0; lengths != nullptr && i < sizes.batch; ++i) {
      require(lengths[i] >= 0 && lengths[i] <= sizes.steps, "the sequence length {} is outside 0..{}",
              lengths[i], sizes.steps);
    }
    dispatch_kept(kFloats, args.input(kX).type(), [&]<class T>() { run_directions<T>(sizes, args); });
  }

  double flops(const Args& args) const {
    const Sizes sizes = sizes_of(args);
    return 2.0 * directions_ * sizes.steps * sizes.batch * gates_ * sizes.hidden *
           (sizes.features + sizes.hidden);
  }

 private:
  Sizes sizes_of(const Args& args) const {
    const Shape& x = args.input(kX).shape();
    return {x[batch_first_ ? 1 : 0], x[batch_first_ ? 0 : 1], x[2], args.input(kR).shape()[2]};
  }

  /// Two directions occupy two threads. More are of use only if a single step is worth sharing.
  bool runs_directions_side_by_side(const Sizes& sizes, const Workspace& workspace) const {
    if (directions_ == 1) return false;
    const double step_cycles = static_cast<double>(sizes.batch) * gates_ * sizes.hidden * sizes.hidden / 8;
    return workspace.task_count(2 * step_cycles * sizes.steps) > 1 &&
           (workspace.threads() < 4 || workspace.task_count(step_cycles) < 4);
  }

  WeightRows weight_rows(int direction, Product product, int64_t hidden, int64_t depth) const {
    const int64_t all = gates_ * hidden;
    const int64_t reset = cells_[direction].resets_first() ? hidden : 0;
    if (product == kOfInput) return {kW, direction * all, all, depth};
    if (product == kOfHidden) return {kR, direction * all, all - reset, depth};
    return {kR, direction * all + all - reset, reset, depth};
  }

  template <class T>
  Projection<T> projection(int direction, Product product, const Sizes& sizes, const Args& args,
                           Workspace& workspace) const {
    const bool of_input = product == kOfInput;
    const WeightRows rows =
        weight_rows(direction, product, sizes.hidden, of_input ? sizes.features : sizes.hidden);
    const T* bias = args.optional_in<T>(kBias);
    // Each direction lists the biases of W and then those of R.
    if (bias != nullptr) bias += rows.first + (direction + (of_input ? 0 : 1)) * gates_ * sizes.hidden;
    return {rows, packed_[direction][product], bias, sizes.steps * sizes.batch, args, workspace};
  }

  /// Where one sequence's state lies in the initial and the last states.
  int64_t state_offset(int direction, int64_t sequence, const Sizes& sizes) const {
    return (batch_first_ ? sequence * directions_ + direction : direction * sizes.batch + sequence) *
           sizes.hidden;
  }

  template <class T>
  T* load_state(const T* initial, int direction, const Sizes& sizes, Workspace& workspace) const {
    T* state = workspace.scratch<T>(sizes.batch * sizes.hidden);
    if (initial == nullptr) std::fill_n(state, sizes.batch * sizes.hidden, T{0});
    for (int64_t i = 0; initial != nullptr && i < sizes.batch; ++i) {
      std::copy_n(initial + state_offset(direction, i, sizes), sizes.hidden, state + i * sizes.hidden);
    }
    return state;
  }

  /// A sequence whose stated length is 0 ends in zeros, as in ONNX Runtime.
  template <class T>
  void store_state(const T* state, const int32_t* lengths, int direction, const Sizes& sizes, T* last) const {
    for (int64_t i = 0; last != nullptr && i < sizes.batch; ++i) {
      T* to = last + state_offset(direction, i, sizes);
      std::copy_n(state + i * sizes.hidden, sizes.hidden, to);
      if (lengths != nullptr && lengths[i] == 0) std::fill_n(to, sizes.hidden, T{0});
    }
  }

  template <class T>
  T* project_inputs(int direction, const Sizes& sizes, const Args& args, Workspace& workspace) const {
    const int64_t width = gates_ * sizes.hidden;
    T* inputs = workspace.scratch<T>(checked_multiply(sizes.steps * sizes.batch, width));
    projection<T>(direction, kOfInput, sizes, args, workspace)
        .apply(sizes.steps * sizes.batch, args.in<T>(kX), inputs, width, workspace);
    return inputs;
  }

  template <class T>
  void run_directions(const Sizes& sizes, const Args& args) const {
    Workspace& workspace = args.workspace();
    const bool side_by_side = runs_directions_side_by_side(sizes, workspace);
    // The inputs of all steps are one product, which further threads can share.
    T* projected[2] = {};
    for (int direction = 0; side_by_side && workspace.threads() > 2 && direction < 2; ++direction)
      projected[direction] = project_inputs<T>(direction, sizes, args, workspace);
    const auto run_one = [&](int64_t index, Workspace& local) {
      const ScratchScope scope(local);
      const auto direction = static_cast<int>(index);
      T* inputs =
          projected[index] != nullptr ? projected[index] : project_inputs<T>(direction, sizes, args, local);
      run_direction(direction, inputs, sizes, args, local);
    };
    if (side_by_side) return workspace.parallel_for(2, run_one);
    for (int direction = 0; direction < directions_; ++direction) run_one(direction, workspace);
  }

  template <class T>
  void run_direction(int direction, T* inputs, const Sizes& sizes, const Args& args,
                     Workspace& workspace) const {
    const RecurrentCell& cell = cells_[direction];
    const int64_t size = sizes.hidden;
    const int64_t width = gates_ * size;
    const int32_t* lengths = args.optional_in<int32_t>(kLengths);
    const T* peepholes = args.has_input(kPeepholes) ? args.in<T>(kPeepholes) + direction * 3 * size : nullptr;
    T* all_hidden = args.optional_out<T>(kAllHidden);
    T* hidden = load_state(args.optional_in<T>(kInitialHidden), direction, sizes, workspace);
    T* memory = load_state(args.optional_in<T>(kInitialCell), direction, sizes, workspace);
    T* recurrent = workspace.scratch<T>(sizes.batch * width);
    Projection<T> of_hidden = projection<T>(direction, kOfHidden, sizes, args, workspace);
    Projection<T> of_reset = projection<T>(direction, kOfReset, sizes, args, workspace);

    // Going backwards, a short sequence keeps its initial state until its last element comes up.
    const bool backwards = direction == 1 || direction_ == Direction::kReverse;
    StopChecks checks(workspace);
    for (int64_t done = 0; done < sizes.steps; ++done) {
      checks.count(sizes.batch * width * (size + 8) + 100);
      const int64_t time = backwards ? sizes.steps - 1 - done : done;
      const auto step_of = [&](int64_t i) {
        T* input = inputs + (batch_first_ ? i * sizes.steps + time : time * sizes.batch + i) * width;
        return CellStep<T>{size,     input, recurrent + i * width, hidden + i * size, memory + i * size,
                           peepholes};
      };
      of_hidden.apply(sizes.batch, hidden, recurrent, width, workspace);
      if (cell.resets_first()) {
        for (int64_t i = 0; i < sizes.batch; ++i) cell.reset(step_of(i));
        of_reset.apply(sizes.batch, memory, recurrent + 2 * size, width, workspace);
      }
      workspace.parallel_ranges(sizes.batch, 3 * width, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const bool active = lengths == nullptr || time < lengths[i];
          if (active) cell.advance(step_of(i));
          if (all_hidden == nullptr) continue;
          T* to = all_hidden + size * (batch_first_ ? (i * sizes.steps + time) * directions_ + direction
                                                    : (time * directions_ + direction) * sizes.batch + i);
          active ? std::copy_n(hidden + i * size, size, to) : std::fill_n(to, size, T{0});
        }
      });
    }
    store_state(hidden, lengths, direction, sizes, args.optional_out<T>(kLastHidden));
    store_state(memory, lengths, direction, sizes, args.optional_out<T>(kLastCell));
  }

  int64_t gates_;
  Direction direction_;
  int directions_;
  bool batch_first_;
  Dim hidden_size_;
  std::vector<RecurrentCell> cells_;
  kernels::PackedMatrix packed_[2][kProductCount];
};

template <CellKind kKind>
struct Layer : RecurrentLayer {
  explicit Layer(const Attributes& attributes) : RecurrentLayer(kKind, attributes) {}
};

/// The scale and the zero point hold one value for each direction, or for each of its columns.
Edge* dequantized(Builder& graph, Edge* weights, Edge* scale, Edge* zero_point) {
  require(scale != nullptr && zero_point != nullptr, "the weights need scales and zero points");
  const auto by_row = [&](Edge* x) { return graph.reshape(graph.cast(x, ElementType::kFloat), {0, -1, 1}); };
  Edge* rows = graph.cast(graph.transpose(weights, {0, 2, 1}), ElementType::kFloat);
  return graph.emit("Mul", {graph.emit("Sub", {rows, by_row(zero_point)}), by_row(scale)});
}

/// An LSTM on the dequantised weights. Its inputs and states are not rounded to 8 bits.
std::vector<Edge*> expand_dynamic_quantize_lstm(Builder& graph, const Node& node) {
  std::vector<Edge*> inputs = node.inputs;
  inputs.resize(kPeepholes + 1);
  inputs[kW] = dequantized(graph, node.input(kW), node.input(8), node.input(9));
  inputs[kR] = dequantized(graph, node.input(kR), node.input(10), node.input(11));
  return graph.emit_many("LSTM", std::move(inputs), node.outputs.size(), node.attributes);
}

}  // namespace

SARDONYX_OP(onnx, RNN, Layer<CellKind::kRnn>, .inputs = {3, 6}, .outputs = {0, 2});
SARDONYX_OP(onnx, GRU, Layer<CellKind::kGru>, .inputs = {3, 6}, .outputs = {0, 2});
SARDONYX_OP(onnx, LSTM, Layer<CellKind::kLstm>, .inputs = {3, 8}, .outputs = {0, 3});
SARDONYX_OP(microsoft, DynamicQuantizeLSTM, Composite<expand_dynamic_quantize_lstm>, .inputs = {3, 12},
            .outputs = {0, 3});

}  // namespace sardonyx
