#pragma once

#include <memory>

#include "onnx/custom_reader.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// What `Options::custom_operators` points to. src/c_api/custom_ops implements it.
class CustomOperators {
 public:
  virtual ~CustomOperators() = default;

  /// For one load of a model with these options.
  virtual std::shared_ptr<onnx::CustomReader> reader_for(const Options& options) const = 0;
};

}  // namespace sardonyx
