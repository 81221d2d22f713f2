#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/log.h"
#include "providers/registry.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// A session's providers, in order of preference.
class ProviderChain {
 public:
  /// A provider that is missing is an error, unless another is listed after it: then it is logged and
  /// skipped.
  ProviderChain(std::span<const ProviderChoice> wanted, const Log& log);

  const std::vector<ProviderChoice>& choices() const { return choices_; }

  /// Gives each node to the first provider that can run it. Throws an error that lists the nodes that none
  /// can.
  void place(Graph& graph) const;
  void lower(Graph& graph, Optimizer& optimizer) const;

 private:
  void place(Graph& graph, std::string& unplaced) const;

  std::vector<ProviderChoice> choices_;
  std::vector<std::unique_ptr<Provider>> providers_;
};

}  // namespace sardonyx
