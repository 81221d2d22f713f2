#pragma once

#include <memory>

#include "c_api/stream.h"
#include "providers/plugin/abi.h"

namespace sardonyx::plugin {

class Stream final : public OrtSyncStream {
 public:
  /// From the provider if there is one and it makes streams, else from the factory. Null if the plugin has
  /// none. The provider must outlive it.
  static std::unique_ptr<Stream> create(const std::shared_ptr<OrtEpFactory>& factory, OrtEp* provider,
                                        const OrtMemoryInfo& memory,
                                        const OrtKeyValuePairs* options = nullptr);

  Stream(std::shared_ptr<OrtEpFactory> factory, OrtSyncStreamImpl& made)
      : factory_(std::move(factory)), stream_(made) {}
  ~Stream() override;

  OrtSyncStreamImpl& abi() const { return stream_; }
  void* handle() const override;
  void wait() override;
  /// Lets the plugin free what the run's kernels have left with the stream.
  void end_run();

 private:
  std::shared_ptr<OrtEpFactory> factory_;
  OrtSyncStreamImpl& stream_;
  OrtSyncNotificationImpl* notification_ = nullptr;
};

}  // namespace sardonyx::plugin
