#include "onnx/ort_layouts/blocked_images.h"

#include <algorithm>
#include <limits>

#include "tensor/values.h"

namespace sardonyx::onnx {
namespace {

using Channels = BlockedImages::Channels;
using Role = BlockedImages::Role;
using Step = BlockedImages::Step;

constexpr int64_t kAllChannels = std::numeric_limits<int64_t>::max();
/// ONNX Runtime blocks the input of a convolution only if it has a multiple of this many channels.
constexpr int64_t kInputAlignment = 4;

Channels* root_of(Channels* channels) {
  while (channels != nullptr && channels->merged_into != nullptr) {
    if (Channels* further = channels->merged_into->merged_into) channels->merged_into = further;
    channels = channels->merged_into;
  }
  return channels;
}

Channels* merge(Channels* a, Channels* b) {
  a = root_of(a);
  b = root_of(b);
  if (a == b) return a;
  require(a->stored == b->stored || a->stored == 0 || b->stored == 0, "it has both {} and {} channels",
          a->stored, b->stored);
  a->stored = std::max(a->stored, b->stored);
  b->merged_into = a;
  return a;
}

int64_t groups_of(const Node& convolution) { return convolution.attributes.integer("group", 1); }

bool works_on_each_element(const Node& node) {
  return node.op->has(kElementwise) ||
         node.is_any("Identity|microsoft.Gelu|microsoft.FastGelu|microsoft.QuickGelu");
}

/// The shape `[0, channels, 0, 0]` or `[0, blocks, 0, 0, block]`. Older releases write -1 for the second.
std::optional<Shape> regrouping_shape(const Node& node) {
  const Tensor* given = node.is("Reshape") ? node.constant(1) : nullptr;
  if (given == nullptr || given->size() < 4 || given->size() > 5) return std::nullopt;
  Shape shape = to_ints(*given);
  return shape[0] == 0 && shape[2] == 0 && shape[3] == 0 ? std::optional(shape) : std::nullopt;
}

bool fits(const Step& step, int64_t block) {
  if (step.role == Role::kReshape) {
    const Shape shape = regrouping_shape(*step.node).value_or(Shape());
    return shape.size() < 5 || shape[4] == block;
  }
  if (step.role == Role::kExit) {
    const int64_t channels = step.node->attributes.integer("channels");
    return step.input->stored == 0 ? channels % block == 0 : step.input->stored - channels < block;
  }
  if (!step.weights) return true;
  const int64_t filters = step.weights->filters(), inputs = step.weights->inputs();
  if (step.role == Role::kDepthwise) return filters % block == 0;
  return filters / groups_of(*step.node) % block == 0 &&
         (step.input != nullptr ? inputs % block == 0 : inputs < block);
}

}  // namespace

BlockedImages::BlockedImages(Graph& graph, BlockSizes sizes) {
  trace(graph);
  for (Step& step : steps_) {
    step.input = root_of(step.input);
    step.output = root_of(step.output);
  }
  choose_block(sizes);
  find_used_channels();
}

Channels* BlockedImages::channels_of(const Edge* edge) const {
  const auto found = images_.find(edge);
  return found != images_.end() ? found->second : nullptr;
}

void BlockedImages::trace(Graph& graph) {
  const auto is_blocked = [&](const Edge* edge) { return images_.contains(edge); };
  for (Node* node = graph.first(); node != nullptr; node = node->next) {
    for (const Subgraph& subgraph : node->subgraphs) trace(*subgraph.graph);
    try {
      if (node->op->domain == kBlockedDomain) {
        trace_blocked_operator(graph, *node);
      } else if (std::ranges::any_of(node->inputs, is_blocked)) {
        trace_standard_operator(graph, *node);
      }
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", label_of(*node), error.what());
    }
  }
  if (const auto output = std::ranges::find_if(graph.outputs(), is_blocked);
      output != graph.outputs().end()) {
    fail(ErrorCode::kNotImplemented,
         "the output '{}' has its channels in blocks. Take the output of a ReorderOutput node instead",
         (*output)->name);
  }
}

void BlockedImages::trace_blocked_operator(Graph& graph, Node& node) {
  const std::string_view op = node.op->name;
  Step step{&graph, &node, Role::kSpatial, channels_of(node.inputs[0])};
  if (op == "Conv") {
    trace_convolution(step);
  } else if (op == "ReorderInput") {
    require(step.input == nullptr, "its input is in blocks already");
    step.role = Role::kEntry;
    step.output = new_channels(0);
  } else {
    require(step.input != nullptr, "its input is not in blocks");
    if (op == "ReorderOutput") step.role = Role::kExit;
    step.output = step.role == Role::kExit ? nullptr : step.input;
  }
  if (step.role == Role::kExit) {
    const int64_t channels = node.attributes.integer("channels"), stored = root_of(step.input)->stored;
    require(channels > 0 && (stored == 0 || channels <= stored), "it cannot give {} channels", channels);
  } else {
    images_[node.output()] = step.output;
  }
  steps_.push_back(std::move(step));
}

void BlockedImages::trace_convolution(Step& step) {
  const Node& node = *step.node;
  const Tensor* bias = node.constant(2);
  require(node.constant(1) != nullptr && (node.input(2) == nullptr || bias != nullptr),
          "its weights and biases must be constants");
  const BlockedFilters& weights = step.weights.emplace(*node.constant(1));
  const int64_t filters = weights.filters(), groups = groups_of(node);
  require(bias == nullptr || (bias->type() == ElementType::kFloat && bias->shape() == Shape{filters}),
          "it must have a float bias for each of its {} filters", filters);
  require(groups >= 1 && filters % groups == 0, "{} channels cannot form {} groups", filters, groups);
  require(groups == 1 || step.input != nullptr, "its input is not in blocks");

  step.role =
      groups > 1 && groups == filters && weights.inputs() == 1 ? Role::kDepthwise : Role::kConvolution;
  if (step.input != nullptr) merge(step.input, new_channels(weights.inputs() * groups));
  step.output = step.role == Role::kDepthwise ? step.input : new_channels(filters);
  if (const Edge* residual = node.input(3)) {
    require(channels_of(residual) != nullptr, "the image that it adds is not in blocks");
    merge(step.output, channels_of(residual));
  }
}

void BlockedImages::trace_standard_operator(Graph& graph, Node& node) {
  const bool joins_channels = node.is("Concat") && node.attributes.integer("axis") == 1;
  const bool reshapes = regrouping_shape(node).has_value();
  Step step{&graph, &node, reshapes ? Role::kReshape : Role::kStandard};
  bool is_blind = joins_channels || reshapes || works_on_each_element(node);
  if (joins_channels) step.output = new_channels(0);
  for (const Edge* input : reshapes ? std::vector{node.inputs[0]} : node.inputs) {
    Channels* channels = channels_of(input);
    if (channels == nullptr) {
      is_blind = is_blind && !joins_channels && (input == nullptr || input->scalar());
    } else if (joins_channels) {
      steps_.push_back({&graph, &node, Role::kStandard, channels, step.output});
    } else if (is_blind) {
      step.input = step.output = step.output != nullptr ? merge(step.output, channels) : channels;
    }
  }
  if (!is_blind) {
    fail(ErrorCode::kNotImplemented,
         "it reads an image whose channels are in the blocks of {}, in a way that Sardonyx cannot undo. Load "
         "the model that this one was saved from",
         kBlockedDomain);
  }
  images_[node.output()] = step.output;
  if (!joins_channels) steps_.push_back(std::move(step));
}

bool BlockedImages::allows_block(int64_t block) const {
  return std::ranges::all_of(steps_, [&](const Step& step) { return fits(step, block); });
}

void BlockedImages::choose_block(BlockSizes sizes) {
  const bool narrow = allows_block(8), wide = allows_block(16);
  require(narrow || wide, "its operators of {} fit neither blocks of 8 channels nor blocks of 16",
          kBlockedDomain);
  if (sizes.stated) {
    block_ = *sizes.stated;
    require(block_ == 8 ? narrow : wide, "the config entry {} is {}, but the model has blocks of {} channels",
            kBlockSizeEntry, block_, narrow ? 8 : 16);
  } else if (narrow != wide) {
    block_ = narrow ? 8 : 16;
  } else {
    // One weight for each channel lies alike in blocks of any size, and a shared one must count only once.
    std::vector<BlockedFilters> telling;
    std::unordered_map<const void*, bool> seen;
    for (const Step& step : steps_) {
      if (step.weights && step.weights->inputs() * step.weights->taps() > 1 &&
          seen.emplace(step.weights->stored().raw_data(), true).second)
        telling.push_back(*step.weights);
    }
    const std::optional<int64_t> found = block_size_from_values(telling);
    block_ = found.value_or(sizes.local);
    is_block_assumed_ = !found && !telling.empty();
  }
}

void BlockedImages::find_used_channels() {
  const auto use = [](Channels* channels, int64_t count) {
    channels->used = std::max(channels->used, count);
  };
  for (const Step& step : steps_) {
    const bool is_dense = step.role == Role::kConvolution && groups_of(*step.node) == 1;
    if (step.role == Role::kExit) {
      use(step.input, step.node->attributes.integer("channels"));
    } else if (is_dense && step.input != nullptr) {
      use(step.input, round_up(step.weights->inputs() - step.weights->zero_inputs(block_), kInputAlignment));
    } else if (!is_dense && step.input != nullptr &&
               (step.role == Role::kConvolution || step.node->is("Concat"))) {
      // Groups, and the parts of a Concat, fill whole blocks.
      use(step.input, kAllChannels);
      use(step.output, kAllChannels);
    }
  }
  for (Channels& channels : channels_) {
    if (channels.stored != 0)
      channels.used = std::clamp(channels.used, channels.stored - block_ + 1, channels.stored);
  }
}

}  // namespace sardonyx::onnx
