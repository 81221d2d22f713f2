#include "providers/plugin/instance.h"

#include <optional>

#include "c_api/session.h"
#include "graph/run_context.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/memory.h"
#include "providers/plugin/stream.h"
#include "tensor/device_queues.h"

namespace sardonyx::plugin {

/// From `OnRunStart` to `OnRunEnd`.
class Instance::Run {
 public:
  explicit Run(Instance& instance) : instance_(instance), turn_(instance.turn_, std::defer_lock) {
    OrtEp& ep = instance.provider();
    if (!instance.runs_concurrently_ || !instance.is_initialized_) turn_.lock();
    const auto lock = instance.exclusive();
    if (!instance.is_initialized_) {
      if (const auto notify = since(27, ep, &OrtEp::on_initialized))
        call_plugin("OnSessionInitializationEnd", [&] { return notify(&ep); });
      instance.is_initialized_ = true;
    }
    if (instance.runs_concurrently_ && turn_.owns_lock()) turn_.unlock();
    if (ep.on_run_start != nullptr)
      call_plugin("OnRunStart", [&] { return ep.on_run_start(&ep, &options_); });
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  ~Run() {
    try {
      end();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run has failed already.
    }
  }

  void end() {
    OrtEp& ep = instance_.provider();
    if (std::exchange(has_ended_, true) || ep.on_run_end == nullptr) return;
    const auto lock = instance_.exclusive();
    call_plugin("OnRunEnd", [&] { return ep.on_run_end(&ep, &options_, true); });
  }

 private:
  Instance& instance_;
  std::unique_lock<std::mutex> turn_;
  OrtRunOptions options_;
  bool has_ended_ = false;
};

/// One caller's runs, on a stream of its own if the plugin has streams.
class Instance::Queue final : public DeviceQueue {
 public:
  explicit Queue(Instance& instance) : instance_(instance) {
    const auto lock = instance.exclusive();
    stream_ = Stream::create(instance.factory_.abi(), &instance.provider(), *instance.given_->host.device);
  }

  ~Queue() override {
    try {
      if (run_) finish();
      if (run_) end_run();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run has failed already.
    }
  }

  OrtSyncStream* stream() const { return stream_.get(); }

  void start_run() override { run_.emplace(instance_); }

  void end_run() override {
    const auto lock = instance_.exclusive();
    if (stream_) stream_->end_run();
    run_->end();
    run_.reset();
  }

  void copy(const Tensor& from, Tensor& to) override {
    const auto lock = instance_.exclusive();
    copy_through(*instance_.transfer_, from, to, stream_.get());
  }

  void finish() override {
    const auto lock = instance_.exclusive();
    if (stream_) return stream_->wait();
    OrtEp& ep = instance_.provider();
    if (const auto synchronize = since(25, ep, &OrtEp::synchronize))
      call_plugin("Sync", [&] { return synchronize(&ep); });
  }

 private:
  Instance& instance_;
  std::unique_ptr<Stream> stream_;
  std::optional<Run> run_;
};

Instance::Instance(const PluginFactory& factory, const std::vector<const PluginDevice*>& devices,
                   Options options, Log log)
    : factory_(factory),
      given_(
          std::make_shared<Given>(Given{{}, {}, {options}, {{std::move(log)}, std::move(options.config)}})) {
  for (const PluginDevice* device : devices) {
    given_->hardware.push_back(device->given);
    given_->metadata.push_back(&device->metadata);
  }
  std::unique_lock lock(*factory.calls(), std::defer_lock);
  if (devices.front()->own_memory() != nullptr) lock.lock();
  create_provider();
  ask_for_needs();
  open_memory(*devices.front());
}

void Instance::create_provider() {
  OrtEpFactory& factory = *factory_.abi();
  OrtEp* made = nullptr;
  const auto create = [&] {
    return factory.create_provider(&factory, given_->hardware.data(), given_->metadata.data(),
                                   given_->hardware.size(), &given_->options, &given_->host.logger, &made);
  };
  call_plugin("CreateEp", create, true);
  if (made == nullptr) fail(ErrorCode::kProviderFailure, "the plugin's CreateEp made no provider");
  // Tensors that its allocators have made may outlive the session.
  provider_.reset(made, [factory = factory_.abi(), calls = factory_.calls(), given = given_](OrtEp* last) {
    const std::scoped_lock lock(*calls);
    factory->release_provider(factory.get(), last);
  });
  given_->host.provider = made;
}

void Instance::ask_for_needs() {
  OrtEp& ep = *provider_;
  if (since(kCompilingVersion, ep, &OrtEp::capability) == nullptr) {
    fail(ErrorCode::kNotImplemented,
         "the plugin has no GetCapability, which plugins have from ONNX Runtime 1.23 on. Upgrade it");
  }
  if (const auto ask = since(24, ep, &OrtEp::registry))
    call_plugin("GetKernelRegistry", [&] { return ask(&ep, &registry_); });
  if (registry_ == nullptr && !compiles())
    fail(ErrorCode::kProviderFailure, "the plugin has neither Compile nor a kernel registry");
  if (const auto ask = since(26, ep, &OrtEp::captures_graphs); ask != nullptr && ask(&ep)) {
    fail(ErrorCode::kNotImplemented,
         "the plugin's options turn graph capture on, and Sardonyx replays no graphs. Turn it off");
  }
  if (ep.preferred_layout != nullptr)
    call_plugin("GetPreferredDataLayout", [&] { return ep.preferred_layout(&ep, &layout_); });
  if (const auto ask = since(24, ep, &OrtEp::runs_concurrently))
    call_plugin("IsConcurrentRunSupported", [&] { return ask(&ep, &runs_concurrently_); });
}

void Instance::open_memory(const PluginDevice& device) {
  c_api::KernelHost& host = given_->host;
  const OrtMemoryInfo* own = device.own_memory();
  const OrtMemoryDevice* chosen = nullptr;
  if (const auto ask = since(27, *provider_, &OrtEp::default_memory))
    call_plugin("GetDefaultMemoryDevice", [&] { return ask(provider_.get(), &chosen); });
  if (chosen != nullptr && c_api::is_host_memory(as_info(chosen))) {
    own = nullptr;
  } else if (chosen != nullptr && (own == nullptr || !c_api::is_same_place(*own, as_info(chosen)))) {
    fail(ErrorCode::kProviderFailure,
         "the plugin's provider computes in '{}', which its device does not list", as_info(chosen).name);
  }
  if (own != nullptr) transfer_ = create_transfer(factory_.abi(), provider_);

  std::shared_ptr<OrtAllocator> for_tensors;
  std::shared_ptr<OrtAllocator> for_weights;
  for (const OrtMemoryInfo& info : device.memories) {
    const std::shared_ptr<OrtAllocator> allocator = create_allocator(factory_.abi(), provider_, info);
    if (!allocator) continue;
    allocators_.push_back(allocator);
    const bool is_for_weights = info.allocator_type == OrtAllocatorType::kReadOnly;
    if (!is_for_weights) host.allocators.emplace_back(info, allocator.get());
    if (own != nullptr && c_api::is_same_place(info, *own))
      (is_for_weights ? for_weights : for_tensors) = allocator;
  }
  if (own == nullptr) return;
  if (!for_tensors) fail(ErrorCode::kProviderFailure, "the plugin has no allocator for '{}'", own->name);
  if (!for_weights) for_weights = for_tensors;
  host.device = *own;
  weight_allocator_ = for_weights.get();
  const std::string name(factory_.name());
  weight_memory_ = make_memory(name, *own, for_weights, transfer_, factory_.calls());
  // The factory's memory is common to all sessions, so that their tensors pass from one to another.
  memory_ = factory_.shared_memory(*own);
  if (!memory_) memory_ = make_memory(name, *own, for_tensors, transfer_, factory_.calls());
}

std::unique_ptr<DeviceQueue> Instance::make_queue() { return std::make_unique<Queue>(*this); }

std::shared_ptr<const OrtValue> Instance::weight(const Tensor& constant, bool on_host) {
  on_host = on_host || !memory_ || constant.type() == ElementType::kString;
  std::weak_ptr<const OrtValue>& known =
      weights_[{constant.raw_data(), constant.type(), constant.shape(), on_host}];
  if (std::shared_ptr<const OrtValue> shared = known.lock()) return shared;
  Tensor copy;
  if (on_host) {
    copy = constant.clone();
  } else {
    const std::shared_ptr<void> bytes = weight_memory_->allocate(weight_memory_->bytes_for(constant));
    copy = Tensor::borrow(constant.type(), constant.shape(), bytes.get(), bytes).in_space(memory_->space());
    const auto lock = exclusive();
    if (constant.size() > 0) copy_through(*transfer_, constant, copy, nullptr);
  }
  auto value = std::make_shared<const OrtValue>(std::move(copy));
  known = value;
  return value;
}

std::unique_lock<std::recursive_mutex> Instance::exclusive() const {
  return memory_ && !runs_concurrently_ ? std::unique_lock(*factory_.calls())
                                        : std::unique_lock<std::recursive_mutex>();
}

void Instance::compute(const Args& args, FunctionRef<void(OrtSyncStream*)> step) {
  if (memory_) {
    const auto lock = exclusive();
    return step(static_cast<Queue&>(args.context().devices->of(memory_->space())).stream());
  }
  Run run(*this);
  step(nullptr);
  run.end();
}

}  // namespace sardonyx::plugin
