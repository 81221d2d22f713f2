#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "graph/type.h"
#include "tensor/element_types.h"

namespace sardonyx {

/// What an operator's shape rule sees. The same rule runs on symbols at load and on numbers when shapes
/// change.
///
/// A rule may be written as if everything were known: an accessor that lacks its fact throws `NotKnown`, and
/// whatever the rule has not set stays unknown. So set element types first; each starts as that of input 0.
/// The rule is also where inputs are validated: `run` may rely on whatever it has checked.
class Inference {
 public:
  struct Input {
    /// Null if the input is left out.
    const Type* type = nullptr;
    /// A constant at load; any tensor at run time.
    const Tensor* value = nullptr;
    bool value_was_read = false;
  };
  using SubgraphRule =
      std::function<std::vector<Type>(std::string_view name, const std::vector<Type>& inputs)>;

  Inference(std::vector<Input> inputs, int output_count);

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i].type != nullptr; }

  /// Throws an error if the input is left out.
  const Type& input(int i) const;
  /// The element type. It may be `kUndefined` at load, in a branch that cannot run.
  ElementType type(int i) const { return input(i).element; }
  const Dims& shape(int i) const;
  /// The shape of an input that must have this rank.
  const Dims& shape(int i, int rank) const;
  int rank(int i) const { return static_cast<int>(shape(i).size()); }

  /// The value of an input that decides a shape. The step is bound again whenever a value read here changes.
  Tensor value(int i);
  std::vector<int64_t> ints(int i);
  int64_t integer(int i);
  std::vector<double> doubles(int i);
  /// An integer input's elements, which at load may be symbolic or unknown.
  Dims dims(int i);
  /// The same for an int32 or int64 input that lists sizes. Throws if one is negative.
  Dims sizes(int i);

  /// Outputs that the node lacks may be set, to no effect.
  Type& output(int i) { return i < output_count() ? outputs_[i] : discarded_; }
  void set_type(int i, ElementType type) { output(i).element = type; }
  /// A size that depends on the data is `Dim::unknown()`; `run` then calls `Args::allocate`.
  void set_shape(int i, Dims shape) { output(i).shape = std::move(shape); }

  /// Throws unless input `i` is a tensor of one of these types; float stands for float16 and bfloat16 too.
  template <class... Ts>
  void require_type(int i, Types<Ts...> types) const {
    const ElementType element = tensor_type(i);
    if (element != ElementType::kUndefined &&
        !types.contains(is_half(element) ? ElementType::kFloat : element)) {
      fail_unsupported_type(element, &Types<Ts...>::names);
    }
  }
  /// Throws unless input `j`, if present, is a tensor of input `i`'s type.
  void require_same_type(int i, int j) const;

  /// Whether the rule may rely on this. If it is not proven, it is then checked in each run.
  bool assume(const Assumption& assumption) const {
    return assumption.is_proven() || (checks_ && checks_(assumption));
  }

  /// Subgraphs are seen at load only: at run time, their results bring their own shapes.
  bool sees_subgraphs() const { return static_cast<bool>(subgraph_rule_); }
  /// Infers a subgraph from the types of its declared inputs, and returns those of its outputs.
  std::vector<Type> infer_subgraph(std::string_view name, const std::vector<Type>& inputs) const;
  /// How many of the last inputs are there only because subgraphs use them.
  int capture_count() const { return capture_count_; }

  // For whoever runs the rule.
  void set_subgraphs(SubgraphRule rule, int capture_count);
  /// `checks` says whether it will see to it that an assumption is checked.
  void allow_assumptions(std::function<bool(const Assumption&)> checks) { checks_ = std::move(checks); }
  bool value_was_read(int i) const { return inputs_[i].value_was_read; }

 private:
  ElementType tensor_type(int i) const;

  std::vector<Input> inputs_;
  std::vector<Type> outputs_;
  Type discarded_;
  SubgraphRule subgraph_rule_;
  std::function<bool(const Assumption&)> checks_;
  int capture_count_ = 0;
};

}  // namespace sardonyx
