#include "providers/cpu/growing_caches.h"

#include <algorithm>

#include "graph/op.h"
#include "graph/run_context.h"
#include "providers/cpu/cache_readers.h"
#include "tensor/growing_cache.h"
#include "tensor/strides.h"

namespace sardonyx {
namespace {

/// Concat along the last axis but one, whose result is a growing cache. With one input it hands a cache on.
struct AppendInPlace {
  /// The result's shape is left open, so that the runtime finds no memory for it.
  static void infer(Inference& node) {
    if (!node.has_input(1)) return;
    const Dims& past = node.shape(0);
    node.require_same_type(0, 1);
    const Dims& added = node.shape(1);
    require(past.size() >= 2 && past.size() == added.size(), "inputs of ranks {} and {} cannot be joined",
            past.size(), added.size());
    for (size_t axis = 0; axis < past.size(); ++axis) {
      if (axis != past.size() - 2) unify(added[axis], past[axis], "the sizes of an axis that is not joined");
    }
  }

  static void copy(const Tensor& from, const Tensor& cache, int64_t position) {
    if (from.size() == 0) return;
    const auto* start = static_cast<const std::byte*>(cache.raw_data()) +
                        position * from.shape().back() * size_of(from.type());
    Tensor part = Tensor::borrow(from.type(), from.shape(), start).with_strides(cache.strides());
    copy_tensor(from, part);
  }

  static void run(const Args& args) {
    const Tensor& past = args.input(0);
    const int64_t count = args.has_input(1) ? args.input(1).shape().end()[-2] : 0;
    const Tensor present = extended_cache(past, count, args.context().results);
    if (present.raw_data() != past.raw_data()) copy(past, present, 0);
    if (count > 0) copy(args.input(1), present, past.shape().end()[-2]);
    args.set_output(0, present);
  }
};

// Not in the table of operators, so no file can name it and put its result before a reader of dense tensors.
constinit const OpDef kAppendInPlace = detail::define_op<AppendInPlace>(
    domains::sardonyx, "AppendInPlace", {.inputs = {1, 2}, .traits = kMovesData});

/// A graph, which may be a branch of an If in another.
struct Scope {
  Graph& graph;
  const Node* owner = nullptr;
  const Scope* outer = nullptr;
};

bool takes_strides(Edge& edge, const Scope& scope);

/// Whether `test` holds for the edge that stands for a capture in each branch of an If. Any other use fails.
bool holds_in_branches(const Use& use, const Scope& scope, const auto& test) {
  const Node& node = *use.node;
  if (!node.is("If") || use.input == 0 || !runs_on_cpu(node)) return false;
  return std::ranges::all_of(node.subgraphs, [&](const Subgraph& branch) {
    return test(*branch.graph->inputs()[use.input - 1], Scope{*branch.graph, &node, &scope});
  });
}

/// Whether the edge may hold a growing cache, as far as its being an output goes.
bool may_leave(Edge& edge, const Scope& scope) {
  const std::vector<Edge*>& outputs = scope.graph.outputs();
  for (size_t i = 0; scope.owner != nullptr && edge.output_refs > 0 && i < outputs.size(); ++i) {
    if (outputs[i] == &edge && !takes_strides(*scope.owner->outputs[i], *scope.outer)) return false;
  }
  return true;
}

bool takes_strides(Edge& edge, const Scope& scope) {
  return may_leave(edge, scope) && std::ranges::all_of(edge.uses, [&](const Use& use) {
           return reads_shape(use) || reads_as_cache(use) || holds_in_branches(use, scope, takes_strides);
         });
}

/// Whether the use joins new positions to a past, for attention and for the caller.
bool concatenates(const Use& use, const Scope& scope) {
  const Node& node = *use.node;
  if (!node.is("Concat") || node.inputs.size() != 2 || use.input != 0 || !runs_on_cpu(node)) return false;
  Edge& present = *node.output();
  const int64_t axis = node.attributes.integer("axis");
  return (axis == -2 || (axis >= 0 && axis == present.type.rank() - 2)) && present.output_refs > 0 &&
         std::ranges::any_of(present.uses, reads_as_cache) && takes_strides(present, scope);
}

/// The same for an attention operator that makes its own presents. Those of its keys and values grow
/// together.
bool extends(const Use& use, const Scope& scope) {
  const Caches caches = use.node->op->signature.caches;
  if (present_of(use) == nullptr || present_of(use)->output_refs == 0) return false;
  for (int input = caches.input; input < caches.input + caches.count; ++input) {
    Edge* present = present_of({use.node, input});
    if (present != nullptr && !takes_strides(*present, scope)) return false;
  }
  return true;
}

Node* add_inferred(Graph& graph, const OpDef& op, std::vector<Edge*> inputs, size_t outputs,
                   Attributes attributes, Node& before) {
  Node* node = graph.add_node(op, before.name, std::move(inputs), static_cast<int>(outputs),
                              std::move(attributes), &before);
  node->provider = before.provider;
  node->inferred = true;
  return node;
}

void make_growing(Graph& graph, Node& node) {
  if (node.attributes.has(kGrowsCachesAttribute)) return;
  const Node* growing =
      add_inferred(graph, node.is("Concat") ? kAppendInPlace : *node.op, node.inputs, node.outputs.size(),
                   Attributes(node.attributes).set(std::string(kGrowsCachesAttribute), int64_t{1}), node);
  for (size_t i = 0; i < node.outputs.size(); ++i) graph.substitute(node.outputs[i], growing->outputs[i]);
  graph.erase_if_unused(&node);
}

/// A result that is an input would be copied, unless it is a growing cache, which nobody may write to.
void hand_on(Graph& graph, Edge& cache) {
  Node* node = add_inferred(graph, kAppendInPlace, {&cache}, 1, {}, *graph.first());
  node->provider = std::ranges::find_if(cache.uses, reads_as_cache)->node->provider;
  graph.substitute(&cache, node->output());
  graph.set_input(node, 0, &cache);
  node->inferred = true;
}

/// Where one input of the model is continued as a cache.
struct Growth {
  std::vector<std::pair<Graph*, Node*>> appends;
  /// Cross-attention's keys and values may be returned as they came.
  std::vector<std::pair<Graph*, Edge*>> returns;

  /// False if something needs the input dense.
  bool follow(Edge& past, const Scope& scope) {
    const auto follow_on = [this](Edge& edge, const Scope& inner) { return follow(edge, inner); };
    for (const Use& use : past.uses) {
      if (concatenates(use, scope) || extends(use, scope)) {
        appends.emplace_back(&scope.graph, use.node);
      } else if (!reads_shape(use) && !reads_as_cache(use) && !holds_in_branches(use, scope, follow_on)) {
        return false;
      }
    }
    if (past.output_refs == 0) return true;
    returns.emplace_back(&scope.graph, &past);
    return past.type.rank() >= 2 && std::ranges::any_of(past.uses, reads_as_cache) && may_leave(past, scope);
  }
};

}  // namespace

std::vector<bool> grow_caches_in_place(Graph& graph) {
  std::vector<bool> grows;
  for (Edge* input : graph.inputs()) {
    Growth growth;
    grows.push_back(growth.follow(*input, {graph}) && (!growth.appends.empty() || !growth.returns.empty()));
    if (!grows.back()) continue;
    for (const auto& [owner, node] : growth.appends) {
      if (!node->erased) make_growing(*owner, *node);
    }
    for (const auto& [owner, cache] : growth.returns) hand_on(*owner, *cache);
  }
  return grows;
}

}  // namespace sardonyx
