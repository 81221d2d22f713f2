#include "sardonyx/session.h"

#include "base/error.h"
#include "base/log.h"
#include "session/config.h"
#include "session/loaded_model.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

std::shared_ptr<LoadedModel> load(const ModelSource& source, const Options& options) {
  require(!config_flag(options, keys::kGrowCaches, false),
          "{} returns arrays with gaps, and a C++ Tensor is always dense. Remove the entry, or use it from "
          "Python.",
          keys::kGrowCaches);
  return std::make_shared<LoadedModel>(source, options);
}

}  // namespace

Session::Session(std::shared_ptr<LoadedModel> model) : model_(std::move(model)) {}

Session::Session(const std::filesystem::path& model, const Options& options)
    : Session(load(model, options)) {}

Session Session::from_bytes(std::span<const std::byte> model, const Options& options) {
  return Session(load(model, options));
}

const std::vector<ValueInfo>& Session::inputs() const { return model_->inputs(); }
const std::vector<ValueInfo>& Session::overridable_initializers() const {
  return model_->overridable_initializers();
}
const std::vector<ValueInfo>& Session::outputs() const { return model_->outputs(); }
const Metadata& Session::metadata() const { return model_->metadata(); }
const std::vector<ProviderChoice>& Session::providers() const { return model_->providers(); }
const std::vector<NodePlacement>& Session::placement() const { return model_->placement(); }
void Session::set_run_fallback(bool allowed) const { model_->set_run_fallback(allowed); }
int Session::fallback_count() const { return model_->fallback_count(); }
void Session::release_memory() const { model_->release_memory(); }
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
    make_independent(value);  // It may have been asked for twice.
  }
  return chosen;
}

std::string_view version() { return SARDONYX_VERSION; }

void set_log_level(LogLevel level) { Log::set_process_level(level); }

}  // namespace sardonyx
