#include "async_runs.h"

#include <atomic>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/os/process.h"
#include "descriptions.h"
#include "gil.h"
#include "values.h"

namespace sardonyx::python {
namespace {

/// Runs whose threads may yet need the interpreter.
std::atomic<int> unfinished = 0;
bool is_exiting = false;

struct PendingRun {
  nb::object done;
  std::vector<nb::object> held;

  void finish(std::vector<Value>& outputs, const std::exception_ptr& error) {
    const nb::gil_scoped_acquire gil;
    const PendingRun last = std::move(*this);  // Its objects must go while the GIL is held.
    nb::list results;
    nb::object message = nb::str("");
    try {
      if (error) std::rethrow_exception(error);
      for (Value& output : outputs) results.append(value_to_python(std::move(output)));
    } catch (const std::exception& failure) {
      results.clear();
      message = text(failure.what());
    }
    try {
      last.done(results, message);
    } catch (nb::python_error& failure) {
      failure.discard_as_unraisable(last.done);
    }
  }
};

void wait_for_all() {
  while (unfinished > 0) {
    without_gil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  is_exiting = true;
}

}  // namespace

void start_async_run(const Session& session, Request request, RunOptions options, nb::object done,
                     std::vector<nb::object> held) {
  if (is_exiting) throw std::runtime_error("No run can start in the background while the interpreter exits.");
  const auto pending = std::make_shared<PendingRun>(std::move(done), std::move(held));
  session.run_async(std::move(request), std::move(options),
                    [pending](std::vector<Value> outputs, const std::exception_ptr& error) {
                      pending->finish(outputs, error);
                      --unfinished;
                    });
  ++unfinished;  // Not too late, since `finish` waits for the GIL.
}

void bind_async_runs() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(wait_for_all));
  os::on_fork(nullptr, nullptr, [] { unfinished = 0; });
}

}  // namespace sardonyx::python
