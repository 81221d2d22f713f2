#include "session/run/results.h"

#include <algorithm>

#include "tensor/device_queues.h"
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
         value.tensor().space() == destination.space() && value.tensor().size() == destination.size() &&
         value.tensor().is_dense() && destination.is_dense();
}

MemorySpace space_wanted(const Request& request, size_t i) {
  if (request.outputs.empty()) return {};
  const Request::Output& output = request.outputs[i];
  return output.destination ? output.destination->space() : output.space;
}

/// Starts on the results that are wanted on the host, so that they come with the rest of the devices' work.
void download(const Request& request, std::vector<Value>& results, RunContext& context) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_on_device(results[i]) || !space_wanted(request, i).is_host()) continue;
    const Tensor result = results[i].tensor();
    const std::shared_ptr<void> bytes = context.results.take(result.byte_size());
    results[i] = Tensor::borrow(result.type(), result.shape(), bytes.get(), bytes);
    context.devices->copy(result, TensorAccess::tensor(results[i]));
  }
  context.devices->finish();
}

void copy_now(const Tensor& from, Tensor& to, DeviceQueues& devices) {
  if (!kHasDevices) return copy_tensor(from, to);
  devices.copy(from, to);
  devices.finish();
}

/// A result that is an input, a constant or another result is copied to a recycled buffer, as any other lies.
void make_independent_on_host(Value& result, BufferPool& pool) {
  const Tensor& tensor = TensorAccess::tensor(result);
  if (result.kind() != Value::Kind::kTensor || tensor.type() == ElementType::kString || !is_plain(result))
    return make_independent(result);
  if (TensorAccess::owner(tensor).use_count() == 1) return;
  const std::shared_ptr<void> bytes = pool.take(tensor.byte_size());
  Tensor copy = Tensor::borrow(tensor.type(), tensor.shape(), bytes.get(), bytes);
  copy_tensor(tensor, copy);
  result = std::move(copy);
}

/// Makes the result lie in that space, and share its memory with nothing. Containers stay on the host.
void make_independent_in(MemorySpace space, Value& result, RunContext& context) {
  if (!is_device(space) || result.kind() != Value::Kind::kTensor)
    return make_independent_on_host(result, context.results);
  const Tensor& tensor = result.tensor();
  if (tensor.space() == space && TensorAccess::owner(tensor).use_count() == 1) return;
  Tensor copy(tensor.type(), tensor.shape(), space);
  copy_now(tensor, copy, *context.devices);
  result = std::move(copy);
}

}  // namespace

void offer_destinations(const Request& request, const Program& program, Runner& runner) {
  std::vector<Extent> in_use;
  for (const auto& [position, destination, space] : request.outputs) {
    if (!destination) continue;
    // The run will be refused, and should leave them all as they are.
    if (!runner.may_give(position, *destination)) return;
    in_use.emplace_back(*destination);
  }
  if (in_use.empty()) return;
  for (const Value& input : request.inputs) add_extents(input, in_use);

  for (const auto& [position, destination, space] : request.outputs) {
    if (!destination || !kernels_can_write(*destination)) continue;
    const Extent own(*destination);
    const int cache = program.output_plans[position].cache_input;
    const bool appends = cache != Program::kNone && is_same_memory(request.inputs[cache], *destination);
    const auto users =
        std::ranges::count_if(in_use, [&](const Extent& other) { return own.overlaps(other); });
    if (users == (appends ? 2 : 1)) runner.set_destination(position, *destination);
  }
}

std::vector<Value> take_results(const Request& request, const Interface& interface, Runner& runner,
                                RunContext& context) {
  DeviceQueues& devices = *context.devices;
  const std::vector<Request::Output>& wanted = request.outputs;
  std::vector<Value> results(wanted.empty() ? runner.output_count() : wanted.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = runner.output(wanted.empty() ? i : wanted[i].position);
  if (!devices.empty() || std::ranges::any_of(results, is_on_device)) download(request, results, context);
  runner.release();

  // Nothing is copied to a destination until all fit, and no result lies in the memory of an input.
  for (size_t i = 0; i < results.size(); ++i) {
    Value& result = results[i];
    const bool is_tensor = result.kind() == Value::Kind::kTensor;
    if (wanted.empty() || !wanted[i].destination) {
      const MemorySpace space = space_wanted(request, i);
      if (!is_tensor || is_device(space) || !is_growing_cache(result.tensor()))
        make_independent_in(space, result, context);
      continue;
    }
    const Tensor& destination = *wanted[i].destination;
    require(is_tensor && result.tensor().type() == destination.type() &&
                result.tensor().shape() == destination.shape(),
            "The memory given for the output '{}' is {}, and cannot take {}.",
            interface.outputs[wanted[i].position].name, Value(destination), result);
    if (!is_same_memory(result, destination)) make_independent_in(result.tensor().space(), result, context);
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i].destination) continue;
    Tensor destination = *wanted[i].destination;
    if (!is_same_memory(results[i], destination)) copy_now(results[i].tensor(), destination, devices);
    results[i] = std::move(destination);
  }
  return results;
}

}  // namespace sardonyx
