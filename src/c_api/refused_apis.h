#pragma once

#include <span>

#include "c_api/table.h"

namespace sardonyx::c_api {

// The tables with every slot refused, of which the plugin host then sets some.
std::span<const Table::Refusal> compile_api_refusals();
std::span<const Table::Refusal> model_editor_refusals();

}  // namespace sardonyx::c_api
