#pragma once

#include <span>
#include <vector>

#include "c_api/hosting/kernel_context.h"
#include "c_api/hosting/kernel_info.h"
#include "graph/kernel.h"
#include "providers/plugin/instance.h"

struct OrtValueInfo;

namespace sardonyx::plugin {

/// Null stands for a value that is left out.
std::vector<OrtKernelInfo::Port> ports_of(std::span<const OrtValueInfo* const> values);

/// A step that a plugin computes. The plugin shapes the outputs, and is held to what was inferred of them.
class PluginKernel : public Kernel {
 public:
  PluginKernel(Instance& instance, std::vector<OrtKernelInfo::Port> outputs);

  void infer(Inference& node) const final;
  void run(Binding* binding, const Args& args) const final;

 protected:
  Instance& instance() const { return instance_; }
  OrtKernelContext::Constants& constants() { return constants_; }

 private:
  virtual OrtStatus* compute(OrtKernelContext& context) const = 0;

  Instance& instance_;
  OrtKernelContext::Constants constants_;
  std::vector<OrtKernelInfo::Port> outputs_;
  std::vector<ElementType> output_elements_;
};

}  // namespace sardonyx::plugin
