// The kernel of a custom node.

#include "c_api/custom_ops/node.h"

#include <algorithm>

#include "c_api/api.h"
#include "c_api/custom_ops/inference.h"
#include "c_api/hosting/kernel_context.h"
#include "c_api/hosting/kernel_info.h"
#include "c_api/hosting/libraries.h"
#include "c_api/status.h"
#include "graph/graph.h"
#include "runtime/runner.h"
#include "tensor/shapes.h"

namespace sardonyx::custom_ops {
namespace {

using c_api::since;
using Inputs = std::vector<const Type*>;

/// Calls into the library, which fails by a status or by an exception.
void call_library(FunctionRef<OrtStatus*()> call) {
  c_api::OwnedStatus status;
  try {
    status.reset(call());
  } catch (const std::exception& error) {
    fail(ErrorCode::kRuntime, "{}", error.what());
  }
  if (!status || status->code == OrtErrorCode{}) return;
  // No provider has failed, so the session must not fall back.
  const auto code = static_cast<ErrorCode>(status->code);
  fail(code == ErrorCode::kProviderFailure ? ErrorCode::kFail : code, "{}", status->message);
}

template <class View>
Inputs inputs_of(const View& node, size_t count) {
  Inputs inputs(count);
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = node.has_input(i) ? &node.input(i) : nullptr;
  return inputs;
}

/// A shape that the optimiser has relied on, in terms that a run can check.
class PromisedShape {
 public:
  PromisedShape(const Dims& shape, const Inputs& inputs) {
    for (const Dim& size : shape) sizes_.push_back(source_of(size, inputs));
  }

  bool admits(const Shape& shape, const Args& args) const {
    return std::ranges::equal(shape, sizes_, [&](int64_t size, const Size& promised) {
      if (promised.input >= 0) return size == args.input(promised.input).shape()[promised.axis];
      return promised.number < 0 || size == promised.number;
    });
  }

 private:
  /// A number, the size of an input's axis, or neither.
  struct Size {
    int64_t number = -1;
    int input = -1;
    ptrdiff_t axis = 0;
  };

  static Size source_of(const Dim& size, const Inputs& inputs) {
    if (size.is_number()) return {.number = size.number()};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i] == nullptr || !inputs[i]->shape) continue;
      const Dims& shape = *inputs[i]->shape;
      if (const auto found = std::ranges::find(shape, size); found != shape.end())
        return {.input = i, .axis = found - shape.begin()};
    }
    return {};
  }

  std::vector<Size> sizes_;
};

class CustomKernel final : public Kernel {
 public:
  CustomKernel(std::shared_ptr<const CustomNode> described, const Node& node)
      : node_(std::move(described)), attributes_(std::make_shared<Attributes>(node.attributes)) {
    for (const Edge* output : node.outputs) feeds_a_node_.push_back(!output->uses.empty());
  }

  ~CustomKernel() override {
    if (op_ != nullptr && op_->destroy != nullptr) op_->destroy(state_);
  }

  void infer(Inference& node) const override {
    // In a run, the library says what shapes it wants.
    if (op_ != nullptr) {
      for (int i = 0; i < node.output_count(); ++i) node.output(i) = Type::tensor(output_types_[i]);
      return;
    }
    const Inputs inputs = inputs_of(node, node_->input_names.size());
    const Overload& overload = overload_for(inputs);
    const std::vector<Type> announced = ask_for_outputs(overload, inputs, *attributes_, node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      node.output(i) = Type::tensor(output_type(overload, inputs, i, announced[i].element));
      if (node_->session->assumes_shapes)
        node.output(i).shape = announced[i].shape ? announced[i].shape : declared_rank(i);
    }
  }

  void prepare(Preparation& preparation) override {
    const Inputs inputs = inputs_of(preparation, node_->input_names.size());
    const Overload& overload = overload_for(inputs);
    info_ = {node_->session,
             node_->node_name,
             node_->domain_text,
             node_->type_text,
             static_cast<int>(overload.first_opset),
             attributes_};
    for (size_t i = 0; i < inputs.size(); ++i)
      info_.inputs.push_back(
          {node_->input_names[i], tensor_info_for(inputs[i] != nullptr ? *inputs[i] : Type())});
    for (int i = 0; i < std::ssize(node_->output_names); ++i) {
      const Type& type = preparation.output(i);
      output_types_.push_back(type.element);
      promised_.push_back(type.shape ? std::optional(PromisedShape(*type.shape, inputs)) : std::nullopt);
      const OrtTensorTypeAndShapeInfo& declared = node_->declared_outputs[i];
      info_.outputs.push_back(
          {node_->output_names[i], declared.has_shape ? declared : tensor_info_for(type)});
      info_.outputs.back().type.element = type.element;
    }
    info_.constants = std::make_shared<c_api::ConstantInputs>([&](size_t i) {
      const Tensor* constant = preparation.node().constant(i);
      return constant != nullptr ? std::make_shared<OrtValue>(constant->clone()) : nullptr;
    });
    create(*overload.op);
    info_.constants->close();
  }

  void run(Binding* /*binding*/, const Args& args) const override {
    require(op_ != nullptr, "the types of its inputs were not known when the model was loaded");
    OrtKernelContext context(args, *node_->session, output_types_);
    context.compute([&] { call_library([&] { return compute(context); }); });
    for (int i = 0; i < args.output_count(); ++i) {
      const std::string& name = node_->output_names[i];
      if (const Shape* shape = context.shape_of_output(i)) {
        if (!promised_[i] || promised_[i]->admits(*shape, args)) continue;
        throw BrokenAssumption(
            ErrorCode::kFail, format("The custom operator {} gave '{}' the shape {}, and not the one that it "
                                     "or the model had announced.",
                                     node_->type_text, name, *shape));
      }
      if (args.wants_output(i)) fail(ErrorCode::kFail, "its library did not make the output '{}'", name);
      args.allocate(i, output_types_[i], {0});
    }
  }

 private:
  const Overload& overload_for(const Inputs& inputs) const {
    std::vector<std::string> forms;
    for (const Overload& overload : node_->overloads) {
      if (overload.takes(inputs, node_->output_names.size())) return overload;
      forms.push_back(to_text(overload));
    }
    fail("its library has no such form of it, with {} output{}. It has {}", node_->output_names.size(),
         node_->output_names.size() == 1 ? "" : "s", forms);
  }

  /// In order: what the operator declares, what its shape function says, the type of the last input that may
  /// have any, and what the model declares.
  ElementType output_type(const Overload& overload, const Inputs& inputs, size_t i,
                          ElementType announced) const {
    std::vector<ElementType> types{announced};
    if (!overload.outputs.is_mixed(i)) {
      types.insert(types.begin(), overload.outputs.at(i).type);
      for (size_t j = inputs.size(); j-- > 0;) {
        const bool is_open =
            overload.inputs.at(j).type == ElementType::kUndefined && !overload.inputs.is_mixed(j);
        if (is_open && inputs[j] != nullptr) types.push_back(inputs[j]->element);
      }
    }
    types.push_back(node_->declared_outputs[i].element);
    std::erase(types, ElementType::kUndefined);
    if (!types.empty()) return types.front();
    fail("the type of its output '{}' is not known. Declare it in the graph's value_info",
         node_->output_names[i]);
  }

  /// Most rewrites need ranks. Declared sizes are too often wrong, and tools write no axes for "unknown".
  std::optional<Dims> declared_rank(size_t i) const {
    const ptrdiff_t rank = std::ssize(node_->declared_outputs[i].sizes);
    return feeds_a_node_[i] && rank > 0 && rank <= kMaxRank ? std::optional(Dims(rank)) : std::nullopt;
  }

  void create(const OrtCustomOp& op) {
    call_library([&]() -> OrtStatus* {
      if (const auto with_status = since(16, op, &OrtCustomOp::create_with_status))
        return with_status(&op, c_api::api(), &info_, &state_);
      state_ = op.create(&op, c_api::api(), &info_);
      return nullptr;
    });
    op_ = &op;
  }

  OrtStatus* compute(OrtKernelContext& context) const {
    if (const auto with_status = since(16, *op_, &OrtCustomOp::compute_with_status))
      return with_status(state_, &context);
    op_->compute(state_, &context);
    return nullptr;
  }

  std::shared_ptr<const CustomNode> node_;
  std::shared_ptr<const Attributes> attributes_;
  std::vector<bool> feeds_a_node_;
  OrtKernelInfo info_ = {};
  std::vector<ElementType> output_types_;
  std::vector<std::optional<PromisedShape>> promised_;
  /// Null until the library has created its kernel, which is `state_`.
  const OrtCustomOp* op_ = nullptr;
  void* state_ = nullptr;
};

}  // namespace

CustomNode::CustomNode(std::string_view op_domain, std::string_view op_type)
    : domain_text(op_domain), type_text(op_type) {
  // An empty domain would make it one of ONNX's operators.
  domain = domain_text.empty() ? std::string_view("ai.onnx") : domain_text;
  name = type_text;
}

std::unique_ptr<Kernel> CustomNode::kernel_for(const Node& node) const {
  return std::make_unique<CustomKernel>(shared_from_this(), node);
}

}  // namespace sardonyx::custom_ops
