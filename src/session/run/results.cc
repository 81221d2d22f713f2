#include "session/run/results.h"

#include <algorithm>

#include "tensor/growing_cache.h"
#include "tensor/strides.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

void add_extents(const Value& value, std::vector<Extent>& extents) {
  if (value.kind() == Value::Kind::kTensor) {
    extents.emplace_back(value.tensor());
  } else if (value.kind() == Value::Kind::kMap) {
    extents.insert(extents.end(), {Extent(value.map_keys()), Extent(value.map_values())});
  } else if (value.kind() == Value::Kind::kSequence) {
    for (const Value& item : value.items()) add_extents(item, extents);
  }
}

bool kernels_can_write(const Tensor& destination) {
  return destination.type() != ElementType::kString && destination.is_dense() && is_aligned(destination);
}

bool is_same_memory(const Value& value, const Tensor& destination) {
  return value.kind() == Value::Kind::kTensor && value.tensor().raw_data() == destination.raw_data() &&
         value.tensor().size() == destination.size() && value.tensor().is_dense() && destination.is_dense();
}

}  // namespace

void offer_destinations(const Request& request, const Program& program, Runner& runner) {
  std::vector<Extent> in_use;
  for (const auto& [position, destination] : request.outputs) {
    if (!destination) continue;
    require(destination->space().is_host(), "A destination must lie in the host's memory.");
    // The run will be refused, and should leave them all as they are.
    if (!runner.may_give(position, *destination)) return;
    in_use.emplace_back(*destination);
  }
  if (in_use.empty()) return;
  for (const Value& input : request.inputs) add_extents(input, in_use);

  for (const auto& [position, destination] : request.outputs) {
    if (!destination || !kernels_can_write(*destination)) continue;
    const Extent own(*destination);
    const int cache = program.output_plans[position].cache_input;
    const bool appends = cache != Program::kNone && is_same_memory(request.inputs[cache], *destination);
    const auto users =
        std::ranges::count_if(in_use, [&](const Extent& other) { return own.overlaps(other); });
    if (users == (appends ? 2 : 1)) runner.set_destination(position, *destination);
  }
}

std::vector<Value> take_results(const Request& request, const Interface& interface, Runner& runner) {
  const std::vector<Request::Output>& wanted = request.outputs;
  std::vector<Value> results(wanted.empty() ? runner.output_count() : wanted.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = runner.output(wanted.empty() ? i : wanted[i].position);
  runner.release();

  // Nothing is copied to a destination until all fit, and no result lies in the memory of an input.
  for (size_t i = 0; i < results.size(); ++i) {
    Value& result = results[i];
    const bool is_tensor = result.kind() == Value::Kind::kTensor;
    if (wanted.empty() || !wanted[i].destination) {
      if (!is_tensor || !is_growing_cache(result.tensor())) make_independent(result);
      continue;
    }
    const Tensor& destination = *wanted[i].destination;
    require(is_tensor && result.tensor().type() == destination.type() &&
                result.tensor().shape() == destination.shape(),
            "The memory given for the output '{}' is {}, and cannot take {}.",
            interface.outputs[wanted[i].position].name, Value(destination), result);
    if (!is_same_memory(result, destination)) make_independent(result);
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i].destination) continue;
    Tensor destination = *wanted[i].destination;
    if (!is_same_memory(results[i], destination)) copy_tensor(results[i].tensor(), destination);
    results[i] = std::move(destination);
  }
  return results;
}

}  // namespace sardonyx
