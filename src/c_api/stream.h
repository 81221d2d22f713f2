#pragma once

/// A device's queue of work, as a plugin has made it.
struct OrtSyncStream {
  OrtSyncStream() = default;
  OrtSyncStream(const OrtSyncStream&) = delete;
  OrtSyncStream& operator=(const OrtSyncStream&) = delete;
  virtual ~OrtSyncStream() = default;

  /// The vendor's own, such as a `cudaStream_t`.
  virtual void* handle() const = 0;
  /// Returns once all the work that it has been given is done.
  virtual void wait() = 0;
};
