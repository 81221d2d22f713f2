#pragma once

#include <memory>
#include <string>
#include <vector>

#include "c_api/custom_ops/overload.h"
#include "sardonyx/options.h"

namespace sardonyx::custom_ops {

struct Domain {
  /// Empty for ONNX's own.
  std::string name;
  std::vector<Overload> overloads = {};
};

/// As in ONNX Runtime, what is added to the domain later counts too.
void add_domain(Options& options, std::shared_ptr<const Domain> domain);

}  // namespace sardonyx::custom_ops
