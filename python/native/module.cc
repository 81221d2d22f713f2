// The module's entry point, and the engine's errors as Python's exceptions.

#include <exception>
#include <new>
#include <string_view>

#include "arrays.h"
#include "bindings.h"
#include "descriptions.h"
#include "sardonyx/error.h"

namespace sardonyx::python {
namespace {

const char* exception_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return "InvalidArgument";
    case ErrorCode::kNoSuchFile:
      return "NoSuchFile";
    case ErrorCode::kRuntime:
      return "RuntimeException";
    case ErrorCode::kInvalidProtobuf:
      return "InvalidProtobuf";
    case ErrorCode::kNotImplemented:
      return "NotImplemented";
    case ErrorCode::kInvalidGraph:
      return "InvalidGraph";
    case ErrorCode::kProviderFailure:
      return "EPFail";
    case ErrorCode::kFail:
      break;
  }
  return "Fail";
}

void set_exception(ErrorCode code, std::string_view message) {
  const nb::object type =
      nb::module_::import_("sardonyx.capi.onnxruntime_pybind11_state").attr(exception_name(code));
  PyErr_SetObject(type.ptr(), text(message).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_exception(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    set_exception(ErrorCode::kRuntime, "Failed to allocate memory.");
  }
}

}  // namespace
}  // namespace sardonyx::python

NB_MODULE(_native, module) {
  using namespace sardonyx::python;
  // Sessions that daemon threads or globals still hold at exit are no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  import_numpy();
  bind_options(module);
  bind_model(module);
  bind_async_runs();
  bind_command(module);
  bind_device_tensors(module);
  bind_exchange(module);
  bind_files(module);
  bind_process(module);
  bind_tooling(module);
}
