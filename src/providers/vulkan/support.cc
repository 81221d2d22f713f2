#include "providers/vulkan/support.h"

#include <algorithm>
#include <unordered_set>

#include "providers/vulkan/storage.h"
#include "tensor/element_types.h"

namespace sardonyx::vulkan {
namespace {

constexpr int kHighestRank = 8;

/// A few numbers, or a list of integers: what shapes are computed from.
bool is_light(const Edge* edge) {
  constexpr double kMostElements = 64;
  const Type& type = edge->type;
  if (!type.is_tensor() || !is_storable(type.element)) return false;
  if (!type.has_fixed_shape()) return is_integer(type.element) && type.rank() == 1;
  double count = 1;
  for (const Dim& size : *type.shape) count *= static_cast<double>(size.number());
  return count <= kMostElements;
}

bool is_pure(const Node& node) { return node.subgraphs.empty() && !node.op->has(kRandom); }

bool has_light_results(const Node& node) {
  return is_pure(node) && std::ranges::all_of(node.outputs, is_light);
}

Objection object_to_value(const Type& type, int64_t largest_binding) {
  if (!type.is_tensor()) return format("the device holds only tensors, not {}", notation_of(type));
  if (type.element == ElementType::kUndefined) return "an element type is not known at load";
  if (!is_storable(type.element)) return format("the device does not hold {}", type.element);
  if (type.rank() > kHighestRank)
    return format("the device holds no tensor of a rank above {}", kHighestRank);
  if (!type.has_fixed_shape()) return std::nullopt;
  auto bytes = static_cast<double>(stored_bytes(type.element, 1));
  for (const Dim& size : *type.shape) bytes *= static_cast<double>(size.number());
  if (bytes <= static_cast<double>(largest_binding)) return std::nullopt;
  return format("a tensor is larger than the {} bytes that the device binds", largest_binding);
}

/// Judges the node by itself, wherever its inputs come from.
Objection object_to_shader(const Node& node, int64_t largest_binding) {
  const Operator* op = find_operator(*node.op);
  if (op == nullptr) return "there is no shader for this operator";
  if (node.attributes.flag("channels_last")) return "its shader takes the channels first";
  for (const auto* edges : {&node.inputs, &node.outputs}) {
    for (const Edge* edge : *edges) {
      if (edge == nullptr) continue;
      if (Objection objection = object_to_value(edge->type, largest_binding)) return objection;
    }
  }
  return op->object != nullptr ? op->object(node) : std::nullopt;
}

enum class Verdict { kYes, kNo, kAskInputs };

/// Whether no edge that `start` is computed from is judged unfit.
template <class Judge>
bool holds_upstream(const Edge* start, const Judge& judge) {
  std::unordered_set<const Edge*> seen{nullptr};
  for (std::vector<const Edge*> waiting{start}; !waiting.empty();) {
    const Edge* edge = waiting.back();
    waiting.pop_back();
    if (!seen.insert(edge).second || edge->constant) continue;
    if (edge->producer != nullptr && edge->producer->op->has(kReadsShapeOnly)) continue;
    const Verdict verdict = judge(*edge);
    if (verdict == Verdict::kNo) return false;
    if (verdict == Verdict::kAskInputs) {
      waiting.insert(waiting.end(), edge->producer->inputs.begin(), edge->producer->inputs.end());
    }
  }
  return true;
}

bool is_shape_arithmetic(const Node& node) {
  const auto is_light_input = [](const Edge* input) { return input == nullptr || is_light(input); };
  return holds_upstream(node.output(), [&](const Edge& edge) {
    const Node* maker = edge.producer;
    return maker != nullptr && has_light_results(*maker) && std::ranges::all_of(maker->inputs, is_light_input)
               ? Verdict::kAskInputs
               : Verdict::kNo;
  });
}

/// Whether the host can know the value before the region runs, without doing the device's work.
bool is_known_when_planning(const Edge* value, int64_t largest_binding) {
  return holds_upstream(value, [&](const Edge& edge) {
    if (edge.producer == nullptr || object_to_shader(*edge.producer, largest_binding)) return Verdict::kYes;
    const auto is_cheap = [](const Edge* input) {
      return input == nullptr || is_light(input) ||
             (input->producer != nullptr && input->producer->op->has(kReadsShapeOnly));
    };
    return std::ranges::all_of(edge.producer->inputs, is_cheap) ? Verdict::kAskInputs : Verdict::kNo;
  });
}

}  // namespace

Objection objection_to(const Node& node, int64_t largest_binding) {
  if (Objection objection = object_to_shader(node, largest_binding)) {
    return !node.op->has(kReadsShapeOnly) && is_shape_arithmetic(node) ? std::nullopt : objection;
  }
  const Operator& op = *find_operator(*node.op);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (op.reads_on_host(i) && !is_known_when_planning(node.inputs[i], largest_binding)) {
      return format("its input {} must be known before the device starts, but is computed there", i);
    }
  }
  return std::nullopt;
}

HostWork::HostWork(const Graph& body, int64_t largest_binding)
    : host_reads(body.edge_count()), device_reads(body.edge_count()) {
  const std::vector<Node*> nodes = body.nodes();
  std::vector<bool> follows_shapes(body.edge_count());
  for (const Node* node : nodes) {
    const bool from_sizes = std::ranges::all_of(node->inputs, [&](const Edge* input) {
      return input == nullptr || follows_shapes[input->id] || (input->constant && is_light(input));
    });
    const bool on_host = object_to_shader(*node, largest_binding) ||
                         find_operator(*node->op)->record == nullptr ||
                         (from_sizes && has_light_results(*node));
    computes.push_back(on_host);
    for (const Edge* output : node->outputs) {
      follows_shapes[output->id] = (from_sizes || node->op->has(kReadsShapeOnly)) && on_host &&
                                   output->type.has_fixed_shape() && is_light(output);
    }
  }
  for (size_t position = nodes.size(); position-- > 0;) {
    const Node& node = *nodes[position];
    if (std::ranges::any_of(node.outputs, [&](const Edge* output) { return host_reads[output->id]; })) {
      computes[position] = true;
    }
    for (size_t i = 0; i < node.inputs.size() && !node.op->has(kReadsShapeOnly); ++i) {
      if (node.inputs[i] == nullptr) continue;
      const bool by_host = computes[position] || find_operator(*node.op)->reads_on_host(i);
      (by_host ? host_reads : device_reads)[node.inputs[i]->id] = true;
    }
  }
}

}  // namespace sardonyx::vulkan
