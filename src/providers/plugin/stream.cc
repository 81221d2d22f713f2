#include "providers/plugin/stream.h"

#include "c_api/session.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/factory.h"
#include "providers/plugin/memory.h"
#include "providers/plugin/slots.h"

namespace sardonyx::plugin {
namespace {

OrtSyncStream* create_for_program(const OrtEpDevice& device, const OrtKeyValuePairs* options) {
  const auto factory = PluginFactory::of(device);
  const OrtMemoryInfo* memory = factory ? factory->device_at(device.device.index).own_memory() : nullptr;
  auto stream = memory != nullptr ? Stream::create(factory->abi(), nullptr, *memory, options) : nullptr;
  if (!stream) fail(ErrorCode::kNotImplemented, "{} has no streams.", device.device.provider);
  return stream.release();
}

}  // namespace

std::unique_ptr<Stream> Stream::create(const std::shared_ptr<OrtEpFactory>& factory, OrtEp* provider,
                                       const OrtMemoryInfo& memory, const OrtKeyValuePairs* options) {
  const auto has_streams = since(23, *factory, &OrtEpFactory::has_streams);
  if (has_streams == nullptr || !has_streams(factory.get())) return nullptr;
  OrtSyncStreamImpl* made = nullptr;
  call_plugin("CreateSyncStreamForDevice", [&] {
    if (provider != nullptr && provider->create_stream != nullptr)
      return provider->create_stream(provider, as_device(memory), &made);
    const auto from_factory = factory->create_stream;
    return from_factory != nullptr ? from_factory(factory.get(), as_device(memory), options, &made) : nullptr;
  });
  return made != nullptr ? std::make_unique<Stream>(factory, *made) : nullptr;
}

Stream::~Stream() {
  if (notification_ != nullptr) notification_->release(notification_);
  stream_.release(&stream_);
}

void* Stream::handle() const { return stream_.handle(&stream_); }

/// `Flush` alone need not wait, as for a stream that the program has lent to the plugin.
void Stream::wait() {
  if (notification_ == nullptr)
    call_plugin("CreateNotification", [&] { return stream_.create_notification(&stream_, &notification_); });
  if (notification_ == nullptr) return call_plugin("Flush", [&] { return stream_.flush(&stream_); });
  call_plugin("Activate", [&] { return notification_->activate(notification_); });
  call_plugin("WaitOnHost", [&] { return notification_->wait_on_host(notification_); });
}

void Stream::end_run() {
  call_plugin("Flush", [&] { return stream_.flush(&stream_); });
  call_plugin("OnSessionRunEnd", [&] { return stream_.on_run_end(&stream_); });
}

void set_stream_slots(c_api::Table& api) {
  api.set<c_api::slot::CreateSyncStreamForEpDevice, create_for_program>();
  api.set<c_api::slot::SyncStream_GetHandle>([](OrtSyncStream& stream) { return stream.handle(); });
  api.set<c_api::slot::RunOptionsSetSyncStream>(
      [](OrtRunOptions& options, OrtSyncStream* stream) { options.stream = stream; });
  api.set<c_api::slot::ReleaseSyncStream, c_api::release<OrtSyncStream>>();
}

}  // namespace sardonyx::plugin
