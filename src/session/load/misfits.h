#pragma once

#include <optional>
#include <span>
#include <string>

#include "session/load/model_file.h"

namespace sardonyx {

/// What is wrong with these inputs, in terms of the model's own nodes and shapes, which the steps of an
/// optimised program no longer are. Nothing if it takes a run to tell. `inputs` must suit the model's
/// interface.
std::optional<std::string> find_misfit(const ModelFile& source, const Options& options,
                                       std::span<const Value> inputs);

/// All that `find_misfit` reads of the inputs: those with one key have one answer.
std::string misfit_key(std::span<const Value> inputs);

}  // namespace sardonyx
