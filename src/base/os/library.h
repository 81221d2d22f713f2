#pragma once

#include <filesystem>

namespace sardonyx::os {

/// A shared library, loaded for the rest of the process: drivers and vendors' runtimes leave threads and exit
/// handlers behind, which would crash if their code were unmapped.
class Library {
 public:
  /// The file of Vulkan's loader on this system.
  static const char* const kVulkanLoader;

  /// Opens the file at `path`. An error says what is wrong with "it".
  static Library open(const std::filesystem::path& path);
  /// Looks where the system's loader looks. Throws `kNoSuchFile` if it is not there.
  static Library find(const std::filesystem::path& name);
  /// The program, with the libraries that it is linked to.
  static Library of_program();

  /// The system's own, which the caller may close without effect.
  void* handle() const { return handle_; }

  /// Null if the library does not export it.
  template <class FunctionPointer>
  FunctionPointer function(const char* name) const {
    return reinterpret_cast<FunctionPointer>(symbol(name));
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace sardonyx::os
