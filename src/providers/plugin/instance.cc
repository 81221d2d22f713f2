#include "providers/plugin/instance.h"

#include "c_api/session.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/factory.h"

namespace sardonyx::plugin {

Instance::Instance(OrtEpFactory& factory, std::vector<const OrtHardwareDevice*> hardware,
                   std::vector<const OrtKeyValuePairs*> metadata, Options options, Log log)
    : hardware_(std::move(hardware)),
      metadata_(std::move(metadata)),
      options_{std::move(options)},
      logger_{std::move(log)},
      provider_(nullptr, {&factory}) {
  OrtEp* made = nullptr;
  const auto create = [&] {
    return factory.create_provider(&factory, hardware_.data(), metadata_.data(), hardware_.size(), &options_,
                                   &logger_, &made);
  };
  call_plugin("CreateEp", create, true);
  if (made == nullptr) fail(ErrorCode::kProviderFailure, "the plugin's CreateEp made no provider");
  provider_.reset(made);
  require_hostable();
  if (const auto ask = since(24, *made, &OrtEp::runs_concurrently))
    call_plugin("IsConcurrentRunSupported", [&] { return ask(made, &runs_concurrently_); });
}

void Instance::require_hostable() const {
  OrtEp& ep = *provider_;
  const auto refuse = [](std::string_view reason) {
    fail(ErrorCode::kNotImplemented, "the plugin {}. Use it with ONNX Runtime", reason);
  };
  if (since(kCompilingVersion, ep, &OrtEp::capability) == nullptr)
    refuse("has no GetCapability, which plugins have from ONNX Runtime 1.23 on");
  if (ep.compile == nullptr || ep.release_compiled == nullptr)
    refuse("has a kernel registry and no Compile, and Sardonyx hosts only plugins that compile subgraphs");
  auto layout = OrtEpDataLayout::kChannelsFirst;
  if (ep.preferred_layout != nullptr)
    call_plugin("GetPreferredDataLayout", [&] { return ep.preferred_layout(&ep, &layout); });
  if (layout != OrtEpDataLayout::kChannelsFirst)
    refuse("wants its graphs converted to the NHWC layout, which Sardonyx does not do for plugins");
  const OrtMemoryDevice* memory = nullptr;
  if (const auto ask = since(27, ep, &OrtEp::default_memory))
    call_plugin("GetDefaultMemoryDevice", [&] { return ask(&ep, &memory); });
  if (memory != nullptr && !is_reachable(memory)) refuse(kNeedsDeviceMemory);
}

void Instance::compute(OrtNodeComputeInfo& compiled, void* state, OrtKernelContext& context) {
  OrtEp& ep = *provider_;
  std::unique_lock turn(turn_, std::defer_lock);
  if (!runs_concurrently_ || !is_initialized_) turn.lock();
  if (!is_initialized_) {
    if (const auto notify = since(27, ep, &OrtEp::on_initialized))
      call_plugin("OnSessionInitializationEnd", [&] { return notify(&ep); });
    is_initialized_ = true;
  }
  if (runs_concurrently_ && turn.owns_lock()) turn.unlock();

  const OrtRunOptions options;
  const auto end_run = [&] {
    return ep.on_run_end != nullptr ? ep.on_run_end(&ep, &options, true) : nullptr;
  };
  if (ep.on_run_start != nullptr) call_plugin("OnRunStart", [&] { return ep.on_run_start(&ep, &options); });
  try {
    call_plugin("Compute", [&] { return compiled.compute(&compiled, state, &context); }, true);
  } catch (const Error&) {
    const c_api::OwnedStatus second_failure(end_run());
    throw;
  }
  call_plugin("OnRunEnd", end_run);
}

}  // namespace sardonyx::plugin
