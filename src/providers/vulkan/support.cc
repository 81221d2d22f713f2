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
      if (edge == nullptr || (op->reads_nibbles && bits_of(edge->type.element) == 4)) continue;
      if (Objection objection = object_to_value(edge->type, largest_binding)) return objection;
    }
  }
  return op->object != nullptr ? op->object(node) : std::nullopt;
}

bool has_light_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs,
                             [](const Edge* input) { return input == nullptr || is_light(input); });
}

/// Whether it computes a few numbers from shapes and constants alone.
bool is_shape_arithmetic(const Node& node) {
  std::unordered_set<const Node*> seen;
  for (std::vector<const Node*> waiting{&node}; !waiting.empty();) {
    const Node* maker = waiting.back();
    waiting.pop_back();
    if (maker == nullptr) return false;
    if (!seen.insert(maker).second || maker->op->has(kReadsShapeOnly)) continue;
    if (!has_light_results(*maker) || !has_light_inputs(*maker)) return false;
    for (const Edge* input : maker->inputs) {
      if (input != nullptr && !input->constant) waiting.push_back(input->producer);
    }
  }
  return true;
}

}  // namespace

Objection objection_to(const Node& node, int64_t largest_binding) {
  const Objection objection = object_to_shader(node, largest_binding);
  return objection && !node.op->has(kReadsShapeOnly) && is_shape_arithmetic(node) ? std::nullopt : objection;
}

std::vector<Node*> host_work_in(const Graph& body, int64_t largest_binding) {
  const std::vector<Node*> nodes = body.nodes();
  std::vector<bool> on_host;
  std::vector<bool> follows_shapes(body.edge_count());
  for (const Node* node : nodes) {
    const bool from_sizes = std::ranges::all_of(node->inputs, [&](const Edge* input) {
      return input == nullptr || follows_shapes[input->id] || (input->constant && is_light(input));
    });
    on_host.push_back(object_to_shader(*node, largest_binding) ||
                      (find_operator(*node->op)->record == nullptr && !node->op->has(kView)) ||
                      (from_sizes && has_light_results(*node)));
    for (const Edge* output : node->outputs) {
      follows_shapes[output->id] = (from_sizes || node->op->has(kReadsShapeOnly)) && on_host.back() &&
                                   output->type.has_fixed_shape() && is_light(output);
    }
  }
  // A value that the host reads and the device computes would make the host wait for the device.
  std::vector<bool> host_reads(body.edge_count());
  const auto is_read = [&](const Edge* output) { return host_reads[output->id]; };
  std::vector<Node*> work;
  for (size_t position = nodes.size(); position-- > 0;) {
    Node& node = *nodes[position];
    const bool computes = on_host[position] || (std::ranges::any_of(node.outputs, is_read) &&
                                                has_light_inputs(node) && has_light_results(node));
    if (computes) work.push_back(&node);
    for (size_t i = 0; i < node.inputs.size() && !node.op->has(kReadsShapeOnly); ++i) {
      if (node.inputs[i] != nullptr && (computes || find_operator(*node.op)->reads_on_host(i)))
        host_reads[node.inputs[i]->id] = true;
    }
  }
  return work;
}

}  // namespace sardonyx::vulkan
