#include "providers/cpu/cpu_provider.h"

#include "optimize/optimizer.h"
#include "providers/cpu/channels_last.h"

namespace sardonyx {
namespace {

/// Runs each node on its operator's own kernel.
class CpuProvider final : public Provider {
 public:
  std::string_view name() const override { return kCpuProviderName; }

  std::optional<std::string> decline(const Node& /*node*/) const override { return std::nullopt; }

  void lower(Graph& graph, Optimizer& optimizer) const override {
    if (optimizer.level() == OptimizationLevel::kAll && optimizer.allows(kChannelsLastRewrite)) {
      use_channels_last(graph, *this);
      optimizer.settle(graph, Stage::kFuse);
    }
    optimizer.settle(graph, Stage::kGather);
  }

  std::unique_ptr<Kernel> compile(Node& node) const override { return node.take_kernel(); }
};

}  // namespace

std::unique_ptr<Provider> make_cpu_provider(const ProviderChoice& /*choice*/) {
  return std::make_unique<CpuProvider>();
}

}  // namespace sardonyx
