#pragma once

#include <memory>
#include <string>

#include "base/log.h"
#include "onnx/model.h"
#include "onnx/proto_names.h"
#include "optimize/optimizer.h"
#include "providers/selection/chain.h"
#include "runtime/program.h"
#include "session/load/context_model.h"
#include "session/load/model_file.h"

namespace sardonyx {

/// A model's bytes, parsed.
struct ParsedModel {
  explicit ParsedModel(const ModelFile& source);

  SourceBytes bytes;
  /// Empty for a model given as bytes.
  std::filesystem::path path;
  /// What messages call it.
  std::string origin;
  /// For an .ort file: the model as ONNX, without its initializers' elements.
  std::string translation;
  onnx::ProtoNames names;
  onnx::ModelProto proto;
};

onnx::ImportSettings import_settings(const ParsedModel& parsed, const Options& options);

/// The way of a model from its bytes to a program. The constructor reads, optimises, places and lowers.
class Pipeline {
 public:
  Pipeline(const ModelFile& source, const Options& options, const ProviderChain& providers);

  onnx::Model& model() const { return *model_; }
  const SourceBytes& source() const { return parsed_.bytes; }
  /// Those that have been logged.
  const std::vector<std::string>& warnings() const { return warnings_; }
  std::vector<Optimizer::Note> rewrites() const { return optimizer_->notes(); }
  Placement take_placement() { return std::move(placement_); }
  /// For each input, whether it takes a growing cache as it is.
  const std::vector<bool>& growing_inputs() const { return growing_inputs_; }

  /// Creates the kernels and plans memory. This uses up the graph's constants.
  std::shared_ptr<const Program> compile(WeightStore& weights);

 private:
  /// Says which model an error is about. If its files have changed meanwhile, that is the error.
  template <class Stage>
  void naming_the_model(const Stage& stage);

  const ProviderChain& providers_;
  ParsedModel parsed_;
  std::unique_ptr<onnx::Model> model_;
  std::unique_ptr<Optimizer> optimizer_;
  std::unique_ptr<ContextWriter> context_writer_;
  Placement placement_;
  std::vector<bool> growing_inputs_;
  std::vector<std::string> warnings_;
};

}  // namespace sardonyx
