#pragma once

#include <memory>
#include <vector>

#include "providers/selection/chain.h"
#include "runtime/program.h"
#include "session/load/interface.h"
#include "session/load/mapped_weights.h"
#include "session/session_access.h"

namespace sardonyx {

class Pipeline;

/// The immutable part of a session, the packed weights above all.
struct CompiledModel {
  Interface interface;
  Metadata metadata = {};
  std::vector<RewriteNote> rewrites = {};
  /// For each input, whether it takes a growing cache as it is.
  std::vector<bool> growing_inputs = {};
  std::vector<onnx::DataFile> data_files = {};
  Placement placement = {};
  /// A seeded kernel counts its draws, and each session's series must start from the seed.
  bool draws_from_seed = false;
  std::shared_ptr<const Program> program = {};
  /// Null if the weights are the process's own.
  std::unique_ptr<const MappedWeights> mapped = {};
};

/// All but the program.
std::unique_ptr<CompiledModel> describe_model(Pipeline& pipeline);
/// Uses the pipeline up. The other arguments are `WeightPacker`'s.
std::unique_ptr<CompiledModel> compile_model(Pipeline& pipeline, ThreadPool& pool, bool shares_weights);

/// All that a model's program depends on, besides the model, the build and the processor.
std::string program_key(const Options& options, const ProviderChain& providers);

/// Compiles the model, unless a living session has compiled the same files with options that give the same
/// program: then the two share it. Only the CPU's programs are shared, since any other provider's hold its
/// state, as custom operators do. Weights are packed on `pool`, or mapped from the cache.
std::shared_ptr<const CompiledModel> compile_or_share(const ModelFile& source, const Options& options,
                                                      const ProviderChain& providers, ThreadPool& pool);

}  // namespace sardonyx
