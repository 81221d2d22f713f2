#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "graph/kernel.h"

namespace sardonyx {

class WeightStore;

/// A graph compiled for running: immutable steps over numbered cells, shared by all callers.
class Program {
 public:
  static constexpr int kNone = -1;

  struct Step {
    std::unique_ptr<Kernel> kernel;
    const OpDef* op;
    /// The node's name, or else its first output's.
    std::string name;
    std::string provider;
    std::vector<int> inputs;
    std::vector<int> outputs;
    bool has_subgraphs = false;
    bool is_region = false;
    bool moved_channels = false;
    /// Computes sizes from shapes alone, so it runs only when those change.
    bool follows_shapes = false;
    /// The input whose memory output 0 takes over, or `kNone`.
    int overwritten_input = kNone;
  };

  struct CellPlan {
    /// A constant whose elements no step reads has a null data pointer.
    std::optional<Tensor> constant;
    /// `kNone` for a view, an input, or a result that leaves the program.
    int slot = kNone;
    bool wanted = true;
    MemorySpace space = {};
  };

  /// How an output can be made in the caller's memory.
  struct OutputPlan {
    /// The cell that a step writes its elements to, or `kNone` if they lie elsewhere.
    int written_cell = kNone;
    /// The input that it is the next state of, and may share its memory with; or `kNone`.
    int cache_input = kNone;
    Type type;
  };

  /// Where a run finds the size that a symbol stands for.
  struct InputSymbol {
    int symbol;
    size_t input;
    size_t axis;
  };

  struct MadeKernel {
    std::unique_ptr<Kernel> kernel;
    std::string_view provider;
  };
  using KernelMaker = FunctionRef<MadeKernel(Node&)>;

  /// Consumes the graph's kernels and constants. The program keeps no pointer into the model's bytes.
  static std::shared_ptr<const Program> compile(Graph& graph, const SymbolTable& symbols,
                                                KernelMaker make_kernel, WeightStore& weights);

  std::vector<Step> steps;
  std::vector<CellPlan> cells;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<OutputPlan> output_plans;
  /// Checked as each run starts.
  std::vector<Assumption> assumptions;
  // These three are set in the main program only.
  bool has_assumptions_anywhere = false;
  std::optional<SymbolTable> symbols;
  std::vector<InputSymbol> input_symbols;
  /// For each slot, the most bytes that it is known to need; it grows if shapes ask for more.
  std::vector<size_t> slot_sizes;
  std::vector<MemorySpace> slot_spaces;
  /// What the kernels have packed, and the constants copied out of the file. Subprograms share it.
  std::shared_ptr<const void> weights;
};

}  // namespace sardonyx
