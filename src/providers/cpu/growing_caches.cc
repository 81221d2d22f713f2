#include "providers/cpu/growing_caches.h"

#include <algorithm>

#include "graph/op.h"
#include "graph/run_context.h"
#include "providers/cpu/cpu_provider.h"
#include "tensor/growing_cache.h"
#include "tensor/strides.h"

namespace sardonyx {
namespace {

/// Concat along the last axis but one, whose result is a growing cache.
struct AppendInPlace {
  /// The result's shape is left open, so that the runtime finds no memory for it.
  static void infer(Inference& node) {
    for (const int i : {0, 1}) node.require_type(i, Types<float>{});
    const Dims& past = node.shape(0);
    const Dims& added = node.shape(1);
    require(past.size() >= 2 && past.size() == added.size(), "inputs of ranks {} and {} cannot be joined",
            past.size(), added.size());
    for (size_t axis = 0; axis < past.size(); ++axis) {
      if (axis != past.size() - 2) unify(added[axis], past[axis], "the sizes of an axis that is not joined");
    }
  }

  static void copy(const Tensor& from, const Tensor& cache, int64_t position) {
    if (from.size() == 0) return;
    Tensor part = Tensor::borrow(from.shape(), cache.data<float>() + position * from.shape().back())
                      .with_strides(cache.strides());
    copy_tensor(from, part);
  }

  static void run(const Args& args) {
    const Tensor& past = args.input(0);
    const Tensor& added = args.input(1);
    const int64_t kept = past.shape().end()[-2];
    Shape shape = added.shape();
    shape.end()[-2] = checked_add(kept, shape.end()[-2]);
    if (element_count(shape) == 0) return args.set_output(0, Tensor(past.type(), shape));

    std::optional<Tensor> present = extend_in_place(past, added.shape().end()[-2]);
    if (!present) {
      present = new_growing_cache(past.type(), shape, args.context().results);
      copy(past, *present, 0);
    }
    copy(added, *present, kept);
    args.set_output(0, *present);
  }
};

// Not in the table of operators, so no file can name it and put its result before a reader of dense tensors.
constinit const OpDef kAppendInPlace = detail::define_op<AppendInPlace>(
    domains::sardonyx, "AppendInPlace", {.inputs = {2, 2}, .traits = kMovesData});

bool runs_here(const Node& node) { return node.provider->name() == kCpuProviderName; }

bool reads_shape(const Use& use) { return use.node->op->has(kReadsShapeOnly) && runs_here(*use.node); }

bool attends(const Use& use) {
  return use.node->is("sardonyx.FusedAttention") && (use.input == 1 || use.input == 2) &&
         runs_here(*use.node);
}

/// The Concat that makes the present of `past`, if that can grow in place.
Node* find_append(const Edge& past) {
  if (past.output_refs > 0 || std::ranges::count_if(past.uses, std::not_fn(reads_shape)) != 1) return nullptr;
  const auto [node, input] = *std::ranges::find_if_not(past.uses, reads_shape);
  if (!node->is("Concat") || node->inputs.size() != 2 || input != 0 || !runs_here(*node)) return nullptr;
  const Edge& present = *node->output();
  const int64_t axis = node->attributes.integer("axis");
  const bool joins_positions = axis == -2 || (axis >= 0 && axis == present.type.rank() - 2);
  const auto takes_strides = [](const Use& use) { return attends(use) || reads_shape(use); };
  const bool is_cache = present.output_refs > 0 && std::ranges::any_of(present.uses, attends);
  return joins_positions && is_cache && std::ranges::all_of(present.uses, takes_strides) ? node : nullptr;
}

}  // namespace

std::vector<bool> grow_caches_in_place(Graph& graph) {
  std::vector<bool> grows;
  for (const Edge* input : graph.inputs()) {
    Node* concat = find_append(*input);
    grows.push_back(concat != nullptr);
    if (concat == nullptr) continue;
    Node* append = graph.add_node(kAppendInPlace, concat->name, concat->inputs, 1, {}, concat);
    append->provider = concat->provider;
    append->inferred = true;
    graph.substitute(concat->output(), append->output());
    graph.erase_if_unused(concat);
  }
  return grows;
}

}  // namespace sardonyx
