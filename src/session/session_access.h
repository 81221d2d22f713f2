#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/export.h"
#include "sardonyx/session.h"
#include "session/config/joined_entries.h"
#include "session/load/model_file.h"

namespace sardonyx {

struct Placement;

/// How a session came to be as it is: what `sardonyx explain` shows.
struct Explanation {
  /// What was chosen and given up, and why: a sentence each.
  std::vector<std::string> notes;
  std::vector<ConfigEntry> entries;
  const Placement* placement = nullptr;
};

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

/// What the Python package and its command line need of a session beyond the public API.
class SARDONYX_INTERNAL_API SessionAccess {
 public:
  static Session open(const ModelSource& source, const Options& options);

  /// Those that it would take to load the same model again.
  static const FileIdentities& files(const Session& session);
  // After a run has fallen back, these give the new state. What they gave before stays valid.
  static const Explanation& explanation(const Session& session);
  static const std::vector<RewriteNote>& rewrites(const Session& session);
  static std::vector<StepProfile> step_profiles(const Session& session);
  /// As `Session::end_profiling`, for where there are no files: gives the trace itself.
  static std::optional<std::string> end_trace(const Session& session);
};

}  // namespace sardonyx
