#include "graph/rows/row_tracing.h"

#include <algorithm>
#include <cstring>

#include "graph/rows/axis_rules.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return {};
  const Dim quotient = floor_div(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

/// How a value depends on the batch.
struct Dependence {
  enum class Kind {
    kNone,
    /// On the number of rows alone, as a shape does.
    kCount,
    /// Each element belongs to one row, and no size but that of `axis` depends on the batch.
    kRows,
    kMixed,
  };
  Kind kind = Kind::kNone;
  int axis = 0;
  /// How often `axis` goes through all rows: T for [T, N, C] reshaped to [T * N, C].
  Dim rounds = 1;
  /// For `kMixed`.
  const Node* mixer = nullptr;

  static Dependence rows(int axis, Dim rounds) { return {Kind::kRows, axis, rounds}; }
  static Dependence mixed_by(const Node& node) { return {.kind = Kind::kMixed, .mixer = &node}; }
  bool operator==(const Dependence&) const = default;
};

using Kind = Dependence::Kind;

/// Whether a value that does not depend on the batch is the same at every position along an axis.
bool is_uniform(const Edge& edge, int axis) {
  if ((*edge.type.shape)[axis] == 1 || edge.made_by("ConstantOfShape") != nullptr) return true;
  if (const Node* expand = edge.made_by("Expand"); expand != nullptr && expand->inputs[0]->type.shape) {
    const int source_axis = axis - edge.type.rank() + expand->inputs[0]->type.rank();
    return source_axis < 0 || is_uniform(*expand->inputs[0], source_axis);
  }
  if (!edge.constant || edge.constant->type() == ElementType::kString) return false;
  const Tensor& tensor = *edge.constant;
  if (tensor.size() == 0) return true;
  const auto [outer, length, inner] = view_around(tensor.shape(), axis);
  const size_t step = inner * (tensor.byte_size() / tensor.size());
  const auto* block = static_cast<const std::byte*>(tensor.raw_data());
  for (int64_t i = 0; i < outer; ++i, block += length * step) {
    if (std::memcmp(block, block + step, (length - 1) * step) != 0) return false;
  }
  return true;
}

/// Whether all that the input does is to give the output its shape.
bool is_target_shape(const Node& node, int input) {
  if (node.is("ConstantOfShape")) return true;
  return input == (node.is("Resize") ? 3 : 1) && node.is_any("Reshape|Expand|Tile|Resize");
}

class Tracer {
 public:
  Tracer(const Graph& graph, const std::vector<Dependence>& inputs, Dim row_count)
      : row_count_(row_count), edges_(graph.edge_count()) {
    for (size_t i = 0; i < inputs.size(); ++i) edges_[graph.inputs()[i]->id] = inputs[i];
    for (const Node* node = graph.first(); node != nullptr; node = node->next) visit(*node);
  }

  Dependence of(const Edge* edge) const { return edge != nullptr ? edges_[edge->id] : Dependence{}; }

 private:
  auto involves_row_count() const {
    return [this](const Dim& size) { return depends_on(size, row_count_); };
  }

  const Edge* first_input(const Node& node, Kind kind) const {
    const auto found = std::ranges::find(node.inputs, kind, [&](const Edge* edge) { return of(edge).kind; });
    return found != node.inputs.end() ? *found : nullptr;
  }

  void visit(const Node& node) {
    if (first_input(node, Kind::kMixed) == nullptr && node.is("If") && of(node.inputs[0]).kind == Kind::kNone)
      return visit_branches(node);
    for (int i = 0; i < std::ssize(node.outputs); ++i) edges_[node.outputs[i]->id] = output_of(node, i);
  }

  void visit_branches(const Node& node) {
    std::vector<Dependence> captures;
    for (size_t i = 1; i < node.inputs.size(); ++i) captures.push_back(of(node.inputs[i]));
    const Graph& first = *node.subgraphs[0].graph;
    const Graph& second = *node.subgraphs[1].graph;
    const Tracer in_first(first, captures, row_count_);
    const Tracer in_second(second, captures, row_count_);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Dependence a = in_first.of(first.outputs()[i]);
      const Dependence b = in_second.of(second.outputs()[i]);
      Dependence& result = edges_[node.outputs[i]->id];
      result = b.kind == Kind::kMixed ? b : a;
      const bool agree = a == b && (a.kind != Kind::kRows || holds_rows(node.outputs[i]->type, a));
      if (result.kind != Kind::kMixed && !agree) result = Dependence::mixed_by(node);
    }
  }

  Dependence output_of(const Node& node, int output) const {
    if (const Edge* mixed = first_input(node, Kind::kMixed)) return of(mixed);
    const bool takes_rows = first_input(node, Kind::kRows) != nullptr;
    if (!takes_rows && first_input(node, Kind::kCount) == nullptr) return {};
    const Type& type = node.outputs[output]->type;
    if (type.has_fixed_shape() &&
        (!takes_rows || (node.op->has(kReadsShapeOnly) && !node.op->has(kRandom)))) {
      const auto is_free = [&](const Dim& size) {
        return !size.is_unknown() && !depends_on(size, row_count_);
      };
      const bool is_constant = type.content && std::ranges::all_of(*type.content, is_free);
      return {is_constant ? Kind::kNone : Kind::kCount};
    }
    if (node.is("ml.ZipMap") && node.inputs[0]->type.rank() == 2 && of(node.inputs[0]).axis == 0)
      return of(node.inputs[0]);
    const std::optional<Dependence> rows = rows_in(node, output);
    return rows && holds_rows(type, *rows) ? *rows : Dependence::mixed_by(node);
  }

  std::optional<Dependence> rows_in(const Node& node, int output) const {
    if (!node.outputs[output]->type.shape || !counts_only_shape_the_output(node)) return {};
    if (std::ranges::any_of(node.inputs,
                            [](const Edge* edge) { return edge != nullptr && !edge->type.shape; }))
      return {};
    try {
      if (node.op->has(kView)) return through_view(node);
      const std::optional<Dependence> rows =
          first_input(node, Kind::kRows) != nullptr ? followed(node, output) : repeated(node);
      return rows && treats_rows_alike(node, output, rows->axis) ? rows : std::nullopt;
    } catch (const NotKnown&) {
      return {};
    } catch (const Error&) {
      return {};  // An invalid node, in a branch that is never taken.
    }
  }

  /// Anywhere else, the number of rows would enter the values.
  bool counts_only_shape_the_output(const Node& node) const {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (of(node.inputs[i]).kind != Kind::kCount) continue;
      const std::optional<Dims>& sizes = node.inputs[i]->type.content;
      if (!is_target_shape(node, i) || !sizes || std::ranges::any_of(*sizes, &Dim::is_unknown) ||
          std::ranges::count_if(*sizes, involves_row_count()) > 1) {
        return false;
      }
    }
    return true;
  }

  /// Elements keep their order, so the rows fall on the axis that spans as many elements as they did.
  std::optional<Dependence> through_view(const Node& node) const {
    const Dependence rows = of(node.inputs[0]);
    if (rows.kind != Kind::kRows || of(node.input(1)).kind == Kind::kRows) return {};
    const Dim all_rounds = product(*node.inputs[0]->type.shape, 0, rows.axis) * rows.rounds;
    const Dims& shape = *node.output()->type.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const std::optional<Dim> rounds = exact_quotient(all_rounds, product(shape, 0, axis));
      if (rounds && exact_quotient(shape[axis], *rounds * row_count_)) return Dependence::rows(axis, *rounds);
    }
    return {};
  }

  /// Where the rows of all inputs that have some meet in the output.
  std::optional<Dependence> followed(const Node& node, int output) const {
    const Dims& shape = *node.outputs[output]->type.shape;
    std::optional<Dependence> result;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Dependence rows = of(node.inputs[i]);
      if (rows.kind != Kind::kRows) continue;
      const std::optional<int> axis = follow_axis({node, i, rows.axis, output});
      if (!axis || *axis < 0 || *axis >= std::ssize(shape)) return {};
      const Dependence arrived = Dependence::rows(*axis, rows.rounds);
      if (shape[*axis] != (*node.inputs[i]->type.shape)[rows.axis] || (result && result != arrived))
        return {};
      result = arrived;
    }
    return result;
  }

  /// A value that is repeated for each row, such as an initial state.
  std::optional<Dependence> repeated(const Node& node) const {
    if (node.is("Resize")) return {};
    const Dims& shape = *node.output()->type.shape;
    const auto found = std::ranges::find_if(shape, involves_row_count());
    if (found == shape.end()) return {};
    return Dependence::rows(static_cast<int>(found - shape.begin()), 1);
  }

  /// Whether the inputs without rows give each position of the output's axis the same.
  bool treats_rows_alike(const Node& node, int output, int row_axis) const {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Edge* input = node.inputs[i];
      if (input == nullptr || of(input).kind != Kind::kNone) continue;
      for (int axis = 0; axis < input->type.rank(); ++axis) {
        if (follow_axis({node, i, axis, output}) == row_axis && !is_uniform(*input, axis)) return false;
      }
    }
    return true;
  }

  bool holds_rows(const Type& type, const Dependence& rows) const {
    if (rows.axis >= type.rank() || depends_on(rows.rounds, row_count_)) return false;
    Dims others = *type.shape;
    const std::optional<Dim> each = exact_quotient(others[rows.axis], rows.rounds * row_count_);
    others[rows.axis] = each.value_or(0);
    return each && std::ranges::none_of(others, involves_row_count());
  }

  Dim row_count_;
  std::vector<Dependence> edges_;
};

RowFate fate_of(const Edge& output, const Dependence& dependence, const Dim& row_count) {
  if (dependence.kind == Kind::kMixed) return {label_of(*dependence.mixer)};
  if (dependence.kind == Kind::kCount) return {label_of(*output.producer)};
  if (output.type.rank() < 1) return {{}, dependence.kind == Kind::kRows};
  const bool leads = dependence.kind == Kind::kRows ? dependence.axis == 0 : is_uniform(output, 0);
  return {{}, leads && output.type.shape->front() == row_count};
}

}  // namespace

Dim new_row_count(SymbolTable& symbols) { return symbols.new_input_symbol("rows"); }

std::vector<RowFate> trace_rows(const Graph& graph, const std::vector<const Edge*>& batched, Dim row_count) {
  std::vector<Dependence> inputs;
  for (const Edge* input : graph.inputs())
    inputs.push_back(std::ranges::count(batched, input) > 0 ? Dependence::rows(0, 1) : Dependence{});
  const Tracer tracer(graph, inputs, row_count);
  return transformed(graph.outputs(),
                     [&](Edge* output) { return fate_of(*output, tracer.of(output), row_count); });
}

}  // namespace sardonyx
