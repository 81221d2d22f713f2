#include "graph/inference.h"

#include <algorithm>

#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {

Inference::Inference(std::vector<Input> inputs, int output_count)
    : inputs_(std::move(inputs)),
      outputs_(output_count, Type::tensor(has_input(0) ? type(0) : ElementType::kUndefined)) {}

const Type& Inference::input(int i) const {
  require(has_input(i), "input {} is required", i);
  return *inputs_[i].type;
}

ElementType Inference::tensor_type(int i) const {
  const Type& type = input(i);
  require(type.kind == Type::Kind::kTensor, "input {} must be a tensor, but is {}", i, type);
  return type.element;
}

const Dims& Inference::shape(int i) const {
  tensor_type(i);
  const std::optional<Dims>& shape = input(i).shape;
  if (!shape) throw NotKnown{};
  return *shape;
}

const Dims& Inference::shape(int i, int rank) const {
  const Dims& dims = shape(i);
  require(std::ssize(dims) == rank, "input {} must have rank {}, but has the shape {}", i, rank, dims);
  return dims;
}

Tensor Inference::value(int i) {
  tensor_type(i);
  if (inputs_[i].value == nullptr) throw NotKnown{};
  inputs_[i].value_was_read = true;
  return aligned(*inputs_[i].value);
}

std::vector<int64_t> Inference::ints(int i) { return to_ints(value(i)); }
int64_t Inference::integer(int i) { return to_int(value(i)); }
std::vector<double> Inference::doubles(int i) { return to_doubles(value(i)); }

Dims Inference::dims(int i) {
  const Type& type = input(i);
  if (type.content) return *type.content;
  if (inputs_[i].value != nullptr) return to_dims(ints(i));
  const int64_t count = product(shape(i)).number();
  if (count > int64_t{2} * kMaxRank) throw NotKnown{};
  return Dims(static_cast<size_t>(count), Dim::unknown());
}

Dims Inference::sizes(int i) {
  require_type(i, kIndices);
  Dims listed = dims(i);
  require(std::ranges::none_of(listed, &Dim::is_negative), "the sizes {} include a negative one", listed);
  return listed;
}

void Inference::require_same_type(int i, int j) const {
  if (!has_input(j)) return;
  const ElementType a = tensor_type(i);
  const ElementType b = tensor_type(j);
  require(a == b || a == ElementType::kUndefined || b == ElementType::kUndefined,
          "inputs {} and {} must have the same element type, but have {} and {}", i, j, a, b);
}

std::vector<Type> Inference::infer_subgraph(std::string_view name, const std::vector<Type>& inputs) const {
  if (!subgraph_rule_) throw NotKnown{};
  return subgraph_rule_(name, inputs);
}

void Inference::set_subgraphs(SubgraphRule rule, int capture_count) {
  subgraph_rule_ = std::move(rule);
  capture_count_ = capture_count;
}

}  // namespace sardonyx
