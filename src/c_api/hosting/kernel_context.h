#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "c_api/hosting/kernel_host.h"
#include "c_api/stream.h"
#include "c_api/table.h"
#include "graph/args.h"

/// One step of a run, as a library's kernel sees it.
struct OrtKernelContext {
 public:
  /// By position, in place of the step's own inputs or after them. Null for one that the kernel has packed.
  using Constants = std::map<size_t, std::shared_ptr<const OrtValue>>;

  /// An output whose type is `kUndefined`, or is not listed, is left out.
  OrtKernelContext(const sardonyx::Args& args, const sardonyx::c_api::KernelHost& host,
                   std::span<const sardonyx::ElementType> output_types, const Constants* constants = nullptr,
                   OrtSyncStream* stream = nullptr);

  /// Runs `call`, which hands this context to the library. If the host has failed meanwhile, as when the run
  /// is stopped, that is the error, whatever the library has made of it.
  void compute(sardonyx::FunctionRef<void()> call);
  /// Null if the library has not made that output.
  const sardonyx::Shape* shape_of_output(size_t i) const;

  // What the library calls, from any thread. An input or output that the node lacks is null.
  size_t input_count() const { return input_count_; }
  size_t output_count() const { return outputs_.size(); }
  const sardonyx::c_api::KernelHost& host() const { return host_; }
  /// Null unless the provider has streams.
  OrtSyncStream* stream() const { return stream_; }
  const OrtValue* input(size_t i) const;
  OrtValue* output(size_t i, const sardonyx::Shape& shape);
  /// 0 `batches` leaves their number to the host.
  void parallel_for(size_t count, size_t batches, sardonyx::FunctionRef<void(size_t)> task) const;

 private:
  const sardonyx::Args& args_;
  const sardonyx::c_api::KernelHost& host_;
  std::span<const sardonyx::ElementType> output_types_;
  const Constants* constants_;
  OrtSyncStream* stream_;
  size_t input_count_;
  std::vector<std::optional<OrtValue>> inputs_;
  std::vector<std::optional<OrtValue>> outputs_;
  mutable std::mutex mutex_;
  mutable std::exception_ptr host_error_;
  mutable std::atomic<bool> is_in_parallel_ = false;
};

namespace sardonyx::c_api {

void set_kernel_context_slots(Table& table);

}  // namespace sardonyx::c_api
