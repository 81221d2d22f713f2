#include "providers/plugin/plugin_provider.h"

#include <algorithm>

#include "base/os/text.h"
#include "onnx/model.h"
#include "providers/partition/regions.h"
#include "providers/plugin/claims.h"
#include "providers/plugin/context_files.h"
#include "providers/plugin/region_kernel.h"
#include "session/config/config.h"

namespace sardonyx::plugin {
namespace {

class PluginProvider final : public Provider {
 public:
  explicit PluginProvider(std::unique_ptr<Instance> instance) : instance_(std::move(instance)) {}

  std::string_view name() const override { return instance_->factory().name(); }
  bool decides_in_survey() const override { return true; }

  void survey(const PlainModel& plain, FunctionRef<bool(const Node&)> taken) override {
    require_context_files_inside(plain, instance_->options());
    model_ = std::make_unique<ViewedModel>(plain);
    require_compatible();
    claims_ = ask_for_claims(*instance_, *model_, plain.model.graph, taken);
    const bool saves = config_flag(instance_->options(), keys::kWritesContext);
    bool loads = false;
    for (const Claims::Group& group : claims_.groups) {
      for (const Node* node : group.nodes) loads = loads || node->op->name == "EPContext";
      for (const Node* region : gather_regions(*group.graph, *this, group.nodes)) {
        if (!group.is_fused) continue;
        const Graph& body = region->subgraph("body");
        positions_[&body] = fused_.size();
        fused_.push_back({&body, fused_name(body, fused_.size()), group.drops_constants});
      }
    }
    // Contexts may refer to each other. Any other region waits until the model is known to load.
    if (fused_.empty() || (!saves && !loads)) return;
    compile_regions(*instance_, *model_, fused_);
    OrtEp& provider = instance_->provider();
    if (!saves || provider.compatibility == nullptr) return;
    const OrtGraph view(*model_, model_->metadata.graph_name, plain.model.graph);
    if (const char* note = provider.compatibility(&provider, &view)) compatibility_ = note;
  }

  std::optional<std::string> decline(const Node& node) const override {
    const auto reason = claims_.reasons.find(name_of(node));
    return reason != claims_.reasons.end() ? reason->second : "the plugin does not claim it";
  }

  void lower(Graph& /*graph*/, Optimizer& /*optimizer*/) const override {}
  bool runs_node_by_node(const Node& region) const override { return fused(region) == nullptr; }

  std::unique_ptr<Kernel> compile(Node& node) const override {
    if (const RegisteredOp* op = RegisteredOp::of(node)) return op->make_kernel();
    if (!is_region(node)) return node.take_kernel();
    FusedRegion& region = *fused(node);
    if (!region.kernel) compile_regions(*instance_, *model_, {&region, 1});
    return std::move(region.kernel);
  }

  std::shared_ptr<DeviceMemory> memory() const override { return instance_->memory(); }
  std::unique_ptr<DeviceQueue> make_queue(const Workspace& /*caller*/) const override {
    return instance_->make_queue();
  }
  bool reads_on_host(const Node& node, size_t input) const override {
    const RegisteredOp* op = RegisteredOp::of(node);
    return op != nullptr ? op->reads_on_host(input) : node.op->has(kView);
  }
  bool writes_on_host(const Node& node, size_t output) const override {
    const RegisteredOp* op = RegisteredOp::of(node);
    return op != nullptr && op->writes_on_host(output);
  }

  SavedRegion saved_form(const Node& region) const {
    return {fused(region) != nullptr ? fused(region)->context.get() : nullptr, compatibility_};
  }

 private:
  FusedRegion* fused(const Node& region) const {
    const auto position = positions_.find(&region.subgraph("body"));
    return position != positions_.end() ? &fused_[position->second] : nullptr;
  }

  /// Plugins name cache entries by it, so it stays the same for one model and differs between models.
  std::string fused_name(const Graph& body, size_t number) const {
    return format("{}_{}_{}", name(), std::hash<std::string>()(to_utf8(model_->path) + to_text(body)),
                  number);
  }

  void require_compatible() const {
    using enum OrtCompiledModelCompatibility;
    const auto note = model_->metadata.custom.find(format("{}{}", kCompatibilityKey, name()));
    if (note == model_->metadata.custom.end()) return;
    const auto verdict = instance_->factory().judge(instance_->hardware(), note->second.c_str());
    if (verdict == kUnsupported ||
        (verdict == kPrefersRecompiling && config_flag(instance_->options(), keys::kOptimalContextOnly))) {
      fail(ErrorCode::kProviderFailure,
           "the model was compiled for '{}', which does not suit this device. Compile the original model "
           "again",
           note->second);
    }
    if (verdict != kPrefersRecompiling) return;
    instance_->host()->logger.log.warning(
        "The model was compiled for '{}'. {} would run it better if the original model were compiled again.",
        note->second, name());
  }

  std::unique_ptr<Instance> instance_;
  std::unique_ptr<ViewedModel> model_;
  Claims claims_;
  /// Each holds its kernel until `compile` takes that.
  mutable std::vector<FusedRegion> fused_;
  std::unordered_map<const Graph*, size_t> positions_;  // By body.
  std::string compatibility_;
};

}  // namespace

std::unique_ptr<Provider> make_plugin_provider(std::unique_ptr<Instance> instance) {
  return std::make_unique<PluginProvider>(std::move(instance));
}

SavedRegion saved_form_of(const Node& region) {
  const auto* provider = dynamic_cast<const PluginProvider*>(region.provider);
  return provider != nullptr ? provider->saved_form(region) : SavedRegion();
}

}  // namespace sardonyx::plugin
