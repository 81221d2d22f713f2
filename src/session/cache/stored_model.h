#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cache/folder.h"
#include "session/cache/stored_weights.h"
#include "session/load/compiled_model.h"
#include "session/load/pipeline.h"

namespace sardonyx::cache {

/// A model that has just been compiled, with all that its entry will hold.
class RecordedModel {
 public:
  /// Uses the pipeline up.
  RecordedModel(Pipeline& pipeline, ThreadPool& pool);

  void write(const Folder& folder, const std::filesystem::path& entry, std::string_view label);
  /// Its weights are the process's own.
  std::unique_ptr<CompiledModel> take() { return std::move(compiled_); }

 private:
  WeightRecorder weights_;
  std::unique_ptr<CompiledModel> compiled_;
  std::string description_;
};

struct RestoredModel {
  /// Its `data_files` are left to the caller.
  std::unique_ptr<CompiledModel> compiled;
  /// What loading it logged at first.
  std::vector<std::string> warnings;
};

/// Throws if the entry does not give the program that was recorded.
RestoredModel restore_model(const std::shared_ptr<Entry>& entry, const std::filesystem::path& path,
                            const ProviderChain& providers);

}  // namespace sardonyx::cache
