#include "providers/plugin/plugin_kernel.h"

#include <algorithm>

#include "graph/run_context.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/graph_view.h"
#include "tensor/device_queues.h"

namespace sardonyx::plugin {
namespace {

bool admits(const OrtTensorTypeAndShapeInfo& inferred, const Shape& shape) {
  const auto fits = [](int64_t expected, int64_t size) { return expected < 0 || expected == size; };
  return !inferred.has_shape || std::ranges::equal(inferred.sizes, shape, fits);
}

}  // namespace

std::vector<OrtKernelInfo::Port> ports_of(std::span<const OrtValueInfo* const> values) {
  std::vector<OrtKernelInfo::Port> ports(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != nullptr) ports[i] = {values[i]->name, values[i]->type.tensor};
  }
  return ports;
}

PluginKernel::PluginKernel(Instance& instance, std::vector<OrtKernelInfo::Port> outputs)
    : instance_(instance), outputs_(std::move(outputs)) {
  for (const OrtKernelInfo::Port& output : outputs_) output_elements_.push_back(output.type.element);
}

void PluginKernel::infer(Inference& node) const {
  for (int i = 0; i < node.output_count(); ++i)
    node.output(i) = Type::tensor(i < std::ssize(outputs_) ? output_elements_[i] : ElementType::kUndefined);
}

void PluginKernel::run(Binding* /*binding*/, const Args& args) const {
  bool writes_on_host = false;
  instance_.compute(args, [&](OrtSyncStream* stream) {
    OrtKernelContext context(args, *instance_.host(), output_elements_, &constants_, stream);
    context.compute([&] { call_plugin("Compute", [&] { return compute(context); }, true); });
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      const auto& [name, type] = outputs_[i];
      const Shape* shape = context.shape_of_output(i);
      if (shape == nullptr && args.wants_output(i))
        fail(ErrorCode::kProviderFailure, "the plugin did not make '{}'", name);
      if (shape == nullptr) continue;
      if (!admits(type, *shape)) {
        fail(ErrorCode::kProviderFailure, "the plugin gave '{}' the shape {}, but it has the shape {}", name,
             *shape, type.sizes);
      }
      writes_on_host = writes_on_host || args.output(i).space().is_host();
    }
  });
  // The device may still be writing what the host reads next.
  if (writes_on_host && instance_.memory()) args.context().devices->finish();
}

}  // namespace sardonyx::plugin
