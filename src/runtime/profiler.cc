#include "runtime/profiler.h"

#include <atomic>

#include "base/os/process.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

// A profile left on in a server must not grow for ever.
constexpr size_t kMostEvents = 1'000'000;

struct Operands {
  std::vector<std::string> texts;
  std::vector<std::string> json;
  size_t bytes = 0;
};

Operands describe(std::span<Cell* const> cells) {
  Operands operands;
  for (Cell* cell : cells) {
    if (cell == nullptr || cell->value().kind() != Value::Kind::kTensor) continue;
    const Tensor& tensor = cell->tensor();
    operands.texts.push_back(to_text(tensor.shape()));
    operands.json.push_back(format(R"({{"{}": {}}})", tensor.type(), tensor.shape()));
    operands.bytes += tensor.byte_size();
  }
  return operands;
}

int number_of_this_thread() {
  static std::atomic<int> threads_seen{0};
  thread_local const int number = ++threads_seen;
  return number;
}

double microseconds(Profiler::Time::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

}  // namespace

void Profiler::add_event(std::string_view category, std::string_view name, Time start, Time end,
                         std::string_view details) {
  if (events_.size() == kMostEvents) return;
  events_.push_back(format(
      R"({{"cat": "{}", "pid": {}, "tid": {}, "dur": {:.3f}, "ts": {:.3f}, "ph": "X", "name": {}, "args": {{{}}}}})",
      category, os::process_id(), number_of_this_thread(), microseconds(end - start),
      microseconds(start - origin_), json_quoted(name), details));
}

void Profiler::record_step(const Program::Step& step, const Args& args, Time start) {
  const Time end = now();
  const Operands inputs = describe(args.input_cells());
  const Operands outputs = describe(args.output_cells());
  const std::string details = format(
      R"("op_name": {}, "provider": {}, "output_size": "{}", "input_type_shape": [{}], "output_type_shape": [{}])",
      json_quoted(step.op->name), json_quoted(step.provider), outputs.bytes, inputs.json, outputs.json);

  const std::scoped_lock lock(mutex_);
  add_event("Node", step.name + "_kernel_time", start, end, details);
  if (step.has_subgraphs && !step.is_region) return;
  const auto [position, is_new] = positions_.try_emplace(&step, totals_.size());
  if (is_new) totals_.push_back({&step});
  Total& total = totals_[position->second];
  total.shapes = format("{} -> {}", inputs.texts, outputs.texts);
  total.calls += 1;
  total.seconds += microseconds(end - start) * 1e-6;
  total.flops += step.kernel->flops(args);
  // An operator that only moves data reads no more than it writes, however large the table it picks from.
  total.bytes +=
      static_cast<double>(outputs.bytes + (step.op->has(kMovesData) ? outputs.bytes : inputs.bytes));
}

void Profiler::record_phase(std::string_view name, Time start, const CopiedBytes& copied) {
  const Time end = now();
  const std::scoped_lock lock(mutex_);
  add_event("Session", name, start, end,
            format(R"("steady_clock_us": {:.3f}, "bytes_to_devices": {}, "bytes_to_host": {})",
                   microseconds(start.time_since_epoch()), copied.to_devices, copied.to_host));
}

std::vector<Profiler::Total> Profiler::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

std::string Profiler::trace() const {
  const std::scoped_lock lock(mutex_);
  std::string text = "[";
  for (const std::string& event : events_) text += (&event == events_.data() ? "\n" : ",\n") + event;
  return text + "\n]\n";
}

}  // namespace sardonyx
