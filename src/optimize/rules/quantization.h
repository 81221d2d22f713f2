#pragma once

// What the rules for quantised graphs ask about QuantizeLinear and DequantizeLinear nodes.

#include "optimize/halves.h"
#include "optimize/rule.h"
#include "tensor/element_types.h"

namespace sardonyx {

inline bool has_one_element(const Edge* edge) { return edge->type.shape && product(*edge->type.shape) == 1; }

inline bool holds_bytes(const Edge* edge) { return Types<int8_t, uint8_t>::contains(edge->type.element); }

inline Edge* codes_of(const Node& node) { return node.is("QuantizeLinear") ? node.output() : node.inputs[0]; }

/// Whether the node converts between floats or halves and integer codes, in float precision and with a
/// scale of the values' type.
inline bool is_float_conversion(const Node& node) {
  const Edge* values = node.is("QuantizeLinear") ? node.inputs[0] : node.output();
  const ElementType codes = codes_of(node)->type.element;
  return computes_in_float(values) && node.inputs[1]->type.element == values->type.element &&
         is_integer(codes) && bits_of(codes) <= 16 &&
         node.attributes.integer("precision", 0) <= static_cast<int64_t>(ElementType::kFloat);
}

/// The same for 8-bit codes with one scale.
inline bool converts_bytes_alike(const Node& node) {
  return is_float_conversion(node) && holds_bytes(codes_of(node)) && has_one_element(node.inputs[1]);
}

/// The node's own, or a zero of the codes' type.
inline Edge* zero_point_of(Builder& graph, const Node& node) {
  return node.input(2) != nullptr ? node.input(2) : graph.scalar_like(0, codes_of(node));
}

}  // namespace sardonyx
