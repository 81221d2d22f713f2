#include "providers/plugin/plugin_provider.h"

#include <algorithm>
#include <unordered_set>

#include "c_api/arguments.h"
#include "onnx/model.h"
#include "providers/partition/regions.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/region_kernel.h"
#include "providers/plugin/slots.h"

struct OrtKernelDef;

/// A plugin's answer to `GetCapability`.
struct OrtEpGraphSupportInfo {
  struct Group {
    std::vector<const OrtNode*> nodes;
    bool drops_constants;
  };

  const OrtGraph& graph;
  std::vector<Group> groups = {};
  /// Those that it would run with kernels of a registry.
  std::vector<const OrtNode*> single_nodes = {};

  void require_own(const OrtNode& node) const {
    sardonyx::require(node.graph == &graph, "The node '{}' does not belong to the graph on offer.",
                      node.name);
  }
};

namespace sardonyx::plugin {
namespace {

class PluginProvider final : public Provider {
 public:
  PluginProvider(std::string name, std::unique_ptr<Instance> instance)
      : name_(std::move(name)), instance_(std::move(instance)) {}

  std::string_view name() const override { return name_; }
  bool decides_in_survey() const override { return true; }

  void survey(const PlainModel& plain, FunctionRef<bool(const Node&)> taken) override {
    model_ = std::make_unique<ViewedModel>(plain);
    // Views point into the graphs, so nothing moves until every graph has been offered.
    std::vector<Claim> claims;
    offer(plain.model.graph, model_->metadata.graph_name, nullptr, taken, claims);
    for (const Claim& claim : claims) {
      for (const Node* region : gather_regions(*claim.graph, *this, claim.nodes))
        regions_[&region->subgraph("body")] = {regions_.size(), claim.drops_constants};
    }
  }

  std::optional<std::string> decline(const Node& node) const override {
    const auto reason = reasons_.find(name_of(node));
    return reason != reasons_.end() ? reason->second : "the plugin does not claim it";
  }

  void lower(Graph& /*graph*/, Optimizer& /*optimizer*/) const override {}

  std::unique_ptr<Kernel> compile(Node& node) const override {
    const Graph& body = node.subgraph("body");
    const Region& region = regions_.at(&body);
    OrtGraph view(*model_, fused_name(body, region.number), body);
    return compile_region(*instance_, view, region.drops_constants);
  }

 private:
  struct Claim {
    Graph* graph;
    std::vector<Node*> nodes;
    bool drops_constants;
  };
  struct Region {
    size_t number;
    bool drops_constants;
  };

  /// Offers a graph, and then the subgraphs of the nodes that nobody has taken.
  void offer(Graph& graph, const std::string& graph_name, const OrtNode* owner,
             FunctionRef<bool(const Node&)> taken, std::vector<Claim>& claims) {
    OrtGraph view(*model_, graph_name, graph, owner);
    if (view.nodes.empty()) return;
    std::unordered_set<const OrtNode*> placed;
    for (OrtNode& node : view.nodes) {
      const Provider* holder = node.source->provider;
      if (holder != nullptr || taken(*node.source)) {
        node.provider = holder != nullptr ? holder->name() : "an earlier provider";
        placed.insert(&node);
      } else if (!node.disguised_because.empty()) {
        reasons_[name_of(*node.source)] = node.disguised_because;
      }
    }
    OrtEp& provider = instance_->provider();
    OrtEpGraphSupportInfo answer{view};
    call_plugin("GetCapability", [&] { return provider.capability(&provider, &view, &answer); });
    for (const OrtNode* node : answer.single_nodes)
      reasons_[name_of(*node->source)] =
          "the plugin runs it with a kernel registry, which Sardonyx does not host";
    for (const OrtEpGraphSupportInfo::Group& group : answer.groups) {
      Claim claim{&graph, {}, group.drops_constants};
      std::unordered_set<const Node*> members;
      for (const OrtNode* node : group.nodes) {
        if (node->disguised_because.empty() && !placed.contains(node)) members.insert(node->source);
      }
      leave_out_container_makers(view, members);
      for (const OrtNode& node : view.nodes) {
        if (members.contains(node.source) && placed.insert(&node).second) claim.nodes.push_back(node.source);
      }
      if (!claim.nodes.empty()) claims.push_back(std::move(claim));
    }
    for (const OrtNode& node : view.nodes) {
      if (placed.contains(&node)) continue;
      for (const Subgraph& subgraph : node.source->subgraphs)
        offer(*subgraph.graph, subgraph.name, &node, taken, claims);
    }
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
      reasons_[name_of(*node)] = "a plugin can return only tensors";
    }
  }

  /// Plugins name cache entries by it, so it stays the same for one model and differs between models.
  std::string fused_name(const Graph& body, size_t number) const {
    return format("{}_{}_{}", name_, std::hash<std::string>()(model_->path + to_text(body)), number);
  }

  std::string name_;
  std::unique_ptr<Instance> instance_;
  std::unique_ptr<ViewedModel> model_;
  std::unordered_map<const Graph*, Region> regions_;  // By body.
  std::unordered_map<std::string, std::string> reasons_;
};

}  // namespace

std::unique_ptr<Provider> make_plugin_provider(std::string name, std::unique_ptr<Instance> instance) {
  return std::make_unique<PluginProvider>(std::move(name), std::move(instance));
}

void set_claim_slots(c_api::Table& ep_api) {
  ep_api.set<ep_slot::EpGraphSupportInfo_AddNodesToFuse>([](OrtEpGraphSupportInfo& answer,
                                                            const OrtNode* const* first, size_t count,
                                                            const OrtNodeFusionOptions* options) {
    require(count > 0, "A group must have at least one node.");
    const std::span nodes = c_api::array_without_nulls(first, count, "nodes");
    for (const OrtNode* node : nodes) answer.require_own(*node);
    answer.groups.push_back({{nodes.begin(), nodes.end()}, options != nullptr && options->drops_constants});
  });
  ep_api.set<ep_slot::EpGraphSupportInfo_AddSingleNode>(
      [](OrtEpGraphSupportInfo& answer, const OrtNode& node) {
        answer.require_own(node);
        answer.single_nodes.push_back(&node);
      });
  ep_api.set<ep_slot::EpGraphSupportInfo_LookUpKernel>(
      [](OrtEpGraphSupportInfo& answer, const OrtNode& node) -> const OrtKernelDef* {
        answer.require_own(node);
        answer.single_nodes.push_back(&node);
        return nullptr;
      });
}

}  // namespace sardonyx::plugin
