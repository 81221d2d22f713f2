#include "providers/partition/copies.h"

#include <map>

#include "graph/op.h"
#include "graph/run_context.h"
#include "tensor/device_queues.h"

namespace sardonyx {
namespace {

struct Copy {
  static void infer(Inference& node) { node.set_shape(0, node.shape(0)); }

  static void run(const Args& args) {
    DeviceQueues& devices = *args.context().devices;
    devices.copy(args.input(0), args.output(0));
    if (args.output(0).space().is_host()) devices.finish();
  }
};

// Not in the table of operators, so no file can name them. The names are those in ONNX Runtime's profiles.
constinit const OpDef kToHost =
    detail::define_op<Copy>(domains::sardonyx, "MemcpyToHost", {.traits = kMovesData});
constinit const OpDef kToDevice =
    detail::define_op<Copy>(domains::sardonyx, "MemcpyFromHost", {.traits = kMovesData});

constexpr MemorySpace kHost;

bool may_leave_host(const Edge& edge) {
  const ElementType element = edge.type.element;
  return edge.type.is_tensor() && element != ElementType::kString && element != ElementType::kUndefined;
}

MemorySpace space_of(const Provider& provider) {
  const std::shared_ptr<DeviceMemory> memory = provider.memory();
  return memory ? memory->space() : kHost;
}

/// Such a node has no kernel to run, so its output lies wherever its input does.
bool renames_shape(const Node& node) {
  return node.op->has(kView) && node.inputs[0]->type.element == node.output()->type.element;
}

class Copier {
 public:
  Copier(Graph& graph, const Provider& cpu) : graph_(graph), cpu_(cpu) {}

  void run() {
    graph_.erase_unused();
    const std::vector<Node*> nodes = graph_.nodes();
    for (const Node* node : nodes) {
      if (is_steered(*node)) place_subgraphs(*node);
    }
    for (Edge* input : graph_.inputs()) input->space = may_leave_host(*input) ? home_of(*input) : kHost;
    for (Node* node : nodes) {
      bring_inputs(*node);
      if (!is_steered(*node)) place_outputs(*node);
    }
  }

 private:
  bool is_steered(const Node& node) const { return node.provider == &cpu_ && !node.subgraphs.empty(); }

  /// The results of If and the carried values of Loop stay on the device that makes them.
  void place_subgraphs(const Node& node) const {
    std::vector<Copier> inner;
    inner.reserve(node.subgraphs.size());
    for (const Subgraph& subgraph : node.subgraphs) inner.emplace_back(*subgraph.graph, cpu_).run();
    const bool is_loop = node.is("Loop");
    const int64_t first = is_loop ? 1 : 0;
    const int64_t count = is_loop         ? std::ssize(node.inputs) - node.capture_count - 2
                          : node.is("If") ? std::ssize(node.outputs)
                                          : 0;
    for (int64_t i = 0; i < count && node.inferred; ++i) {
      MemorySpace space = kHost;
      bool may_leave = may_leave_host(*node.outputs[i]);
      if (is_loop) may_leave = may_leave && may_leave_host(*node.inputs[2 + i]);
      for (const Copier& each : inner) {
        const Edge& result = *each.graph_.outputs()[first + i];
        may_leave = may_leave && may_leave_host(result);
        if (result.space != kHost && result.space != kAnywhere) space = result.space;
      }
      node.outputs[i]->space = may_leave ? space : kHost;
    }
    for (Copier& each : inner) {
      for (int64_t i = 0; i < std::ssize(each.graph_.outputs()); ++i) {
        const bool stays = i >= first && i < first + count && node.inferred;
        Edge& result = *each.graph_.outputs()[i];
        each.graph_.set_output(i, each.in_space(result, stays ? node.outputs[i - first]->space : kHost));
      }
    }
  }

  static MemorySpace wanted_by_control_flow(const Node& node, int input) {
    const int64_t from_end = std::ssize(node.inputs) - input;
    // Which branch will read a capture is not known, so each fetches its own.
    if (from_end <= node.capture_count)
      return node.is("If") ? kAnywhere : node.subgraphs[0].graph->inputs().end()[-from_end]->space;
    return node.is("Loop") && input >= 2 && node.inferred ? node.outputs[input - 2]->space : kHost;
  }

  MemorySpace wanted_by(const Node& node, int input) const {
    if (!may_leave_host(*node.inputs[input])) return kHost;
    if (node.op->has(kReadsShapeOnly) || (input == 0 && renames_shape(node))) return kAnywhere;
    if (is_steered(node)) return wanted_by_control_flow(node, input);
    return node.provider->reads_on_host(node, input) ? kHost : space_of(*node.provider);
  }

  /// Where all the readers of a value want it, through any views; the host if they differ.
  MemorySpace home_of(const Edge& edge) const {
    MemorySpace home = kAnywhere;
    for (const auto& [node, input] : edge.uses) {
      const MemorySpace wanted =
          input == 0 && renames_shape(*node) ? home_of(*node->output()) : wanted_by(*node, input);
      if (wanted != kAnywhere) home = home == kAnywhere || home == wanted ? wanted : kHost;
    }
    return home;
  }

  void bring_inputs(Node& node) {
    const bool was_inferred = node.inferred;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      Edge* input = node.inputs[i];
      if (input == nullptr) continue;
      const bool views_constant = i == 0 && input->constant && renames_shape(node);
      const MemorySpace wanted = views_constant ? home_of(*node.output()) : wanted_by(node, i);
      if (wanted != kAnywhere && wanted != input->space)
        graph_.set_input(&node, i, in_space(*input, wanted, &node));
    }
    node.inferred = was_inferred;
  }

  static void place_outputs(const Node& node) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const bool on_host = !may_leave_host(*node.outputs[i]) || node.provider->writes_on_host(node, i);
      node.outputs[i]->space = i == 0 && renames_shape(node) ? node.inputs[0]->space
                               : on_host                     ? kHost
                                                             : space_of(*node.provider);
    }
  }

  /// A new copy stands before `reader`, or at the end.
  Edge* in_space(Edge& edge, MemorySpace space, Node* reader = nullptr) {
    if (edge.space == space) return &edge;
    Edge*& copy = copies_[{edge.id, space.device}];
    if (copy != nullptr) return copy;
    if (edge.constant) {
      copy = graph_.add_constant(*edge.constant);
    } else {
      Node* node = graph_.add_node(space.is_host() ? kToHost : kToDevice, {}, {&edge}, 1, {}, reader);
      node->provider = &cpu_;
      node->inferred = true;
      copy = node->output();
    }
    copy->name = edge.name;
    copy->type = edge.type;
    copy->space = space;
    return copy;
  }

  Graph& graph_;
  const Provider& cpu_;
  std::map<std::pair<int, int>, Edge*> copies_;  // By edge and space.
};

}  // namespace

void insert_copies(Graph& graph, const Provider& cpu) { Copier(graph, cpu).run(); }

}  // namespace sardonyx
