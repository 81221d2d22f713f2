#include "session/load/context_model.h"

#include "base/os/paths.h"
#include "base/os/text.h"
#include "onnx/writer.h"
#include "providers/plugin/context_draft.h"
#include "session/config/config.h"
#include "session/config/names.h"
#include "session/load/pipeline.h"
#include "session/plan/provider_plan.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

fs::path path_of_context(const ParsedModel& source, const Options& options) {
  const std::string* given = config_entry(options, keys::kContextPath.name);
  if (given != nullptr && !given->empty()) return to_path(*given);
  require(!source.path.empty(), "A model that is given as bytes needs a path for its compiled form. Set {}.",
          keys::kContextPath.name);
  return fs::path(source.path).replace_filename(source.path.stem() += to_path("_ctx.onnx"));
}

onnx::SaveSettings settings_for_file(const ParsedModel& source, const Options& options, bool keeps_existing) {
  onnx::SaveSettings settings{path_of_context(source, options)};
  std::error_code ignored;
  require(!fs::is_directory(os::of_any_length(settings.path), ignored),
          "Cannot write '{}': it is a folder. Name a file.", to_utf8(settings.path));
  if (keeps_existing && fs::exists(os::of_any_length(settings.path), ignored))
    fail(ErrorCode::kFail,
         "Cannot write '{}': it exists already. Remove it, or load it in place of the original.",
         to_utf8(settings.path));
  if (!source.path.empty()) settings.files_in_use.push_back(source.path);
  settings.least_external_bytes = config_number(options, keys::kContextDataLeastBytes).value_or(0);
  if (const std::string* name = config_entry(options, keys::kContextDataFile.name);
      name != nullptr && !name->empty()) {
    fs::path file = to_path(*name).lexically_normal();
    if (file.is_absolute())
      file = file.lexically_relative(fs::absolute(settings.path).lexically_normal().parent_path());
    require(os::leads_down(file), "The file for initializers, '{}', must lie in the compiled model's folder.",
            *name);
    settings.data_file = to_location(file);
  }
  return settings;
}

class Writer final : public ContextWriter {
 public:
  Writer(const ParsedModel& source, const Options& options, CompileSettings settings)
      : source_(source), log_(log_of(options)), settings_(std::move(settings)) {
    if (!settings_.write) {
      file_ = settings_for_file(source, options, settings_.keeps_existing_file);
      return;
    }
    require(config_entry(options, keys::kContextDataFile.name) == nullptr,
            "Initializers can go to a file of their own only if the compiled model goes to a file too.");
  }

  void draft(const PlainModel& plain) override {
    draft_ = plugin::draft_context_model(plain);
    for (const onnx::DataFile& data : plain.model.data_files)
      file_.files_in_use.push_back(source_.path.parent_path() / to_path(data.location));
  }

  void save() const override {
    if (draft_.has_compiled_nodes) return write();
    log_.warning("No provider has compiled a part of the model, so '{}' is not written.",
                 to_utf8(file_.path));
  }

  void write() const {
    if (settings_.needs_compiled_nodes && !draft_.has_compiled_nodes)
      fail(ErrorCode::kFail,
           "No provider has compiled a part of the model. Add one that makes EPContext nodes.");
    const onnx::ModelProto proto = onnx::parse_model(draft_.protobuf, "The compiled model");
    SourceBytes unused;
    onnx::TensorReader tensors(unused);
    const onnx::Revision revision = onnx::revise(proto, tensors, draft_.initializers, nullptr);
    const onnx::RevisedModel model{draft_.protobuf, proto, revision, tensors, draft_.initializers, {}};
    if (!settings_.write) {
      onnx::write_model(model, source_.bytes, file_);
      return;
    }
    const onnx::Message message = onnx::encode(model, {}).model;
    require(message.size() <= INT32_MAX, "The compiled model would exceed 2 GB. Write it to a file.");
    message.write(settings_.write, source_.bytes);
    source_.bytes.require_unchanged();
  }

 private:
  const ParsedModel& source_;
  Log log_;
  CompileSettings settings_;
  onnx::SaveSettings file_ = {};
  plugin::ContextDraft draft_;
};

void compile_by_plan(const ModelFile& source, const ProviderPlan& plan, const CompileSettings& settings) {
  const Options options = plan.options();
  const ProviderChain providers(plan.links(), options, log_of(options));
  ParsedModel parsed(source);
  Writer writer(parsed, options, settings);
  try {
    const auto model = onnx::import_model(parsed.proto, parsed.bytes, import_settings(parsed, options));
    Optimizer optimizer(optimizer_settings(options), model->symbols, parsed.bytes);
    const PlainModel plain{*model, parsed.proto, parsed.path, optimizer};
    providers.survey(plain);
    writer.draft(plain);
  } catch (const Error& error) {
    parsed.bytes.require_unchanged();
    fail(error.code() == ErrorCode::kInvalidArgument ? ErrorCode::kInvalidGraph : error.code(),
         "Cannot compile {}: {}.", parsed.path.empty() ? "the model" : parsed.origin, error.what());
  }
  writer.write();
}

}  // namespace

std::unique_ptr<ContextWriter> context_writer_for(const ParsedModel& source, const Options& options) {
  if (!config_flag(options, keys::kWritesContext)) return nullptr;
  return std::make_unique<Writer>(source, options, CompileSettings{.keeps_existing_file = true});
}

void compile_model(const ModelSource& source, Options options, const CompileSettings& settings) {
  options.config[std::string(keys::kWritesContext.name)] = "1";
  const ModelFile opened(source);
  ProviderPlan plan(opened, options);
  require(!plan.wants_fastest(), "A model is compiled for a provider by name, and not for the fastest.");
  load_by_plan(plan, [&] { compile_by_plan(opened, plan, settings); });
}

}  // namespace sardonyx
