#include "onnx/upgrade.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx::onnx {
namespace {

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

/// Of an element type, from the name that onnx.proto gives it.
int64_t type_number_named(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (int64_t number = 1; number <= static_cast<int64_t>(ElementType::kComplex128); ++number) {
    if (std::ranges::equal(name, name_of(element_type_from(number)), {}, lower, lower)) return number;
  }
  fail("the attribute 'to' is '{}', which is no element type", name);
}

class Upgrader {
 public:
  Upgrader(NodeDraft& node, int64_t opset, Builder& graph)
      : node_(node), attributes_(node.attributes), opset_(opset), graph_(graph) {}

  void run(size_t output_count) {
    if (opset_ < 7) upgrade_first_forms();
    move_attributes_to_inputs();
    state_old_defaults(output_count);
    align_broadcast_operand();
    upgrade_resize();
    node_.op = successor_of(node_.op);
  }

 private:
  /// Whether the node is `op` of an opset before `opset`.
  bool before(int64_t opset, std::string_view op) const { return opset_ < opset && node_.op == op; }

  void set_input(size_t position, Edge* edge) {
    if (node_.inputs.size() <= position) node_.inputs.resize(position + 1);
    node_.inputs[position] = edge;
  }

  void default_to(const char* name, Attribute value) {
    if (!attributes_.has(name)) attributes_.set(name, std::move(value));
  }

  Edge* as_list_of_integers(Edge* edge) {
    return graph_.reshape(graph_.cast(edge, ElementType::kInt64), {-1});
  }

  /// What changed before opset 7, apart from broadcasting.
  void upgrade_first_forms() {
    for (const char* hint : {"consumed_inputs", "is_test", "output_sequence"}) attributes_.erase(hint);
    if (before(6, "Cast")) attributes_.set("to", type_number_named(attributes_.text("to")));
    if (before(4, "Concat")) default_to("axis", int64_t{1});
    if (before(6, "Selu")) {
      default_to("alpha", 1.6732F);
      default_to("gamma", 1.0507F);
    }
    if (before(2, "LpPool") || before(2, "GlobalLpPool")) {
      const float p = attributes_.real("p", 2);
      require(p == std::trunc(p) && std::abs(p) < 1e9F, "p must be a whole number, but is {}", p);
      attributes_.set("p", static_cast<int64_t>(p));
    }
    if (before(2, "Pad")) {
      attributes_.set("pads", attributes_.integers("paddings"));
      attributes_.erase("paddings");
    }
    std::vector<Edge*>& inputs = node_.inputs;
    if (before(2, "Split") && inputs.size() == 2 && inputs[1] != nullptr)
      inputs[1] = as_list_of_integers(inputs[1]);
    if (before(6, "Tile")) {
      require(inputs.size() == 3 && inputs[1] != nullptr && inputs[2] != nullptr,
              "before opset 6 it takes the number of copies and their axis");
      Edge* rank = graph_.emit("Shape", {graph_.emit("Shape", {inputs[0]})});
      Edge* ones = graph_.emit("Expand", {graph_.ints({1}), rank});
      inputs = {inputs[0], graph_.emit("ScatterElements", {ones, as_list_of_integers(inputs[2]),
                                                           as_list_of_integers(inputs[1])})};
    }
  }

  /// Null where the attribute is left out, and the input may be too.
  Edge* as_input(const MovedAttribute& moved) {
    if (moved.kind == MovedAttribute::kListOfOne) return graph_.ints({attributes_.integer(moved.name)});
    if (moved.kind == MovedAttribute::kAxis) {
      const auto axis = static_cast<double>(attributes_.integer(moved.name, 1));
      return graph_.constant(scalar_tensor(ElementType::kInt64, std::clamp(axis, -1e9, 1e9)));
    }
    if (!attributes_.has(moved.name)) return nullptr;
    if (moved.kind == MovedAttribute::kList) return graph_.ints(attributes_.integers(moved.name));
    return graph_.scalar_like(attributes_.real(moved.name), node_.inputs[0]);
  }

  void move_attributes_to_inputs() {
    for (const MovedAttribute& moved : moved_attributes(node_.op, opset_)) {
      if (Edge* input = as_input(moved)) set_input(moved.input, input);
      attributes_.erase(moved.name);
    }
    if (before(12, "Dropout")) attributes_ = {};
  }

  void state_old_defaults(size_t output_count) {
    if (opset_ < 13 && is_among(node_.op, {"Softmax", "LogSoftmax", "Hardmax"})) {
      const int64_t axis = attributes_.integer("axis", 1);
      attributes_.set("axis", axis);
      if (axis != -1) attributes_.set("flatten", int64_t{1});
    }
    if (before(18, "Split") && node_.inputs.size() == 1)
      attributes_.set("num_outputs", static_cast<int64_t>(output_count));
    if (before(14, "BatchNormalization") && output_count > 1) attributes_.set("training_mode", int64_t{1});
    if (before(16, "RoiAlign")) default_to("coordinate_transformation_mode", "output_half_pixel");
    if (before(20, "GridSample")) {
      const std::string mode = attributes_.text("mode", "bilinear");
      attributes_.set("mode", mode.starts_with("bi") ? mode.substr(2) : mode);
    }
    if (before(29, "HammingWindow")) attributes_.set("alpha", 25.0F / 46).set("beta", 21.0F / 46);
    if (before(9, "Scan")) attributes_.set("batched", int64_t{1});
  }

  void align_broadcast_operand() {
    if (opset_ >= 7 || node_.inputs.size() != 2) return;
    const bool has_axis = attributes_.has("axis") && attributes_.flag("broadcast");
    if (has_axis || node_.op == "PRelu") {
      node_.inputs[1] = graph_.emit("sardonyx.AlignAxes", {node_.inputs[1], node_.inputs[0]},
                                    {{"axis", attributes_.integer("axis", 1)}});
      attributes_ = {};
    }
  }

  void upgrade_resize() {
    if (node_.op != "Upsample" && !before(11, "Resize")) return;
    Edge* scales = node_.inputs.size() > 1 ? node_.inputs[1] : nullptr;
    if (attributes_.has("height_scale")) {
      attributes_.set("scales", std::vector<float>{1, 1, attributes_.real("height_scale"),
                                                   attributes_.real("width_scale")});
    }
    if (attributes_.has("scales")) {
      const std::vector<float>& factors = attributes_.reals("scales");
      scales = graph_.constant(Tensor::of({std::ssize(factors)}, factors));
    }
    const std::string mode = attributes_.text("mode", "nearest");
    node_.inputs = {node_.inputs[0], nullptr, scales};
    attributes_ = {{"mode", mode == "bilinear" ? "linear" : mode},
                   {"coordinate_transformation_mode", "asymmetric"},
                   {"nearest_mode", "simple"}};
  }

  NodeDraft& node_;
  Attributes& attributes_;
  int64_t opset_;
  Builder& graph_;
};

}  // namespace

std::vector<MovedAttribute> moved_attributes(std::string_view op, int64_t opset) {
  using enum MovedAttribute::Kind;
  const auto before = [&](int64_t change, std::string_view name) { return opset < change && op == name; };
  const bool reduces = op.starts_with("Reduce") && opset < (op == "ReduceSum" ? 13 : 18);
  if (reduces || before(13, "Squeeze") || before(13, "Unsqueeze")) return {{"axes", 1}};
  if (before(5, "Reshape")) return {{"shape", 1}};
  if (before(13, "Split")) return {{"split", 1}};
  if (before(10, "Slice")) return {{"starts", 1}, {"ends", 2}, {"axes", 3}};
  if (before(11, "Clip")) return {{"min", 1, kScalarLikeInput}, {"max", 2, kScalarLikeInput}};
  if (before(11, "Pad")) return {{"pads", 1}, {"value", 2, kScalarLikeInput}};
  if (before(10, "TopK")) return {{"k", 1, kListOfOne}};
  if (before(20, "DFT")) return {{"axis", 2, kAxis}};
  return {};
}

std::string_view successor_of(std::string_view op) {
  return op == "Upsample" ? "Resize" : op == "Scatter" ? "ScatterElements" : op;
}

void upgrade(NodeDraft& node, int64_t opset, size_t output_count, Builder& graph) {
  // Of the operators that changed, only Scan may lack a first input. The others fail the check of their
  // arity.
  if (node.op != "Scan" && (node.inputs.empty() || node.inputs[0] == nullptr)) {
    node.op = successor_of(node.op);
    return;
  }
  Upgrader(node, opset, graph).run(output_count);
}

}  // namespace sardonyx::onnx
