#include "session/load/saving.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "base/os/paths.h"
#include "base/os/text.h"
#include "session/config/config.h"
#include "session/config/names.h"
#include "session/load/pipeline.h"
#include "tensor/element_types.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

/// Folds a node as a model of its own. So it sees nothing but its constant inputs: no shape, and nothing
/// that the optimiser assumes about one. All nodes draw on one allowance of work.
class LoneNodeFolder {
 public:
  LoneNodeFolder(const ParsedModel& source, const Options& options)
      : source_(source.bytes), settings_(import_settings(source, options)) {
    model_.ir_version = source.proto.ir_version;
    model_.opsets = source.proto.opsets;
  }

  /// As `onnx::NodeFolder`.
  std::vector<Tensor> fold(const onnx::NodeProto& node, std::map<std::string, Tensor> inputs) {
    // Runtimes find quantised weights by these nodes.
    if (node.op_type.starts_with("Dequantize")) return {};
    settings_.initializers = std::move(inputs);
    allow_for_new_constants(node);
    model_.graph = graph_of(node);
    std::vector<Tensor> results;
    try {
      results = evaluate();
    } catch (const Error&) {
      return {};  // The node may lie in a branch that is never taken.
    }
    for (const auto& [name, input] : settings_.initializers)
      source_.evict(input.raw_data(), input.byte_size());
    return rounds_early(node, results) ? std::vector<Tensor>() : results;
  }

 private:
  /// As in a load, each of the model's own constants adds to the allowance once, and no result does.
  void allow_for_new_constants(const onnx::NodeProto& node) {
    for (const auto& [name, input] : settings_.initializers) {
      if (known_.insert(name).second)
        budget_.work += FoldingBudget::kWorkPerByte * static_cast<double>(input.byte_size());
    }
    for (const std::string_view name : node.outputs) known_.emplace(name);
  }

  onnx::GraphProto graph_of(const onnx::NodeProto& node) const {
    onnx::GraphProto graph;
    graph.nodes.push_back(node);
    for (const auto& [name, value] : settings_.initializers) {
      onnx::TensorProto& tensor = graph.initializers.emplace_back();
      tensor.name = name;
      tensor.data_type = static_cast<int64_t>(value.type());
      tensor.dims = value.shape();
    }
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) graph.outputs.push_back({name, {}});
    }
    return graph;
  }

  std::vector<Tensor> evaluate() {
    SourceBytes borrowed;
    const std::unique_ptr<onnx::Model> model = onnx::import_model(model_, borrowed, settings_);
    Optimizer optimizer({OptimizationLevel::kNone}, model->symbols, borrowed);
    optimizer.settle(model->graph, Stage::kSimplify);
    // The model's revision limits the bytes that are kept, so those are allowed anew.
    budget_.work = std::exchange(budget_, FoldingBudget(model->graph)).work;
    optimizer.lower(model->graph, [&](Graph& graph, Node& node) {
      return (node.inferred ? fold_constants(graph, node, false, budget_, borrowed) : Folded{}).constants;
    });
    std::vector<Tensor> results;
    for (const Edge* output : model->graph.outputs()) {
      if (!output->constant) return {};
      // A view of the source's file stays valid, and one of an earlier result does not.
      const void* elements = output->constant->raw_data();
      const bool is_fleeting = borrowed.contains(elements) && !source_.contains(elements);
      results.push_back(is_fleeting ? output->constant->clone() : *output->constant);
    }
    return results;
  }

  /// Arithmetic on halves passes floats on to the next node, which an initializer of halves cannot hold.
  bool rounds_early(const onnx::NodeProto& node, const std::vector<Tensor>& results) const {
    const OpDef* op = find_op(node.domain, node.op_type);
    if (op != nullptr && op->has(kMovesData | kView)) return false;
    const auto holds_halves = [](const Tensor& tensor) { return is_half(tensor.type()); };
    return std::ranges::any_of(results, holds_halves) &&
           std::ranges::any_of(settings_.initializers,
                               [&](const auto& input) { return holds_halves(input.second); });
  }

  const SourceBytes& source_;
  onnx::ImportSettings settings_;
  onnx::ModelProto model_;
  FoldingBudget budget_{Graph()};
  std::set<std::string> known_;
};

void require_onnx_format(const Options& options) {
  const std::string* name = config_entry(options, keys::kSavedFormat.name);
  if (name != nullptr && !name->empty()) {
    return require(*name == "ONNX", "The config entry {} is '{}', but Sardonyx saves only 'ONNX'.",
                   keys::kSavedFormat.name, *name);
  }
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const std::string extension = to_utf8(options.optimized_model_path.extension());
  require(!std::ranges::equal(extension, std::string_view(".ort"), {}, lower),
          "Cannot write '{}': Sardonyx does not write ONNX Runtime's .ort format. End the name in .onnx.",
          to_utf8(options.optimized_model_path));
}

bool is_same_place(const fs::path& one, const fs::path& other) {
  std::error_code error;
  const fs::path real = fs::canonical(os::of_any_length(one), error);
  return !error && real == fs::canonical(os::of_any_length(other), error);
}

std::vector<fs::path> write_revised(ParsedModel& parsed, const ModelFile& source, const Options& options,
                                    const onnx::SaveSettings& settings, const Interface& interface) {
  std::vector<ValueInfo> inputs = interface.inputs;
  inputs.insert(inputs.end(), interface.overridable_initializers.begin(),
                interface.overridable_initializers.end());
  const onnx::ImportSettings import = import_settings(parsed, options);
  onnx::TensorReader tensors(parsed.bytes, import.model_path, import.data_folder, import.data_files);
  LoneNodeFolder folder(parsed, options);
  const auto fold_node = [&](const onnx::NodeProto& node, std::map<std::string, Tensor> constants) {
    return folder.fold(node, std::move(constants));
  };
  const onnx::NodeFolder fold(fold_node);
  const Optimizer::Settings wanted = optimizer_settings(options);
  const bool folds = wanted.level != OptimizationLevel::kNone && !wanted.disabled.contains("ConstantFolding");
  const onnx::Revision revision =
      onnx::revise(parsed.proto, tensors, options.initializers, folds ? &fold : nullptr);
  const std::string_view protobuf = parsed.translation.empty() ? source.bytes() : parsed.translation;
  return onnx::write_model({protobuf, parsed.proto, revision, tensors, options.initializers, inputs},
                           parsed.bytes, settings);
}

}  // namespace

std::optional<onnx::SaveSettings> save_settings(const Options& options) {
  if (options.optimized_model_path.empty()) return {};
  require_onnx_format(options);
  onnx::SaveSettings settings{options.optimized_model_path};
  if (const std::string* name = config_entry(options, keys::kSavedDataFile.name);
      name != nullptr && !name->empty()) {
    const fs::path file = to_path(*name).lexically_normal();
    require(os::leads_down(file) && file != settings.path.filename(),
            "The config entry {} is '{}', but must name another file in the saved model's folder.",
            keys::kSavedDataFile.name, *name);
    settings.data_file = to_location(file);
  }
  if (const auto size = config_number(options, keys::kSavedDataLeastBytes))
    settings.least_external_bytes = *size;
  return settings;
}

FileIdentities save_model(const ModelFile& source, const Options& options, onnx::SaveSettings settings,
                          const Interface& interface, const FileIdentities& files) {
  ParsedModel parsed(source);
  const bool replaces_source = is_same_place(source.path(), settings.path);
  if (parsed.proto.opsets.contains(domains::sardonyx)) {
    const std::string_view cause =
        "Sardonyx 0.1.0 saved this model in a form that only Sardonyx reads, which cannot be made portable. "
        "Save from the original model";
    if (!replaces_source) {
      fail(ErrorCode::kNotImplemented, "Cannot write '{}': {}, or load this one without saving it.",
           to_utf8(settings.path), cause);
    }
    log_of(options).warning("'{}' is left as it is: {}.", to_utf8(settings.path), cause);
    return files;
  }
  if (!replaces_source) {
    for (const auto& [path, identity] : files) settings.files_in_use.push_back(path);
  }
  std::vector<fs::path> written;
  try {
    written = write_revised(parsed, source, options, settings, interface);
  } catch (...) {
    parsed.bytes.require_unchanged();
    throw;
  }
  // Files given in memory could be taken for the new data file.
  if (!replaces_source || !options.data_files.empty()) return files;
  written.front() = source.path();
  FileIdentities saved;
  for (const fs::path& path : written) saved[fs::absolute(path)] = identity_of(path).value_or("");
  return saved;
}

}  // namespace sardonyx
