// The engine's ways with files, so that Python writes and recognises them alike.

#include "base/os/files.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <optional>

#include "base/os/atomic_file.h"
#include "bindings.h"

namespace sardonyx::python {

void bind_files(nb::module_& module) {
  module.def("file_identity", identity_of);

  struct File {
    explicit File(const std::filesystem::path& path) : file(path) {}
    std::optional<AtomicFile> file;
  };
  nb::class_<File>(module, "AtomicFile")
      .def(nb::init<const std::filesystem::path&>())
      .def("write",
           [](File& self, const nb::bytes& bytes) { self.file.value().write({bytes.c_str(), bytes.size()}); })
      .def("commit", [](File& self) { self.file.value().commit(); })
      .def("close", [](File& self) { self.file.reset(); });
}

}  // namespace sardonyx::python
