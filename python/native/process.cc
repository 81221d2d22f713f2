// The process's seed, its plugin libraries, and its log as calls of a Python function.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <utility>

#include "base/log.h"
#include "bindings.h"
#include "descriptions.h"
#include "gil.h"
#include "sardonyx/plugins.h"
#include "sardonyx/seed.h"

namespace sardonyx::python {
namespace {

/// Owned, and guarded by the GIL. The sink holds no reference, since it may end on any thread.
PyObject* log_callback = nullptr;

bool delivered_to_python(const LogMessage& message) {
  // A worker that waited for the GIL could deadlock with a thread that holds it and waits for the worker.
  thread_local bool delivering = false;
  if (delivering || PyGILState_GetThisThreadState() == nullptr) return false;
  const nb::gil_scoped_acquire gil;
  if (log_callback == nullptr) return false;
  const nb::object callback = nb::borrow(log_callback);
  const nb::error_scope pending;
  bool delivered = true;
  delivering = true;
  try {
    callback(static_cast<int>(message.level), text(message.id), text(message.text));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("Sardonyx's logger callback");
    delivered = false;
  }
  delivering = false;
  return delivered;
}

void send_to_python(const LogMessage& message) {
  if (!delivered_to_python(message)) write_to_standard_error(message);
}

void set_log_callback(nb::handle callback) {
  set_log_sink(callback.is_none() ? LogSink() : send_to_python);
  nb::handle(std::exchange(log_callback, callback.is_none() ? nullptr : callback.inc_ref().ptr())).dec_ref();
}

}  // namespace

void bind_process(nb::module_& module) {
  module.def("set_log_callback", set_log_callback, nb::arg().none())
      .def("set_seed", set_seed, nb::arg().none())
      .def("register_library", register_execution_provider_library, nb::call_guard<ReleasedGil>())
      .def("unregister_library", unregister_execution_provider_library, nb::call_guard<ReleasedGil>());
}

}  // namespace sardonyx::python
