#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/log.h"
#include "c_api/memory.h"

/// The numbers are those of `LogLevel`.
enum class OrtLoggingLevel : int {};
using OrtLoggingFunction = void (*)(void* state, OrtLoggingLevel level, const char* category, const char* id,
                                    const char* location, const char* message);

struct OrtLogger {
  sardonyx::Log log;
};

/// As in ONNX Runtime, a process has one at a time: creating another counts a reference to it. Sessions do
/// not need it once they are made.
struct OrtEnv {
 public:
  /// Keeps an object until `detach` or the environment's end. False if the name is taken.
  bool attach(const std::string& name, std::shared_ptr<void> object);
  /// Null if there is no such name.
  std::shared_ptr<void> detach(const std::string& name);

  /// What the program has registered for sessions to share.
  struct SharedMemory {
    OrtAllocator* allocator = nullptr;
    size_t limit = 0;
  };
  SharedMemory shared_memory() const;
  void set_shared_memory(const SharedMemory& memory);

  bool has_global_threads = false;
  bool flushes_denormals = false;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<void>> attached_;
  SharedMemory shared_memory_;
};

namespace sardonyx::c_api {

/// Throws for a number that is no level.
LogLevel log_level_from(int number);

/// Messages without an id of their own get `id`. Empty if `function` is null.
LogSink sink_calling(OrtLoggingFunction function, void* state, const std::string& id);

}  // namespace sardonyx::c_api
