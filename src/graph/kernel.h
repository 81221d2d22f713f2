#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "graph/args.h"
#include "graph/inference.h"

namespace sardonyx {

class Builder;
class Program;
struct Edge;
struct Node;

/// Names a packed weight. It must hold all that the packed bytes depend on.
struct WeightKey {
  /// The constant inputs that it is made from, the weights first. One that the node leaves out may be listed.
  std::vector<int> inputs;
  std::string_view format;
  /// Whatever else matters, besides the inputs' types and shapes and the instruction set.
  std::vector<int64_t> parameters = {};
};

/// What a kernel sees once, when its program is built: the chance to pack constant inputs.
/// A kernel must also run unprepared, as it does in constant folding.
class Preparation {
 public:
  virtual ~Preparation() = default;

  virtual bool has_input(int i) const = 0;
  /// What is known of an input, or of an output, before any run.
  virtual const Type& input(int i) const = 0;
  virtual const Type& output(int i) const = 0;

  /// The input's value if it is constant, or null. It lies on the host, and is valid during `prepare` only.
  virtual const Tensor* constant(int i) = 0;
  /// The same, but straight from the file and so perhaps misaligned: this spares a large weight a copy.
  virtual const Tensor* unaligned_constant(int i) const = 0;

  /// The `count` elements that `fill` writes on the session's threads, unless some node has had them written
  /// under this key already. They live as long as the program, are aligned to a cache line, and must hold no
  /// pointer. `run` cannot read the elements of the key's inputs, though their types and shapes stay.
  template <class T>
  const T* packed(const WeightKey& key, int64_t count,
                  std::type_identity_t<FunctionRef<void(T* to, Workspace&)>> fill) {
    return reinterpret_cast<const T*>(packed_bytes(
        key, saturated_size(checked_multiply(count, sizeof(T))),
        [&](std::byte* to, Workspace& workspace) { fill(reinterpret_cast<T*>(to), workspace); }));
  }
  /// The same for a format whose size depends on the values: it is packed in scratch memory, and copied.
  using Packer = FunctionRef<std::span<const std::byte>(Workspace&)>;
  virtual const std::byte* packed(const WeightKey& key, Packer pack) = 0;

  /// Says that the kernel has taken what it needs of a constant input. It is then neither kept nor uploaded
  /// for this node, and `run` sees only its type and shape.
  virtual void release(int i) = 0;

  /// Compiles one of the node's subgraphs.
  virtual std::shared_ptr<const Program> compile(std::string_view subgraph) = 0;
  virtual const Node& node() const = 0;

 private:
  virtual const std::byte* packed_bytes(const WeightKey& key, size_t size,
                                        FunctionRef<void(std::byte*, Workspace&)> fill) = 0;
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
