// Einsum becomes Transposes, Reshapes and MatMuls, which later rules can see through. What they cannot
// express runs as plain loops.

#include <algorithm>
#include <array>

#include "base/stop_checks.h"
#include "graph/builder.h"
#include "graph/op.h"
#include "ops/kept_types.h"
#include "ops/matrix/contraction.h"

namespace sardonyx {
namespace {

/// A character for each axis. Those that an ellipsis stands for get control characters, counted from the
/// last.
using Labels = std::string;
using LabelSizes = std::array<std::optional<Dim>, 128>;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Keep>
Labels filtered(const Labels& labels, const Keep& keep) {
  Labels kept;
  for (const char label : labels) {
    if (keep(label) && !has(kept, label)) kept += label;
  }
  return kept;
}
Labels common(const Labels& a, const Labels& b) {
  return filtered(a, [&](char label) { return has(b, label); });
}
Labels without(const Labels& a, const Labels& b) {
  return filtered(a, [&](char label) { return !has(b, label); });
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;

  /// A rank may be -1, for unknown; that throws `NotKnown` if the input's term has an ellipsis.
  Equation(const std::string& text, const std::vector<int>& ranks) {
    std::string terms = text;
    std::erase(terms, ' ');
    const size_t arrow = terms.find("->");
    const std::string left = terms.substr(0, arrow) + ',';
    require(std::ranges::count(left, ',') == std::ssize(ranks), "the equation '{}' does not have {} inputs",
            text, ranks.size());
    Labels all;
    int widest = 0;
    for (size_t start = 0; start < left.size(); start = left.find(',', start) + 1) {
      const std::string term = left.substr(start, left.find(',', start) - start);
      const int rank = ranks[inputs.size()];
      const bool open = term.find("...") != std::string::npos;
      if (open && rank < 0) throw NotKnown{};
      const int hidden = open ? std::clamp(rank + 3 - static_cast<int>(term.size()), 0, kMaxRank) : 0;
      inputs.push_back(spell_out(term, hidden));
      require(rank < 0 || std::ssize(inputs.back()) == rank, "the term '{}' does not fit an input of rank {}",
              term, rank);
      all += inputs.back();
      widest = std::max(widest, hidden);
    }
    if (arrow != std::string::npos) {
      output = spell_out(terms.substr(arrow + 2), widest);
      require(common(output, all) == output,
              "the output of '{}' repeats a label, or has one that no input has", text);
      return;
    }
    output = filtered(all, [&](char label) { return label >= 'A' && std::ranges::count(all, label) == 1; });
    std::ranges::sort(output);
    output.insert(0, spell_out("...", widest));
  }

  static Labels spell_out(const std::string& term, int hidden) {
    Labels labels = term;
    const size_t dots = term.find("...");
    if (dots != std::string::npos) labels.erase(dots, 3);
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    require(std::ranges::all_of(labels, is_letter), "the term '{}' may hold only letters and one ellipsis",
            term);
    for (int i = 1; dots != std::string::npos && i <= hidden; ++i)
      labels.insert(dots, 1, static_cast<char>(i));
    return labels;
  }

  /// Checks the shape of input `i` against the sizes so far, and broadcasts them with it.
  void add_sizes(size_t i, const Dims& shape, LabelSizes& sizes) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const char label = inputs[i][axis];
      unify(shape[axis], shape[inputs[i].find(label)], "the sizes of a diagonal's axes");
      sizes[label] = broadcast({sizes[label].value_or(1)}, {shape[axis]})[0];
    }
  }
};

class Contraction {
 public:
  using Plan = ContractionLoops;

  explicit Contraction(const Attributes& attributes) : text_(attributes.text("equation")) {}

  void infer(Inference& node) const {
    node.require_type(0, kNumbers);
    std::vector<Dims> shapes;
    for (int i = 0; i < node.input_count(); ++i) {
      node.require_same_type(0, i);
      shapes.push_back(node.shape(i));
    }
    LabelSizes sizes;
    node.set_shape(0, transformed(resolve(shapes, sizes).output, [&](char label) { return *sizes[label]; }));
  }

  Plan bind(const Args& args) const {
    std::vector<Dims> shapes(args.input_count());
    for (int i = 0; i < args.input_count(); ++i) shapes[i] = to_dims(args.input(i).shape());
    LabelSizes sizes;
    const Equation equation = resolve(shapes, sizes);
    Labels loops = equation.output;
    for (const Labels& input : equation.inputs) loops += without(input, loops);
    Plan plan;
    for (const char label : loops) plan.sizes.push_back(sizes[label]->number());
    element_count(plan.sizes);
    for (int i = 0; i < args.input_count(); ++i) {
      const Shape& shape = args.input(i).shape();
      const Shape own = broadcast_strides(shape, shape);
      Shape& strides = plan.strides.emplace_back(loops.size());
      for (size_t axis = 0; axis < shape.size(); ++axis)
        strides[loops.find(equation.inputs[i][axis])] += own[axis];
    }
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    Tensor& y = args.output(0);
    const int64_t terms = product(plan.sizes, y.rank(), plan.sizes.size());
    args.workspace().parallel_ranges(
        y.size(), 50 * (terms + 1), [&](int64_t begin, int64_t end, Workspace& local) {
          StopChecks checks(local);
          dispatch_kept(kNumbers, y.type(), [&]<class T>() {
            using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
            for (int64_t output = begin; output < end; ++output) {
              Wide sum = 0;
              for (int64_t term = 0; term < terms; ++term) {
                checks.count(int64_t{50} * args.input_count());
                Wide factors = 1;
                for (int i = 0; i < args.input_count(); ++i)
                  factors *= static_cast<Wide>(args.in<T>(i)[offset(plan, i, output * terms + term)]);
                sum += factors;
              }
              y.data<T>()[output] = static_cast<T>(sum);
            }
          });
        });
  }

 private:
  [[gnu::noinline]] static int64_t offset(const Plan& plan, int input, int64_t step) {
    return offset_of(step, plan.sizes, plan.strides[input]);
  }

  Equation resolve(const std::vector<Dims>& shapes, LabelSizes& sizes) const {
    Equation equation(text_,
                      transformed(shapes, [](const Dims& shape) { return static_cast<int>(shape.size()); }));
    for (size_t i = 0; i < shapes.size(); ++i) equation.add_sizes(i, shapes[i], sizes);
    return equation;
  }

  std::string text_;
};

struct Operand {
  Edge* edge;
  Labels labels;
};

/// Emits the standard operators for one or two operands at a time.
class Steps {
 public:
  explicit Steps(Builder& graph) : graph_(graph) {}

  Operand sum_over(const Operand& x, const Labels& labels) const {
    if (labels.empty()) return x;
    Edge* axes = graph_.ints(positions(labels, x.labels));
    return {graph_.emit("ReduceSum", {x.edge, axes}, {{"keepdims", int64_t{0}}}), without(x.labels, labels)};
  }

  Edge* arrange(const Operand& x, const Labels& order) const {
    return order == x.labels ? x.edge : graph_.transpose(x.edge, positions(order, x.labels));
  }

  /// Multiplies the two, and sums over the labels that are not `needed`, whose order is preferred.
  Operand contract(Operand a, Operand b, const Labels& needed) const {
    a = sum_over(a, without(a.labels, needed + b.labels));
    b = sum_over(b, without(b.labels, needed + a.labels));
    const Labels depth = without(a.labels, needed);
    if (depth.empty()) {
      const Labels all = common(needed, a.labels + b.labels);
      return {graph_.emit("Mul", {spread(a, all), spread(b, all)}), all};
    }
    const Labels batch = common(common(needed, a.labels), b.labels);
    // Weights belong on the right; otherwise the order is the one that spares a Transpose of the result.
    const Labels free = without(common(needed, a.labels + b.labels), batch);
    if (!b.edge->constant && (a.edge->constant || (!free.empty() && has(b.labels, free[0])))) std::swap(a, b);
    Labels rows = without(a.labels, b.labels);
    const Labels columns = without(b.labels, a.labels);
    // Against a plain matrix, MatMul takes any number of leading axes.
    Labels lead = batch;
    if (batch.empty() && rows.size() > 1) {
      lead = rows.substr(0, rows.size() - 1);
      rows.erase(0, lead.size());
    }
    Edge* product =
        graph_.emit("MatMul", {as_matrices(a, lead, rows, depth), as_matrices(b, batch, depth, columns)});
    if (rows.size() != 1 || columns.size() != 1) {
      std::vector<Edge*> sizes;
      for (const char label : rows + columns) sizes.push_back(size_of_axis(has(rows, label) ? a : b, label));
      product = reshape_after(product, std::ssize(lead), sizes);
    }
    return {product, lead + rows + columns};
  }

 private:
  static Shape positions(const Labels& labels, const Labels& among) {
    return transformed(labels, [&](char label) { return static_cast<int64_t>(among.find(label)); });
  }

  /// With an axis for each of `all`, of size 1 where it has none.
  Edge* spread(const Operand& x, const Labels& all) const {
    Edge* arranged = arrange(x, common(all, x.labels));
    const Labels missing = without(all, x.labels);
    return missing.empty() ? arranged
                           : graph_.emit("Unsqueeze", {arranged, graph_.ints(positions(missing, all))});
  }

  Edge* size_of_axis(const Operand& x, char label) const {
    const auto axis = static_cast<int64_t>(x.labels.find(label));
    return graph_.emit("Shape", {x.edge}, {{"start", axis}, {"end", axis + 1}});
  }

  Edge* reshape_after(Edge* x, int64_t kept_axes, std::vector<Edge*> sizes) const {
    if (kept_axes > 0) sizes.insert(sizes.begin(), graph_.emit("Shape", {x}, {{"end", kept_axes}}));
    Edge* shape = sizes.empty() ? graph_.ints({}) : graph_.emit("Concat", sizes, {{"axis", int64_t{0}}});
    return graph_.emit("Reshape", {x, shape}, {{"allowzero", int64_t{1}}});
  }

  Edge* as_matrices(const Operand& x, const Labels& lead, const Labels& rows, const Labels& columns) const {
    Edge* arranged = arrange(x, lead + rows + columns);
    if (rows.size() == 1 && columns.size() == 1) return arranged;
    std::vector<Edge*> sizes;
    for (const Labels& group : {rows, columns}) {
      sizes.push_back(graph_.ints({1}));
      for (const char label : group)
        sizes.back() = graph_.emit("Mul", {sizes.back(), size_of_axis(x, label)});
    }
    return reshape_after(arranged, std::ssize(lead), sizes);
  }

  Builder& graph_;
};

Edge* in_steps(Builder& graph, const Node& node, const Equation& equation) {
  LabelSizes sizes;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    equation.add_sizes(i, node.inputs[i]->type.shape.value_or(Dims(equation.inputs[i].size())), sizes);
  }
  const Steps steps(graph);
  Operand result;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Operand next{node.inputs[i], equation.inputs[i]};
    // MatMul does not broadcast the axis that it sums over.
    if (const std::optional<Dims>& shape = next.edge->type.shape) {
      next = steps.sum_over(next, filtered(next.labels, [&](char label) {
                              return !has(equation.output, label) && (*shape)[next.labels.find(label)] == 1 &&
                                     *sizes[label] != 1;
                            }));
    }
    Labels needed = equation.output;
    for (size_t later = i + 1; later < node.inputs.size(); ++later) needed += equation.inputs[later];
    result = i == 0 ? next : steps.contract(result, next, needed);
  }
  return steps.arrange(steps.sum_over(result, without(result.labels, equation.output)), equation.output);
}

std::vector<Edge*> expand_einsum(Builder& graph, const Node& node) {
  std::vector<int> ranks;
  for (const Edge* input : node.inputs) {
    require(input != nullptr, "input {} is required", ranks.size());
    ranks.push_back(input->type.rank());
  }
  const ElementType type = node.input(0)->type.element;
  try {
    const Equation equation(node.attributes.text("equation"), ranks);
    const bool has_diagonal =
        std::ranges::any_of(equation.inputs, [](const Labels& x) { return without(x, "") != x; });
    if (!has_diagonal && !(is_integer(type) && bits_of(type) < 32)) return {in_steps(graph, node, equation)};
  } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): the loops find the ranks as they run.
  }
  return {graph.emit("sardonyx.Contraction", node.inputs, node.attributes)};
}

}  // namespace

SARDONYX_OP(onnx, Einsum, Composite<expand_einsum>, .inputs = {1, kVariadic});
SARDONYX_OP(sardonyx, Contraction, Contraction, .inputs = {1, kVariadic});

}  // namespace sardonyx
