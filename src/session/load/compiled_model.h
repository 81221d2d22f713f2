#pragma once

#include <memory>
#include <vector>

#include "providers/selection/chain.h"
#include "runtime/program.h"
#include "session/load/interface.h"
#include "session/session_access.h"

namespace sardonyx {

/// The immutable part of a session, the packed weights above all.
struct CompiledModel {
  Interface interface;
  Metadata metadata;
  std::vector<RewriteNote> rewrites;
  /// For each input, whether it takes a growing cache as it is.
  std::vector<bool> growing_inputs;
  std::vector<onnx::DataFile> data_files;
  Placement placement;
  std::shared_ptr<const Program> program;
};

/// Compiles the model, unless a living session has compiled the same files with options that give the same
/// program: then the two share it. Only the CPU's programs are shared, since any other provider's hold its
/// state, as custom operators do. Weights are packed on `pool`.
std::shared_ptr<const CompiledModel> compile_or_share(const ModelFile& source, const Options& options,
                                                      const ProviderChain& providers, ThreadPool& pool);

}  // namespace sardonyx
