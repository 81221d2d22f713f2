#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/session.h"
#include "session/explanation.h"
#include "session/opened_source.h"

namespace sardonyx {

/// Time that one step of the program took, summed over the profiled runs.
struct StepProfile {
  std::string name;
  std::string op_type;
  std::string shapes;
  std::int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
};

/// A rewrite whose pattern was found, and what became of it.
struct RewriteNote {
  std::string rule;
  std::string node;
  /// Empty if the rule was applied.
  std::string declined_because;
};

/// What every language binding wraps: `Session` with inputs and outputs by position.
class LoadedModel {
 public:
  LoadedModel(const ModelSource& source, const Options& options);
  ~LoadedModel();

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& overridable_initializers() const;
  const std::vector<ValueInfo>& outputs() const;
  const Metadata& metadata() const;
  /// Those that it would take to load the same model again.
  const FileIdentities& files() const;
  const std::vector<ProviderChoice>& providers() const;
  int threads() const;

  // After a run has fallen back, these and `providers` give the new state. What they gave before stays valid.
  const std::vector<NodePlacement>& placement() const;
  const Explanation& explanation() const;
  void set_run_fallback(bool allowed) const;
  int fallback_count() const;

  /// The position among `inputs()` followed by `overridable_initializers()`. Throws for an unknown name.
  std::size_t input_position(std::string_view name) const;
  std::size_t output_position(std::string_view name) const;

  /// Takes a value for each input position (`kNone` where left out), checks them, and returns all outputs.
  /// `poll`, if given, is called on this thread about every 20 ms of a long run, and may throw to stop it.
  std::vector<Value> run(std::span<const Value> inputs, const RunOptions& options,
                         const std::function<void()>& poll = {}) const;

  /// Gives back the buffers that idle callers hold.
  void release_memory() const;

  std::vector<StepProfile> step_profiles() const;
  std::filesystem::path end_profiling() const;
  const std::vector<RewriteNote>& rewrites() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sardonyx
