#pragma once

#include <nanobind/nanobind.h>

namespace sardonyx::python {

namespace nb = nanobind;

void bind_options(nb::module_& module);
void bind_model(nb::module_& module);
void bind_async_runs();
void bind_command(nb::module_& module);
void bind_device_tensors(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_files(nb::module_& module);
void bind_process(nb::module_& module);
void bind_tooling(nb::module_& module);

}  // namespace sardonyx::python
