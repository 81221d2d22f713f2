#include "providers/plugin/claims.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "c_api/arguments.h"
#include "providers/partition/assignment.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/layout.h"
#include "providers/plugin/slots.h"
#include "session/config/config.h"

/// A graph on offer, and the plugin's answer to `GetCapability`.
struct OrtEpGraphSupportInfo {
  struct Group {
    std::vector<const OrtNode*> nodes;
    bool drops_constants;
  };

  void require_own(const OrtNode& node) const {
    sardonyx::require(node.graph == &graph, "The node '{}' does not belong to the graph on offer.",
                      node.name);
  }

  OrtGraph graph;
  /// The nodes that the plugin's registry can run.
  std::unordered_map<const OrtNode*, const OrtKernelRegistry::Entry*> kernels = {};
  std::vector<Group> groups = {};
  std::unordered_set<const OrtNode*> single_nodes = {};
};

namespace sardonyx::plugin {
namespace {

using Answer = OrtEpGraphSupportInfo;

bool is_on_offer(const OrtNode& node) { return node.disguised_because.empty() && !node.provider; }

class Asker {
 public:
  Asker(Instance& instance, ViewedModel& model, FunctionRef<bool(const Node&)> taken)
      : instance_(instance), model_(model), taken_(taken) {}

  void offer(Graph& graph, const std::string& name, const OrtNode* owner) {
    if (graph.first() == nullptr) return;
    std::unique_ptr<Answer> answer = ask(graph, name, owner);
    if (convert_layout(graph, *answer)) answer = ask(graph, name, owner);
    std::unordered_set<const OrtNode*> claimed;
    for (const Answer::Group& group : answer->groups) take_group(graph, answer->graph, group, claimed);
    take_single_nodes(graph, *answer, claimed);
    for (const OrtNode& node : answer->graph.nodes) {
      if (node.provider || claimed.contains(&node)) continue;
      if (node.source->moved_channels) {
        fail(ErrorCode::kProviderFailure,
             "the plugin asked for {} in the NHWC layout, and then did not claim it", label_of(*node.source));
      }
      for (const Subgraph& subgraph : node.source->subgraphs) offer(*subgraph.graph, subgraph.name, &node);
    }
  }

  Claims claims;

 private:
  std::unique_ptr<Answer> ask(const Graph& graph, const std::string& name, const OrtNode* owner) {
    std::unique_ptr<Answer> answer(new Answer{{model_, name, graph, owner}});
    const std::unordered_set<const Node*> arithmetic = shape_arithmetic_of(graph);
    for (OrtNode& node : answer->graph.nodes) {
      const Provider* holder = node.source->provider;
      // One whose layout has changed was free before, and no other provider could run it now.
      if (holder != nullptr || (!node.source->moved_channels && taken_(*node.source))) {
        node.provider = holder != nullptr ? holder->name() : "an earlier provider";
      } else if (!node.disguised_because.empty()) {
        explain(node, node.disguised_because);
      } else if (instance_.registry() != nullptr && !arithmetic.contains(node.source)) {
        look_up(node, *answer);
      }
    }
    OrtEp& provider = instance_.provider();
    call_plugin("GetCapability",
                [&] { return provider.capability(&provider, &answer->graph, answer.get()); });
    return answer;
  }

  /// Control flow is steered by the host, as with ONNX Runtime's helpers, and an Identity is soon dropped.
  void look_up(const OrtNode& node, Answer& answer) {
    if (!node.subgraphs.empty() || node.source->is("Identity")) return;
    const auto holds_tensors = [](const std::vector<const OrtValueInfo*>& values) {
      return std::ranges::all_of(values, [](const OrtValueInfo* value) {
        return value == nullptr || value->type.kind == ONNXType::kTensor;
      });
    };
    std::string why_not = "a plugin's kernel can take and return only tensors";
    const OrtKernelRegistry::Entry* kernel = holds_tensors(node.inputs) && holds_tensors(node.outputs)
                                                 ? instance_.registry()->find(node, why_not)
                                                 : nullptr;
    if (kernel != nullptr) {
      answer.kernels[&node] = kernel;
    } else if (!instance_.compiles() || instance_.registry()->entries.contains({node.domain, node.op})) {
      explain(node, why_not);
    }
  }

  bool convert_layout(Graph& graph, const Answer& answer) {
    // A saved model is to hold standard nodes, wherever it holds no compiled ones.
    const bool is_saved = !instance_.compiles() && config_flag(instance_.options(), keys::kWritesContext);
    if (!instance_.prefers_channels_last() || is_saved) return false;
    std::unordered_set<const Node*> claimed;
    std::unordered_set<const Node*> converted;
    const auto consider = [&](const OrtNode* node, bool is_single) {
      if (!is_on_offer(*node) || (is_single && !answer.kernels.contains(node))) return;
      claimed.insert(node->source);
      if (wants_converted(*node) && (!is_single || has_converted_kernel(*node)))
        converted.insert(node->source);
    };
    for (const Answer::Group& group : answer.groups) {
      for (const OrtNode* node : group.nodes) consider(node, false);
    }
    for (const OrtNode* node : answer.single_nodes) consider(node, true);
    if (!move_channels_last(graph, claimed, [&](const Node& node) { return converted.contains(&node); }))
      return false;
    model_.opsets.emplace(kChannelsLastDomain, model_.opsets[""]);
    model_.name_uniquely();
    return true;
  }

  bool wants_converted(const OrtNode& node) const {
    OrtEp& provider = instance_.provider();
    int wish = -1;
    if (provider.converts_layout != nullptr) {
      call_plugin("ShouldConvertDataLayoutForOp", [&] {
        return provider.converts_layout(&provider, node.domain.c_str(), node.op.c_str(),
                                        OrtEpDataLayout::kChannelsLast, &wish);
      });
    }
    return wish < 0 ? is_converted_by_default(*node.source) : wish > 0;
  }

  bool has_converted_kernel(const OrtNode& node) const {
    OrtNode twin;
    twin.op = node.op;
    twin.domain = kChannelsLastDomain;
    twin.since_version = channels_last_version(node.op, node.since_version);
    twin.type_parameters = node.type_parameters;
    twin.inputs = node.inputs;
    twin.outputs = node.outputs;
    std::string why_not;
    return instance_.registry()->find(twin, why_not) != nullptr;
  }

  void take_group(Graph& graph, const OrtGraph& view, const Answer::Group& group,
                  std::unordered_set<const OrtNode*>& claimed) {
    if (!instance_.compiles())
      fail(ErrorCode::kProviderFailure, "the plugin claims a group of nodes, but has no Compile");
    std::unordered_set<const Node*> members;
    for (const OrtNode* node : group.nodes) {
      if (is_on_offer(*node) && !claimed.contains(node)) members.insert(node->source);
    }
    leave_out_container_makers(view, members);
    Claims::Group taken{&graph, {}, true, group.drops_constants};
    for (const OrtNode& node : view.nodes) {
      if (members.contains(node.source) && claimed.insert(&node).second) taken.nodes.push_back(node.source);
    }
    if (!taken.nodes.empty()) claims.groups.push_back(std::move(taken));
  }

  /// A kernel context can make only tensors, so no sequence, map or optional may leave a group.
  void leave_out_container_makers(const OrtGraph& view, std::unordered_set<const Node*>& members) {
    const auto escapes = [&](const Edge* output) {
      const auto is_outside = [&](const Use& use) { return !members.contains(use.node); };
      return !output->type.is_tensor() &&
             (output->output_refs > 0 || std::ranges::any_of(output->uses, is_outside));
    };
    // Last first, since leaving a node out makes its inputs escape.
    for (size_t i = view.nodes.size(); i-- > 0;) {
      const Node* node = view.nodes[i].source;
      if (!members.contains(node) || std::ranges::none_of(node->outputs, escapes)) continue;
      members.erase(node);
      explain(view.nodes[i], "a plugin can return only tensors");
    }
  }

  void take_single_nodes(Graph& graph, const Answer& answer, std::unordered_set<const OrtNode*>& claimed) {
    Claims::Group taken{&graph, {}, false};
    for (const OrtNode& node : answer.graph.nodes) {
      if (!answer.single_nodes.contains(&node) || claimed.contains(&node)) continue;
      const auto kernel = answer.kernels.find(&node);
      if (kernel == answer.kernels.end()) {
        claims.reasons.try_emplace(name_of(*node.source),
                                   "the plugin claims it alone, but has no kernel for it");
        continue;
      }
      // A view needs no kernel: its output is its input's memory.
      if (!node.source->op->has(kView) ||
          node.inputs[0]->type.tensor.element != node.outputs[0]->type.tensor.element)
        claims.operators.push_back(std::make_unique<RegisteredOp>(instance_, *kernel->second, node, graph));
      claimed.insert(&node);
      taken.nodes.push_back(node.source);
    }
    if (!taken.nodes.empty()) claims.groups.push_back(std::move(taken));
  }

  void explain(const OrtNode& node, const std::string& reason) {
    claims.reasons[name_of(*node.source)] = reason;
  }

  Instance& instance_;
  ViewedModel& model_;
  FunctionRef<bool(const Node&)> taken_;
};

}  // namespace

Claims ask_for_claims(Instance& instance, ViewedModel& model, Graph& graph,
                      FunctionRef<bool(const Node&)> taken) {
  Asker asker(instance, model, taken);
  asker.offer(graph, model.metadata.graph_name, nullptr);
  return std::move(asker.claims);
}

void set_claim_slots(c_api::Table& ep_api) {
  ep_api.set<ep_slot::EpGraphSupportInfo_AddNodesToFuse>([](Answer& answer, const OrtNode* const* first,
                                                            size_t count,
                                                            const OrtNodeFusionOptions* options) {
    require(count > 0, "A group must have at least one node.");
    const std::span nodes = c_api::array_without_nulls(first, count, "nodes");
    for (const OrtNode* node : nodes) answer.require_own(*node);
    answer.groups.push_back({{nodes.begin(), nodes.end()}, options != nullptr && options->drops_constants});
  });
  ep_api.set<ep_slot::EpGraphSupportInfo_AddSingleNode>([](Answer& answer, const OrtNode& node) {
    answer.require_own(node);
    answer.single_nodes.insert(&node);
  });
  ep_api.set<ep_slot::EpGraphSupportInfo_LookUpKernel>([](Answer& answer, const OrtNode& node) {
    answer.require_own(node);
    const auto kernel = answer.kernels.find(&node);
    return kernel != answer.kernels.end() ? &kernel->second->definition : nullptr;
  });
}

}  // namespace sardonyx::plugin
