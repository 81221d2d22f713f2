#pragma once

// What the command line and the tests need beyond running a model.

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/export.h"
#include "base/machine_limits.h"
#include "graph/rows/row_tracing.h"
#include "onnx/inventory.h"
#include "session/session_access.h"

namespace sardonyx {

/// A model as its file has it, subgraphs and functions included.
struct ModelSummary : onnx::Inventory {
  std::int64_t ir_version = 0;
  std::map<std::string, std::int64_t> opsets;
  Metadata metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

/// Works on models that cannot run, too.
SARDONYX_INTERNAL_API ModelSummary summarize_model(const ModelSource& source);

/// The graph as a session with these options would run it, a node a line.
SARDONYX_INTERNAL_API std::string print_optimized_graph(const ModelSource& source, const Options& options);

/// What each output makes of a batch of rows that lie along the first axis of the inputs named `batched`.
SARDONYX_INTERNAL_API std::vector<RowFate> trace_model_rows(const ModelSource& source, const Options& options,
                                                            const std::vector<std::string>& batched);

/// The main graph's initializers of floating-point types that have at most so many elements, by name.
SARDONYX_INTERNAL_API std::vector<std::pair<std::string, Tensor>> float_initializers(
    const ModelSource& source, std::int64_t most_elements);

/// Parses a serialised `TensorProto`, as in a `.pb` file, into its name and value.
SARDONYX_INTERNAL_API std::pair<std::string, Tensor> read_tensor_proto(std::span<const std::byte> bytes);

/// Every operator in this build, as domain and name.
SARDONYX_INTERNAL_API std::vector<std::pair<std::string, std::string>> operator_names();

/// The CPU first.
SARDONYX_INTERNAL_API std::vector<std::string> available_providers();

/// The instruction sets that this machine can run, lowest first, by the names that `SARDONYX_ISA` takes.
SARDONYX_INTERNAL_API std::vector<std::string> supported_instruction_sets();
SARDONYX_INTERNAL_API std::string active_instruction_set();

/// The number of threads that a session without a budget uses.
SARDONYX_INTERNAL_API int default_thread_count();

/// Measures peak float32 arithmetic and the read bandwidth of main memory. Takes about a second.
SARDONYX_INTERNAL_API MachineLimits measure_machine_limits(int threads);
/// The same for one of a provider's devices.
SARDONYX_INTERNAL_API MachineLimits measure_device_limits(std::string_view provider, size_t device);

}  // namespace sardonyx
