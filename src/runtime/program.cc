#include "runtime/program.h"

#include <map>
#include <tuple>

#include "graph/region.h"
#include "runtime/memory_plan.h"
#include "runtime/weight_store.h"
#include "tensor/device_memory.h"

namespace sardonyx {
namespace {

/// What a program and its subprograms share while they are compiled.
struct Compilation {
  Program::KernelMaker make_kernel;
  WeightStore& weights;
  bool has_assumptions = false;
  /// By space, and the source's address, type and size. As in the `WeightPacker`, an address names a source.
  std::map<std::tuple<int, const void*, ElementType, int64_t>, Tensor> uploaded = {};

  std::shared_ptr<Program> compile(Graph& graph);

  Tensor keep(const Tensor& constant, MemorySpace space) {
    if (!is_device(space)) return weights.keep(constant);
    Tensor& copy = uploaded[{space.device, constant.raw_data(), constant.type(), constant.size()}];
    if (copy.space().is_host()) copy = constant.copy_to(space);
    return copy.reshaped(constant.shape());
  }
};

class NodePreparation final : public Preparation {
 public:
  NodePreparation(Compilation& compilation, const Node& node)
      : compilation_(compilation), node_(node), aligned_(node.inputs.size()), released_(node.inputs.size()) {}

  bool has_input(int i) const override { return node_.input(i) != nullptr; }
  const Type& input(int i) const override {
    require(has_input(i), "input {} is required", i);
    return node_.inputs[i]->type;
  }
  const Type& output(int i) const override { return node_.outputs.at(i)->type; }

  const Tensor* constant(int i) override {
    if (unaligned_constant(i) == nullptr) return nullptr;
    if (!aligned_[i]) aligned_[i] = compilation_.weights.read(*unaligned_constant(i));
    return &*aligned_[i];
  }
  const Tensor* unaligned_constant(int i) const override { return node_.constant(i); }

  const std::byte* packed(const WeightKey& key, Packer pack) override {
    release_inputs(key);
    return compilation_.weights.packed(node_, key, pack).data();
  }
  void release(int i) override { released_.at(i) = true; }
  bool is_released(size_t i) const { return released_[i]; }

  std::shared_ptr<const Program> compile(std::string_view subgraph) override {
    return compilation_.compile(node_.subgraph(subgraph));
  }
  const Node& node() const override { return node_; }

 private:
  const std::byte* packed_bytes(const WeightKey& key, size_t size,
                                FunctionRef<void(std::byte*, Workspace&)> fill) override {
    release_inputs(key);
    return compilation_.weights.packed(node_, key, size, fill);
  }

  void release_inputs(const WeightKey& key) {
    for (const int i : key.inputs) {
      if (has_input(i)) released_[i] = true;
    }
  }

  Compilation& compilation_;
  const Node& node_;
  std::vector<std::optional<Tensor>> aligned_;
  std::vector<bool> released_;
};

class Compiler {
 public:
  Compiler(Compilation& compilation, Graph& graph)
      : compilation_(compilation),
        graph_(graph),
        cells_(graph.edge_count(), Program::kNone),
        prepared_uses_(graph.edge_count()) {}

  std::shared_ptr<Program> run() {
    graph_.erase_unused();
    program_->weights = compilation_.weights.memory();
    program_->assumptions = graph_.assumptions();
    compilation_.has_assumptions |= !graph_.assumptions().empty();
    program_->inputs = cells_of(graph_.inputs());
    const std::vector<Node*> nodes = graph_.nodes();
    for (Node* node : nodes) add_step(*node);
    program_->outputs = cells_of(graph_.outputs());
    for (const Edge* output : graph_.outputs()) keep_if_constant(*output);
    plan_memory(*program_, edges_);
    return program_;
  }

 private:
  std::vector<int> cells_of(const std::vector<Edge*>& edges) {
    return transformed(edges, [&](Edge* edge) { return edge != nullptr ? cell_of(*edge) : Program::kNone; });
  }

  int cell_of(const Edge& edge) {
    int& cell = cells_[edge.id];
    if (cell != Program::kNone) return cell;
    cell = static_cast<int>(edges_.size());
    edges_.push_back(&edge);
    Program::CellPlan& plan = program_->cells.emplace_back();
    plan.wanted = edge.is_used();
    plan.space = edge.space;
    if (edge.constant) {
      TensorAccess::set_layout(plan.constant.emplace(), edge.constant->type(), edge.constant->shape(),
                               edge.constant->size());
    }
    return cell;
  }

  void keep_if_constant(const Edge& edge) {
    std::optional<Tensor>& kept = program_->cells[cells_[edge.id]].constant;
    if (edge.constant && kept->raw_data() == nullptr) kept = compilation_.keep(*edge.constant, edge.space);
  }

  void add_step(Node& node) {
    Program::MadeKernel made = compilation_.make_kernel(node);
    Program::Step step{.kernel = std::move(made.kernel),
                       .op = node.op,
                       .name = name_of(node),
                       .provider = std::string(made.provider),
                       .inputs = cells_of(node.inputs),
                       .outputs = cells_of(node.outputs),
                       .has_subgraphs = !node.subgraphs.empty(),
                       .is_region = is_region(node),
                       .moved_channels = node.moved_channels};
    NodePreparation preparation(compilation_, node);
    try {
      // A node that failed its shape rule, in a branch not yet taken, has inputs that nothing has validated.
      if (node.inferred) step.kernel->prepare(preparation);
    } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): every kernel can run unprepared.
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", to_text(node), error.what());
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge* input = node.inputs[i];
      if (input == nullptr || !input->constant) continue;
      if (!preparation.is_released(i)) keep_if_constant(*input);
      // Each weight is dropped as soon as it is packed, which keeps the peak near the size of the model.
      compilation_.weights.evict(*input->constant);
      if (++prepared_uses_[input->id] == input->uses.size() && input->output_refs == 0)
        input->drop_constant();
    }
    program_->steps.push_back(std::move(step));
  }

  Compilation& compilation_;
  Graph& graph_;
  std::shared_ptr<Program> program_ = std::make_shared<Program>();
  std::vector<int> cells_;  // By edge id.
  std::vector<size_t> prepared_uses_;
  std::vector<const Edge*> edges_;  // By cell.
};

std::shared_ptr<Program> Compilation::compile(Graph& graph) { return Compiler(*this, graph).run(); }

}  // namespace

std::shared_ptr<const Program> Program::compile(Graph& graph, const SymbolTable& symbols,
                                                KernelMaker make_kernel, WeightStore& weights) {
  Compilation compilation{make_kernel, weights};
  const std::shared_ptr<Program> program = compilation.compile(graph);
  program->has_assumptions_anywhere = compilation.has_assumptions;
  program->symbols = symbols;
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const std::optional<Dims>& shape = graph.inputs()[input]->type.shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      if (const auto symbol = (*shape)[axis].symbol())
        program->input_symbols.push_back({*symbol, input, axis});
    }
  }
  return program;
}

}  // namespace sardonyx
