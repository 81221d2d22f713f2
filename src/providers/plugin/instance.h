#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "c_api/environment.h"
#include "c_api/session_options.h"
#include "providers/plugin/abi.h"

namespace sardonyx::plugin {

/// A plugin's provider for one session, with what it may keep pointers to.
class Instance {
 public:
  /// Throws if the provider fails to start, or needs what Sardonyx lacks.
  Instance(OrtEpFactory& factory, std::vector<const OrtHardwareDevice*> hardware,
           std::vector<const OrtKeyValuePairs*> metadata, Options options, Log log);

  OrtEp& provider() const { return *provider_; }
  const OrtLogger& logger() const { return logger_; }

  /// Runs one compiled region, as a run of its own.
  void compute(OrtNodeComputeInfo& compiled, void* state, OrtKernelContext& context);

 private:
  struct Releaser {
    OrtEpFactory* factory;
    void operator()(OrtEp* provider) const { factory->release_provider(factory, provider); }
  };

  void require_hostable() const;

  std::vector<const OrtHardwareDevice*> hardware_;
  std::vector<const OrtKeyValuePairs*> metadata_;
  OrtSessionOptions options_;
  OrtLogger logger_;
  std::unique_ptr<OrtEp, Releaser> provider_;
  bool runs_concurrently_ = true;
  std::atomic<bool> is_initialized_ = false;
  std::mutex turn_;
};

}  // namespace sardonyx::plugin
