// AttnLSTM: TensorFlow's AttentionWrapper around an LSTM, with Bahdanau's attention. Each step attends to a
// memory, and the next one gets the result as further input.

#include <algorithm>

#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matrix_vector.h"
#include "kernels/vector/softmax.h"
#include "ops/recurrent/cell.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

enum Input {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kInitialHidden,
  kInitialCell,
  kPeepholes,
  kQueryWeights,
  kMemoryWeights,
  kScoreWeights,
  kMemory,
  kMemoryLengths,
  kLayerWeights,
};
enum Output { kAllHidden, kLastHidden, kLastCell };

/// One direction of one sequence.
class Walk {
 public:
  Walk(const Args& args, int64_t direction, int64_t sequence, Workspace& workspace)
      : args_(args), direction_(direction), sequence_(sequence), workspace_(workspace) {}

  void run(const RecurrentCell& cell, bool backwards) {
    const Shape& x = args_.input(kX).shape();
    const int64_t length = length_in(kLengths, "sequence_lens", 0, x[0]);
    const int64_t width = args_.input(kW).shape()[2];
    float* input = zeroed(width);  // The step's features, then the last attention.
    float* gates = zeroed(8 * size_);
    float* hidden = state(kInitialHidden);
    float* memory = state(kInitialCell);
    project_memory();
    for (int64_t count = 0; count < x[0]; ++count) {
      const int64_t step = backwards && count < length ? length - 1 - count : count;
      float* y = args_.wants_output(kAllHidden) ? row_of(kAllHidden, step) : gates;
      std::fill_n(y, size_, 0);
      if (count >= length) continue;
      workspace_.check_stop();
      std::copy_n(args_.in<float>(kX) + (step * x[1] + sequence_) * x[2], x[2], input);
      kernels::dot_rows({part(kW), width, 4 * size_, width}, input, gates);
      kernels::dot_rows({part(kR), size_, 4 * size_, size_}, hidden, gates + 4 * size_);
      if (args_.has_input(kBias)) kernels::blend_row(1, 1, part(kBias), gates, 8 * size_);
      cell.advance<float>({size_, gates, gates + 4 * size_, hidden, memory, part(kPeepholes)});
      std::copy_n(hidden, size_, y);
      attend(hidden, input + x[2], width - x[2]);
    }
    if (args_.wants_output(kLastHidden)) std::copy_n(hidden, size_, row_of(kLastHidden, 0));
    if (args_.wants_output(kLastCell)) std::copy_n(memory, size_, row_of(kLastCell, 0));
  }

 private:
  /// This direction's share of an input, or null.
  const float* part(Input input) const {
    if (!args_.has_input(input)) return nullptr;
    return args_.in<float>(input) + direction_ * args_.input(input).size() / args_.input(input).shape()[0];
  }

  float* row_of(Output output, int64_t step) const {
    const int64_t row = (step * args_.input(kR).shape()[0] + direction_) * args_.input(kX).shape()[1];
    return args_.out<float>(output) + (row + sequence_) * size_;
  }

  int64_t length_in(Input input, std::string_view name, int64_t least, int64_t most) const {
    const int64_t length = args_.has_input(input) ? args_.in<int32_t>(input)[sequence_] : most;
    require(length >= least && length <= most, "{} must be from {} to {}, but holds {}", name, least, most,
            length);
    return length;
  }

  float* zeroed(int64_t count) const {
    return std::fill_n(workspace_.scratch<float>(count), count, 0) - count;
  }

  float* state(Input initial) const {
    float* values = zeroed(size_);
    if (args_.has_input(initial)) std::copy_n(part(initial) + sequence_ * size_, size_, values);
    return values;
  }

  void project_memory() {
    const Shape& shape = args_.input(kMemory).shape();
    const int64_t count = length_in(kMemoryLengths, "memory_seq_lens", 1, shape[1]);
    const int64_t depth = args_.input(kScoreWeights).shape()[1];
    values_ = {args_.in<float>(kMemory) + sequence_ * shape[1] * shape[2], shape[2], count, shape[2]};
    float* keys = zeroed(count * depth);
    for (int64_t i = 0; i < count; ++i) {
      workspace_.check_stop();
      kernels::add_weighted_rows({part(kMemoryWeights), depth, shape[2], depth}, values_.data + i * shape[2],
                                 keys + i * depth);
    }
    keys_ = {keys, depth, count, depth};
  }

  void attend(const float* hidden, float* attention, int64_t width) const {
    const ScratchScope scope(workspace_);
    const int64_t depth = keys_.size;
    float* query = zeroed(depth);
    kernels::add_weighted_rows({part(kQueryWeights), depth, size_, depth}, hidden, query);
    auto* sums = workspace_.scratch<float>(keys_.count * depth);
    for (int64_t i = 0; i < keys_.count * depth; i += depth)
      std::transform(query, query + depth, keys_.data + i, sums + i, std::plus{});
    kernels::activate({kernels::Activation::Kind::kTanh}, sums, sums, keys_.count * depth);
    auto* shares = workspace_.scratch<float>(keys_.count);
    kernels::dot_rows({sums, depth, keys_.count, depth}, part(kScoreWeights), shares);
    kernels::softmax({1, keys_.count, 1}, false, shares, shares, workspace_);

    float* joined = zeroed(size_ + values_.size);  // The hidden state, then the context.
    std::copy_n(hidden, size_, joined);
    kernels::add_weighted_rows(values_, shares, joined + size_);
    if (!args_.has_input(kLayerWeights))
      return static_cast<void>(std::copy_n(joined + size_, width, attention));
    std::fill_n(attention, width, 0);
    kernels::add_weighted_rows({part(kLayerWeights), width, size_ + values_.size, width}, joined, attention);
  }

  const Args& args_;
  int64_t direction_;
  int64_t sequence_;
  Workspace& workspace_;
  int64_t size_ = args_.input(kR).shape()[2];
  kernels::StridedRows keys_ = {};
  kernels::StridedRows values_ = {};
};

struct AttentionLstm {
  enum class Direction { kForward, kReverse, kBidirectional };

  Direction direction;
  int64_t size;
  std::vector<RecurrentCell> cells;

  explicit AttentionLstm(const Attributes& attributes)
      : direction(
            attributes.choice("direction", {"forward", "reverse", "bidirectional"}, Direction::kForward)),
        size(attributes.integer("hidden_size")),
        cells(RecurrentCell::for_directions(CellKind::kLstm, attributes,
                                            direction == Direction::kBidirectional ? 2 : 1)) {
    require(size > 0, "hidden_size must be positive, but is {}", size);
  }

  void infer(Inference& node) const {
    for (int i = 0; i < node.input_count(); ++i) {
      if (!node.has_input(i)) continue;
      i == kLengths || i == kMemoryLengths ? node.require_type(i, Types<int32_t>{})
                                           : node.require_type(i, Types<float>{});
    }
    for (const Input input : {kQueryWeights, kMemoryWeights, kScoreWeights, kMemory})
      require(node.has_input(input), "its attention needs the inputs QW, MW, V and M");
    const Dim directions = std::ssize(cells);
    const Dim hidden = size;
    const Dims& x = node.shape(kX, 3);
    const Dims state{directions, x[1], hidden};
    node.set_shape(kAllHidden, {x[0], directions, x[1], hidden});
    node.set_shape(kLastHidden, state);
    node.set_shape(kLastCell, state);

    const Dim memory = node.shape(kMemory, 3)[2];
    const Dim depth = node.shape(kScoreWeights, 2)[1];
    const Dim attention = node.has_input(kLayerWeights) ? node.shape(kLayerWeights, 3)[2] : memory;
    require_shape(node, kW, "W", {directions, hidden * 4, x[2] + attention});
    require_shape(node, kR, "R", {directions, hidden * 4, hidden});
    require_shape(node, kBias, "B", {directions, hidden * 8});
    require_shape(node, kLengths, "sequence_lens", {x[1]});
    require_shape(node, kInitialHidden, "initial_h", state);
    require_shape(node, kInitialCell, "initial_c", state);
    require_shape(node, kPeepholes, "P", {directions, hidden * 3});
    require_shape(node, kQueryWeights, "QW", {directions, hidden, depth});
    require_shape(node, kMemoryWeights, "MW", {directions, memory, depth});
    require_shape(node, kScoreWeights, "V", {directions, depth});
    require_shape(node, kMemory, "M", {x[1], {}, memory});
    require_shape(node, kMemoryLengths, "memory_seq_lens", {x[1]});
    require_shape(node, kLayerWeights, "AW", {directions, hidden + memory, attention});
  }

  void run(const Args& args) const {
    const int64_t batch = args.input(kX).shape()[1];
    args.workspace().parallel_for(std::ssize(cells) * batch, [&](int64_t i, Workspace& local) {
      Walk(args, i / batch, i % batch, local)
          .run(cells[i / batch], direction == Direction::kReverse || i >= batch);
    });
  }
};

}  // namespace

SARDONYX_OP(microsoft, AttnLSTM, AttentionLstm, .inputs = {3, 14}, .outputs = {1, 3});

}  // namespace sardonyx
