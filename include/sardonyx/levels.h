#pragma once

namespace sardonyx {

enum class OptimizationLevel {
  kNone,      ///< Runs the nodes as the file has them.
  kBasic,     ///< Folds constants and removes redundant work.
  kExtended,  ///< Also fuses operators.
  kAll,       ///< Also changes memory layouts.
};

enum class LogLevel { kVerbose, kInfo, kWarning, kError, kFatal };

}  // namespace sardonyx
