#include "providers/cpu/cpu_provider.h"

#include "optimize/optimizer.h"
#include "providers/cpu/channels_last.h"
#include "providers/cpu/half_caches.h"
#include "providers/cpu/half_weights.h"
#include "providers/cpu/paired_products.h"
#include "providers/cpu/rows/skipping.h"
#include "providers/cpu/tied_embeddings.h"
#include "providers/widen_halves.h"
#include "sardonyx/session.h"

namespace sardonyx {
namespace {

/// Runs each node on its operator's own kernel.
class CpuProvider final : public Provider {
 public:
  std::string_view name() const override { return kCpuProviderName; }

  std::optional<std::string> decline(const Node& /*node*/) const override { return std::nullopt; }

  void lower(Graph& graph, Optimizer& optimizer) const override {
    // A cast between halves and floats may have hidden a fusion.
    if (widen_halves(graph, *this, optimizer, has_half_products())) optimizer.optimize(graph, Stage::kFuse);
    const ChannelsLastConvolutions convolutions{
        .floats = optimizer.level() == OptimizationLevel::kAll && optimizer.allows(kChannelsLastRewrite),
        .bytes = optimizer.level() == OptimizationLevel::kAll && optimizer.allows(kByteChannelsLastRewrite)};
    if (convolutions.floats || convolutions.bytes) {
      use_channels_last(graph, *this, convolutions);
      optimizer.settle(graph, Stage::kFuse);
    }
    keep_caches_half(graph);
    if (optimizer.level() >= OptimizationLevel::kExtended && optimizer.allows(kRowSkippingRewrite))
      skip_unused_rows(graph, optimizer);
    optimizer.settle(graph, Stage::kGather);
    if (has_half_products()) use_half_products(graph, optimizer);
    if (optimizer.allows(kTiedEmbeddingsRewrite)) share_tied_embeddings(graph, optimizer);
    use_paired_products(graph, optimizer);
  }

  std::unique_ptr<Kernel> compile(Node& node) const override { return node.take_kernel(); }
};

class CpuFactory final : public ProviderFactory {
 public:
  std::string_view name() const override { return kCpuProviderName; }
  bool may_serve(DeviceType type) const override { return type == DeviceType::kCpu; }

  Offer offer(std::span<const HardwareDevice> hardware) const override {
    return {{{.provider = {},
              .provider_vendor = "Sardonyx",
              .hardware = hardware.front(),
              .metadata = {{"version", std::string(version())}}}}};
  }

  /// ONNX Runtime's options for it tune an arena that Sardonyx does not have, so they are ignored.
  std::unique_ptr<Provider> create(const ProviderChoice& /*choice*/, const Options& /*session*/,
                                   const Log& /*log*/) const override {
    return std::make_unique<CpuProvider>();
  }
};

}  // namespace

std::shared_ptr<const ProviderFactory> make_cpu_factory() { return std::make_shared<CpuFactory>(); }

}  // namespace sardonyx
