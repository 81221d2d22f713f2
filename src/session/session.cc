#include "sardonyx/session.h"

#include "base/error.h"
#include "base/log.h"
#include "session/loaded_model.h"
#include "tensor/growing_cache.h"
#include "tensor/values.h"

namespace sardonyx {

Session::Session(std::shared_ptr<LoadedModel> model) : model_(std::move(model)) {}

Session::Session(const std::filesystem::path& model, const Options& options)
    : Session(std::make_shared<LoadedModel>(model, options)) {}

Session Session::from_bytes(std::span<const std::byte> model, const Options& options) {
  return Session(std::make_shared<LoadedModel>(model, options));
}

const std::vector<ValueInfo>& Session::inputs() const { return model_->inputs(); }
const std::vector<ValueInfo>& Session::overridable_initializers() const {
  return model_->overridable_initializers();
}
const std::vector<ValueInfo>& Session::outputs() const { return model_->outputs(); }
const Metadata& Session::metadata() const { return model_->metadata(); }
const std::vector<ProviderChoice>& Session::providers() const { return model_->providers(); }
std::filesystem::path Session::end_profiling() const { return model_->end_profiling(); }

std::vector<Value> Session::run(const std::vector<NamedValue>& inputs,
                                const std::vector<std::string>& output_names,
                                const RunOptions& options) const {
  std::vector<Value> by_position(this->inputs().size() + overridable_initializers().size());
  for (const auto& [name, value] : inputs) {
    Value& input = by_position[model_->input_position(name)];
    require(input.kind() == Value::Kind::kNone, "The input '{}' is given twice.", name);
    input = value;
  }
  std::vector<size_t> wanted;
  wanted.reserve(output_names.size());
  for (const std::string& name : output_names) wanted.push_back(model_->output_position(name));

  std::vector<Value> all = model_->run(by_position, options);
  if (wanted.empty()) return all;
  std::vector<Value> chosen;
  chosen.reserve(wanted.size());
  for (const size_t position : wanted) chosen.push_back(all[position]);
  all.clear();
  for (Value& value : chosen) {
    if (!holds_growing_cache(value)) make_independent(value);  // It may have been asked for twice.
  }
  return chosen;
}

std::string_view version() { return SARDONYX_VERSION; }

void set_log_level(LogLevel level) { Log::set_process_level(level); }

}  // namespace sardonyx
