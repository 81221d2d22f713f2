#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/source_bytes.h"
#include "graph/graph.h"
#include "onnx/custom_reader.h"
#include "onnx/ort_layouts/ort_layouts.h"
#include "onnx/proto.h"
#include "onnx/tensor_reader.h"

namespace sardonyx::onnx {

/// A model as a `Graph` of operators in their newest form, with its functions inlined.
struct Model {
  SymbolTable symbols;
  /// The operators of the graph's custom nodes.
  std::vector<std::shared_ptr<const OpDef>> custom_ops;
  /// Its inputs are `inputs`, then `overridable_initializers`. Outputs are known by position, not by name.
  Graph graph;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> overridable_initializers;
  /// One for each overridable initializer.
  std::vector<Tensor> defaults;
  /// As declared, which is only a hint.
  std::vector<ValueInfo> outputs;
  Metadata metadata;
  std::vector<DataFile> data_files;
  /// The names among `ImportSettings::initializers` that replaced nothing.
  std::vector<std::string> unknown_initializers;
  /// For the session's log.
  std::optional<std::string> warning;
};

struct ImportSettings {
  /// Empty for a model given as bytes.
  std::filesystem::path model_path;
  /// Where such a model's external data lies, if anywhere.
  std::filesystem::path data_folder;
  /// Numbers for the inputs' named dimensions.
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, int64_t> denoted_dimensions = {};
  /// These replace the model's initializers of the same names.
  std::map<std::string, Tensor> initializers = {};
  FilesInMemory data_files = {};
  bool allow_unknown_opsets = false;
  BlockSizes block_sizes = {};
  std::shared_ptr<CustomReader> custom = {};
};

/// The model's large constants point into `source`, to which its external files are added.
std::unique_ptr<Model> import_model(const ModelProto& proto, SourceBytes& source,
                                    const ImportSettings& settings);

ValueInfo describe(const ValueInfoProto& proto);

}  // namespace sardonyx::onnx
