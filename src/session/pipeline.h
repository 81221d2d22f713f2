#pragma once

#include <memory>
#include <string>

#include "base/log.h"
#include "onnx/model.h"
#include "optimize/optimizer.h"
#include "providers/chain.h"
#include "runtime/program.h"
#include "session/loaded_model.h"

namespace sardonyx {

/// A model's bytes, parsed.
struct ParsedModel {
  /// `opened` is the source's file, if that is open already.
  explicit ParsedModel(const ModelSource& source, std::shared_ptr<const MappedFile> opened = {});

  SourceBytes bytes;
  /// Empty for a model given as bytes.
  std::filesystem::path path;
  /// What messages call it.
  std::string origin;
  onnx::ModelProto proto;
};

/// The way of a model from its bytes to a program. The constructor reads, optimises, places and lowers.
class Pipeline {
 public:
  Pipeline(const ModelSource& source, const Options& options, const ProviderChain& providers,
           std::shared_ptr<const MappedFile> opened = {});

  const onnx::Model& model() const { return *model_; }
  std::vector<Optimizer::Note> rewrites() const { return optimizer_->notes(); }
  /// For each input, whether it takes a growing cache as it is.
  const std::vector<bool>& growing_inputs() const { return growing_inputs_; }

  /// Creates the kernels and plans memory. This uses up the graph's constants.
  std::shared_ptr<const Program> compile();

 private:
  /// Says which model an error is about.
  template <class Stage>
  auto naming_the_model(const Stage& stage);

  ParsedModel parsed_;
  std::unique_ptr<onnx::Model> model_;
  std::unique_ptr<Optimizer> optimizer_;
  std::vector<bool> growing_inputs_;
};

}  // namespace sardonyx
