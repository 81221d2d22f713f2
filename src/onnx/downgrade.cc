#include "onnx/downgrade.h"

#include <algorithm>

#include "tensor/values.h"

namespace sardonyx::onnx {
namespace {

/// Each step says whether the old form means the same as the new.
class Downgrader {
 public:
  Downgrader(NodeDraft& node, int64_t opset) : node_(node), attributes_(node.attributes), opset_(opset) {}

  bool run(size_t output_count) {
    if (opset_ < 7) return false;
    if (before(11, "ScatterElements")) node_.op = "Scatter";
    return move_inputs_to_attributes() && drop_old_defaults(output_count) && downgrade_resize();
  }

 private:
  bool before(int64_t opset, std::string_view op) const { return opset_ < opset && node_.op == op; }
  Edge* input(size_t i) const { return i < node_.inputs.size() ? node_.inputs[i] : nullptr; }

  bool move_inputs_to_attributes() {
    for (const MovedAttribute& moved : moved_attributes(node_.op, opset_)) {
      const Edge* edge = input(moved.input);
      if (edge == nullptr && moved.kind == MovedAttribute::kAxis) return false;  // The default has changed.
      if (edge == nullptr) continue;
      if (!edge->constant || (moved.kind != MovedAttribute::kList && !edge->scalar())) return false;
      const std::string name(moved.name);
      const Tensor value = aligned(*edge->constant);
      if (moved.kind == MovedAttribute::kList) {
        attributes_.set(name, to_ints(value));
      } else if (moved.kind == MovedAttribute::kScalarLikeInput) {
        attributes_.set(name, static_cast<float>(to_double(value)));
      } else {
        attributes_.set(name, to_int(value));
      }
      node_.inputs[moved.input] = nullptr;
    }
    return true;
  }

  /// Drops an attribute, which must have the value that the old opset implies.
  bool drop(std::string_view name, const Attribute& implied) {
    const bool agrees = Attributes(attributes_).set(std::string(name), implied) == attributes_;
    attributes_.erase(name);
    return agrees;
  }

  bool drop_old_defaults(size_t output_count) {
    if (before(13, "Softmax") || before(13, "LogSoftmax") || before(13, "Hardmax")) {
      attributes_.set("axis", attributes_.integer("axis", -1));
      return drop("flatten", int64_t{1}) || attributes_.integer("axis") == -1;
    }
    if (before(18, "Split") && attributes_.has("num_outputs"))
      return drop("num_outputs", static_cast<int64_t>(output_count));
    if (before(14, "BatchNormalization") && output_count > 1) return drop("training_mode", int64_t{1});
    if (before(16, "RoiAlign")) return drop("coordinate_transformation_mode", "output_half_pixel");
    if (before(29, "HammingWindow")) return drop("alpha", 25.0F / 46) && drop("beta", 21.0F / 46);
    if (before(20, "GridSample")) {
      const std::string mode = attributes_.text("mode", "linear");
      attributes_.set("mode", mode == "nearest" ? mode : "bi" + mode);
    }
    return !before(9, "Scan") || drop("batched", int64_t{1});
  }

  bool downgrade_resize() {
    if (!before(11, "Resize")) return true;
    Edge* scales = input(2);
    if (scales == nullptr || !drop("coordinate_transformation_mode", "asymmetric") ||
        !drop("nearest_mode", "simple")) {
      return false;
    }
    node_.inputs = {node_.inputs[0], scales};
    if (opset_ < 10) node_.op = "Upsample";
    if (opset_ >= 9) return true;
    if (!scales->constant) return false;
    const std::vector<double> factors = to_doubles(aligned(*scales->constant));
    attributes_.set("scales", std::vector<float>(factors.begin(), factors.end()));
    node_.inputs.pop_back();
    return true;
  }

  NodeDraft& node_;
  Attributes& attributes_;
  int64_t opset_;
};

}  // namespace

std::optional<StandardNode> downgrade(const Node& node, int64_t opset) {
  NodeDraft form{
      node.op->name, {node.inputs.begin(), node.inputs.end() - node.capture_count}, node.attributes};
  if (node.op->domain == domains::onnx && !Downgrader(form, opset).run(node.outputs.size()))
    return std::nullopt;
  std::optional<OperatorVersion> version = version_of(node.op->domain, form.op, opset);
  if (!version) return std::nullopt;

  // Loop's two optional inputs must be listed even if they are left out.
  const size_t least_inputs = node.is("Loop") ? 2 : 0;
  while (form.inputs.size() > least_inputs && form.inputs.back() == nullptr) form.inputs.pop_back();
  if (std::ssize(form.inputs) > version->most_inputs) return std::nullopt;

  Attributes attributes = version->defaults;
  for (const auto& [name, value] : form.attributes.entries()) {
    if (name.starts_with(kOutputHint)) continue;
    if (std::ranges::count(version->attribute_names, name) == 0 && form.op != "EPContext")
      return std::nullopt;
    attributes.set(name, value);
  }
  form.attributes = std::move(attributes);
  return StandardNode{std::move(form), std::move(*version)};
}

}  // namespace sardonyx::onnx
