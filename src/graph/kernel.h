#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "graph/args.h"
#include "graph/inference.h"

namespace sardonyx {

class Builder;
class Program;
struct Edge;
struct Node;

/// What a kernel sees once, when its program is built: the chance to pack constant inputs.
/// A kernel must also run unprepared, as it does in constant folding.
class Preparation {
 public:
  virtual ~Preparation() = default;

  virtual bool has_input(int i) const = 0;
  /// What is known of an input, or of an output, before any run.
  virtual const Type& input(int i) const = 0;
  virtual const Type& output(int i) const = 0;

  /// The input's value if it is constant, or null. It is valid during `prepare` only.
  virtual const Tensor* constant(int i) = 0;
  /// The same, but straight from the file and so perhaps misaligned: this spares a large weight a copy.
  virtual const Tensor* unaligned_constant(int i) const = 0;

  /// Memory that lives as long as the program, aligned to a cache line.
  template <class T>
  T* allocate(int64_t count) {
    return static_cast<T*>(allocate_bytes(static_cast<size_t>(checked_multiply(count, sizeof(T)))));
  }

  /// Says that `run` will not read the elements of constant input `i`, so they need not be kept.
  /// Its type and shape stay available.
  virtual void release(int i) = 0;

  /// Compiles one of the node's subgraphs.
  virtual std::shared_ptr<const Program> compile(std::string_view subgraph) = 0;
  virtual const Node& node() const = 0;

 private:
  virtual void* allocate_bytes(size_t size) = 0;
};

/// What one caller's `bind` leaves for its `run`.
struct Binding {
  virtual ~Binding() = default;
};

/// One step of a program. It is immutable once prepared, and shared by all callers.
/// Operators do not derive from this: see graph/op.h.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual void infer(Inference& node) const = 0;
  /// For a composite operator: emits simpler nodes, and returns what replaces each output.
  virtual std::vector<Edge*> expand(Builder& /*graph*/, const Node& /*node*/) const { return {}; }
  virtual void prepare(Preparation& /*preparation*/) {}
  /// Called before `run` whenever shapes have changed.
  virtual void bind(const Args& /*args*/, std::unique_ptr<Binding>& /*binding*/) const {}
  virtual void run(Binding* binding, const Args& args) const = 0;
  /// Floating-point operations in one run, for the profiler.
  virtual double flops(const Args& /*args*/) const { return 0; }
};

/// What the numeric pass over one step found.
struct NumericShapes {
  /// Outputs whose shapes are set. `run` makes the others.
  std::vector<Cell*> shaped_outputs;
  /// Inputs whose values, not only shapes, decided them.
  std::vector<int> deciding_inputs;
  /// Every output is an empty tensor, so there is nothing to run.
  bool all_empty = false;
};

/// Runs the shape rule on the actual inputs, and shapes the outputs.
NumericShapes infer_numerically(const Kernel& kernel, const Args& args);

}  // namespace sardonyx
