#include "providers/selection/chain.h"

#include <algorithm>

#include "providers/cpu/cpu_provider.h"
#include "providers/partition/copies.h"
#include "providers/partition/regions.h"
#include "providers/selection/failure.h"
#include "tensor/device_queues.h"

namespace sardonyx {
namespace {

std::unique_ptr<Provider> start(const ProviderChain::Link& link, const Options& options, const Log& log) {
  try {
    return link.factory->create(link.choice, options, log);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) throw;
    throw ProviderFailure(link.choice.name, "failed to start", error.what());
  }
}

/// Lowering may have added nodes, or inlined them from a branch.
void place_the_rest(Graph& graph, const Provider& cpu) {
  for (Node* node = graph.first(); node != nullptr; node = node->next) {
    if (node->provider == nullptr) node->provider = &cpu;
    if (node->provider != &cpu) continue;
    for (const Subgraph& subgraph : node->subgraphs) place_the_rest(*subgraph.graph, cpu);
  }
}

void open_regions(Graph& graph, const Provider& cpu) {
  for (Node* node : graph.nodes()) {
    if (node->erased) continue;
    if (node->provider == &cpu) {
      for (const Subgraph& subgraph : node->subgraphs) open_regions(*subgraph.graph, cpu);
    } else if (is_region(*node) && node->provider->runs_node_by_node(*node)) {
      dissolve_region(graph, *node);
    }
  }
}

}  // namespace

ProviderChain::ProviderChain(std::vector<Link> links, const Options& options, const Log& log) {
  for (const Link& link : links) choices_.push_back(link.choice);
  if (links.empty() || links.back().choice.name != kCpuProviderName)
    links.push_back({{std::string(kCpuProviderName)}, find_provider_factory(kCpuProviderName)});
  for (const Link& link : links) {
    factories_.push_back(link.factory);
    providers_.push_back(start(link, options, log));
  }
}

void ProviderChain::survey(const PlainModel& plain) const {
  for (size_t i = 0; i < accelerators().size(); ++i) {
    const auto taken = [&](const Node& node) {
      // What a composite expands to is not known yet, so the provider that is preferred gets its chance.
      const auto wants_it = [&](const std::unique_ptr<Provider>& earlier) {
        return !earlier->decides_in_survey() &&
               (node.op->has(kComposite) || !blaming(*earlier, [&] { return earlier->decline(node); }));
      };
      return node.provider != nullptr || std::ranges::any_of(accelerators().first(i), wants_it);
    };
    if (providers_[i]->decides_in_survey())
      blaming(*providers_[i], [&] { providers_[i]->survey(plain, taken); });
  }
}

Placement ProviderChain::place(Graph& graph) const {
  const Candidates candidates{accelerators(), cpu(), choices_.size() == providers_.size()};
  return describe_placement(graph, assign_providers(graph, candidates), candidates);
}

void ProviderChain::lower(Graph& graph, Optimizer& optimizer) const {
  for (const auto& provider : accelerators()) blaming(*provider, [&] { provider->lower(graph, optimizer); });
  place_the_rest(graph, cpu());
  cpu().lower(graph, optimizer);
  place_the_rest(graph, cpu());
}

void ProviderChain::connect(Graph& graph) const {
  if (!kHasDevices || is_cpu_alone()) return;
  open_regions(graph, cpu());
  if (std::ranges::any_of(accelerators(), [](const auto& provider) { return provider->memory() != nullptr; }))
    insert_copies(graph, cpu());
}

void ProviderChain::add_queues(DeviceQueues& queues, const Workspace& caller) const {
  for (const auto& provider : accelerators()) {
    if (const std::shared_ptr<DeviceMemory> memory = kHasDevices ? provider->memory() : nullptr)
      memory->blaming([&] { queues.add(memory, provider->make_queue(caller)); });
  }
}

void ProviderChain::blaming_devices(std::string_view happened, FunctionRef<void()> use) const {
  if (!kHasDevices) return use();
  try {
    use();
  } catch (const DeviceFailure& failure) {
    for (const auto& provider : accelerators()) {
      const std::shared_ptr<DeviceMemory> memory = provider->memory();
      if (memory && memory->provider() == failure.provider)
        throw ProviderFailure(provider->name(), happened, failure.what());
    }
    throw;
  }
}

std::unique_ptr<Kernel> ProviderChain::compile(Node& node) const {
  return node.provider == &cpu() ? cpu().compile(node) : compile_with_blame(*node.provider, node);
}

}  // namespace sardonyx
