// Finds a model's nodes among the domains that a session has been given.

#include "c_api/custom_ops/domains.h"

#include <algorithm>
#include <map>

#include "c_api/custom_ops/node.h"
#include "onnx/model.h"
#include "optimize/optimizer.h"
#include "providers/cpu/cpu_provider.h"
#include "session/config/config.h"
#include "session/config/custom_operators.h"
#include "session/config/names.h"

namespace sardonyx::custom_ops {
namespace {

using DomainList = std::vector<std::shared_ptr<const Domain>>;
using DeclaredValues = std::map<std::string_view, onnx::ValueInfoProto>;

DeclaredValues declared_values_of(const onnx::GraphProto& graph) {
  DeclaredValues values;
  for (const onnx::ValueInfoProto& output : graph.outputs) values.emplace(output.name, output);
  for (const std::string_view message : graph.value_info) {
    try {
      const onnx::ValueInfoProto value = onnx::parse_value_info(message);
      values.emplace(value.name, value);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): these are hints, which no other node reads.
    }
  }
  return values;
}

/// ONNX Runtime does not check an input that is declared without axes, and models for custom operators often
/// mean "any shape" by that.
void open_if_declared_scalar(Edge* edge, onnx::Model& model) {
  while (edge != nullptr && edge->made_by("Identity") != nullptr) edge = edge->producer->inputs[0];
  if (edge == nullptr || edge->type.rank() != 0) return;
  const std::span inputs = std::span(model.graph.inputs()).first(model.inputs.size());
  if (const auto found = std::ranges::find(inputs, edge); found != inputs.end()) {
    edge->type.shape.reset();
    model.inputs[found - inputs.begin()].shape.reset();
  }
}

class Reader final : public onnx::CustomReader {
 public:
  Reader(const DomainList& domains, const Options& options)
      : session_(std::make_shared<SessionFacts>(
            SessionFacts{{{log_of(options)}, options.config}, assumes_shapes(options)})) {
    for (const auto& domain : domains) {
      for (const Overload& overload : domain->overloads) {
        std::vector<Overload>& list = overloads_[{domain->name, overload.name}];
        list.insert(
            std::ranges::upper_bound(list, overload.first_opset, std::greater(), &Overload::first_opset),
            overload);
      }
    }
  }

  bool has(const onnx::NodeProto& node) const override { return overloads_.contains(key_of(node)); }

  Node& read(const Source& source, std::vector<Edge*> inputs, Attributes attributes, Graph& graph,
             onnx::Model& model) override {
    const auto& [proto, opsets, owner] = source;
    const auto node = std::make_shared<CustomNode>(proto.domain, proto.op_type);
    node->session = session_;
    node->overloads = overloads_for(proto, opsets);
    node->node_name = proto.name;
    node->input_names.assign(proto.inputs.begin(), proto.inputs.end());
    node->output_names.assign(proto.outputs.begin(), proto.outputs.end());
    for (const std::string_view output : proto.outputs)
      node->declared_outputs.push_back(owner != nullptr ? declared(*owner, output)
                                                        : OrtTensorTypeAndShapeInfo());
    model.custom_ops.push_back(node);
    for (Edge* input : inputs) open_if_declared_scalar(input, model);
    return *graph.add_node(*node, node->node_name, std::move(inputs), static_cast<int>(proto.outputs.size()),
                           std::move(attributes));
  }

 private:
  using Key = std::pair<std::string, std::string>;

  static Key key_of(const onnx::NodeProto& node) { return Key(node.domain, node.op_type); }

  static bool assumes_shapes(const Options& options) {
    const Optimizer::Settings settings = optimizer_settings(options);
    return settings.level != OptimizationLevel::kNone && !settings.disabled.contains(kAssumingRewrite);
  }

  /// A model that imports no opset of the domain means the newest, as in ONNX Runtime.
  std::vector<Overload> overloads_for(const onnx::NodeProto& node, const onnx::Opsets& opsets) const {
    std::vector<Overload> overloads = overloads_.at(key_of(node));
    const std::string provider = overloads.front().provider;
    std::erase_if(overloads, [](const Overload& overload) { return overload.provider != kCpuProviderName; });
    if (overloads.empty())
      fail(ErrorCode::kNotImplemented, "its library has it only for {}, and not for the CPU", provider);
    const auto imported = opsets.find(node.domain);
    const int64_t opset = imported != opsets.end() ? imported->second : overloads.front().first_opset;
    std::erase_if(overloads, [&](const Overload& overload) {
      return opset < overload.first_opset || opset > overload.last_opset;
    });
    if (overloads.empty())
      fail(ErrorCode::kNotImplemented, "its library does not have it at opset {} of '{}'", opset,
           node.domain);
    return overloads;
  }

  OrtTensorTypeAndShapeInfo declared(const onnx::GraphProto& graph, std::string_view name) {
    const auto [entry, is_new] = declared_.try_emplace(&graph);
    if (is_new) entry->second = declared_values_of(graph);
    const auto value = entry->second.find(name);
    if (value == entry->second.end() || !value->second.type) return {};
    return c_api::type_info_of(onnx::describe(value->second)).tensor;
  }

  std::shared_ptr<const SessionFacts> session_;
  /// Each list has the newest opset first.
  std::map<Key, std::vector<Overload>> overloads_;
  std::map<const onnx::GraphProto*, DeclaredValues> declared_;
};

struct Domains final : CustomOperators {
  std::shared_ptr<onnx::CustomReader> reader_for(const Options& options) const override {
    return std::make_shared<Reader>(list, options);
  }

  DomainList list;
};

}  // namespace

void add_domain(Options& options, std::shared_ptr<const Domain> domain) {
  // Copies of the options share the old list.
  const auto domains = std::make_shared<Domains>();
  if (options.custom_operators) domains->list = static_cast<const Domains&>(*options.custom_operators).list;
  domains->list.push_back(std::move(domain));
  options.custom_operators = domains;
}

}  // namespace sardonyx::custom_ops
