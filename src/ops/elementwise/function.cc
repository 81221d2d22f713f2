#include "ops/elementwise/function.h"

#include <cmath>

namespace sardonyx::elementwise {
namespace {

/// Operators that hold several functions have a row for each.
std::string_view row_name(std::string_view op, const Attributes& attributes) {
  if (op == "Gelu") return attributes.choice("approximate", {"none", "tanh"}, 0) == 0 ? op : "Gelu tanh";
  if (op == "Mod") {
    const int64_t fmod = attributes.integer("fmod", 0);
    require(fmod == 0 || fmod == 1, "fmod must be 0 or 1, but is {}", fmod);
    return fmod == 0 ? op : "Mod truncated";
  }
  if (op == "BitShift") {
    const std::string& direction = attributes.text("direction");
    require(direction == "LEFT" || direction == "RIGHT", "direction must be LEFT or RIGHT, but is '{}'",
            direction);
    return direction == "LEFT" ? "BitShift left" : "BitShift right";
  }
  return op == "Sum" || op == "Mean" ? "Add" : op;
}

const Function& find_function(std::string_view name) {
  for (const std::span<const Function> table : {binary_functions(), unary_functions()}) {
    const auto row = std::ranges::find(table, name, &Function::name);
    if (row != table.end()) return *row;
  }
  fail("{} is not an elementwise function", name);
}

float read(const Function::Coefficient& coefficient, const Attributes& attributes) {
  return coefficient.name.empty() ? coefficient.fallback
                                  : attributes.real(coefficient.name, coefficient.fallback);
}

/// Symbolic sizes are taken to fit, unless an expression is clearly meant to wrap.
bool fits_int32(const Dim& value) {
  constexpr double kUsualSize = 256;
  return std::abs(value.estimate(kUsualSize)) <= std::numeric_limits<int32_t>::max();
}

}  // namespace

Formula::Formula(std::string_view op, const Attributes& attributes)
    : function_(&find_function(row_name(op, attributes))),
      coefficients_{read(function_->alpha, attributes), read(function_->beta, attributes)} {}

Routine Formula::routine(ElementType type) const {
  if (type == ElementType::kFloat && function_->vectorized) {
    return {function_->vectorized->find(), {.cost = function_->vectorized->cost, .takes_scalars = true}};
  }
  return {function_->loops.find(type), {.cost = function_->loops.cost}};
}

void Formula::infer(Inference& node) const {
  if (function_->gives_bool) node.set_type(0, ElementType::kBool);
  function_->loops.require_type(node);
  for (int i = 1; i < node.input_count(); ++i) node.require_same_type(0, i);
  infer_broadcast_shape(node);
  if (function_->content == nullptr) return;
  infer_content(node, [&](const Dims& operands) {
    if (arity() == 1) return function_->content(operands[0], operands[0]);
    Dim result = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) result = function_->content(result, operands[i]);
    return result;
  });
}

Formula::Plan Formula::bind(const Args& args) const {
  Routine chosen = routine(args.input(0).type());
  if (args.input_count() > 2) {
    chosen.options.cost *= args.input_count() - 1;
    chosen.options.takes_scalars = false;
  }
  return {chosen.loop, Broadcast(args, args.input_count(), chosen.options)};
}

void Formula::run(const Plan& plan, const Args& args) const {
  if (args.input_count() == arity()) return plan.broadcast.apply(args, plan.loop, coefficients_);
  Tensor& output = args.output(0);
  if (args.input_count() == 1) {
    std::memmove(output.raw_data(), args.input(0).raw_data(), output.byte_size());
    return;
  }
  // The output may be the memory of any input, so it is written last.
  const auto fold = [&](const Broadcast::Piece& piece) {
    kernels::Operand partial = piece.in[0];
    for (size_t i = 1; i < piece.in.size(); ++i) {
      void* to = i + 1 == piece.in.size() ? piece.out : piece.scratch;
      plan.loop({{partial, piece.in[i]}, to, piece.count});
      partial = {to};
    }
  };
  plan.broadcast.for_each(args, fold,
                          plan.broadcast.largest_piece() * static_cast<int64_t>(size_of(output.type())));
}

void infer_broadcast_shape(Inference& node) {
  Dims shape = node.shape(0);
  for (int i = 1; i < node.input_count(); ++i) shape = broadcast(shape, node.shape(i));
  node.set_shape(0, std::move(shape));
}

void infer_content(Inference& node, FunctionRef<Dim(const Dims&)> rule) {
  bool any_known = false;
  for (int i = 0; i < node.input_count(); ++i) any_known = any_known || node.input(i).content;
  Type& output = node.output(0);
  if (!any_known || !output.can_track_content()) return;
  Dims content(static_cast<size_t>(product(*output.shape).number()));
  Dims operands(node.input_count());
  for (size_t position = 0; position < content.size(); ++position) {
    for (int i = 0; i < node.input_count(); ++i) {
      const std::optional<Dims>& known = node.input(i).content;
      operands[i] = known ? known->at(known->size() == 1 ? 0 : position) : Dim::unknown();
    }
    const Dim element = rule(operands);
    if (output.element != ElementType::kInt32 || fits_int32(element)) content[position] = element;
  }
  output.content = std::move(content);
}

}  // namespace sardonyx::elementwise
