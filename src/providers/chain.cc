#include "providers/chain.h"

#include <algorithm>

#include "providers/cpu/cpu_provider.h"

namespace sardonyx {
ProviderChain::ProviderChain(std::span<const ProviderChoice> wanted, const Log& log) {
  const ProviderChoice cpu{std::string(kCpuProviderName)};
  if (wanted.empty()) wanted = {&cpu, 1};
  for (const ProviderChoice& choice : wanted) {
    const SharedFactory factory = find_provider_factory(choice.name);
    if (!factory) {
      const std::vector<std::string> names = provider_names();
      const std::string problem =
          format("The provider '{}' is not available; this build has {}.", choice.name, names);
      if (&choice == &wanted.back() && providers_.empty()) {
        fail(ErrorCode::kProviderFailure, "{} To fall back on the CPU, list '{}' after it.", problem,
             kCpuProviderName);
      }
      log.warning("{} The other providers listed are used instead.", problem);
    } else if (std::ranges::find(choices_, choice.name, &ProviderChoice::name) == choices_.end()) {
      providers_.push_back(factory->create(choice, {}, log));
      choices_.push_back(choice);
    }
  }
}

void ProviderChain::place(Graph& graph, std::string& unplaced) const {
  for (Node* node = graph.first(); node != nullptr; node = node->next) {
    std::vector<std::string> reasons;
    for (auto provider = providers_.begin(); provider != providers_.end() && node->provider == nullptr;
         ++provider) {
      if (const auto reason = (*provider)->decline(*node)) {
        reasons.push_back(format("{}: {}", (*provider)->name(), *reason));
      } else {
        node->provider = provider->get();
      }
    }
    if (node->provider == nullptr) unplaced += format("\n  {} ({})", to_text(*node), reasons);
    for (const Subgraph& subgraph : node->subgraphs) place(*subgraph.graph, unplaced);
  }
}

void ProviderChain::place(Graph& graph) const {
  std::string unplaced;
  place(graph, unplaced);
  if (!unplaced.empty())
    fail(ErrorCode::kNotImplemented, "no provider listed can run these nodes:{}", unplaced);
}

void ProviderChain::lower(Graph& graph, Optimizer& optimizer) const {
  for (const auto& provider : providers_) provider->lower(graph, optimizer);
  place(graph);  // Lowering may have inlined nodes from a branch.
}

}  // namespace sardonyx
