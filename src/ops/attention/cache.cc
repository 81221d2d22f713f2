#include "ops/attention/cache.h"

#include "graph/run_context.h"
#include "ops/required_shape.h"
#include "tensor/growing_cache.h"

namespace sardonyx {
namespace {

void for_each_head(const Heads& cache, int64_t positions, Workspace& workspace,
                   FunctionRef<void(int64_t sequence, int64_t head)> body) {
  workspace.parallel_ranges(cache.batch * cache.count, positions * cache.size / 2 + 20,
                            [&](int64_t begin, int64_t end) {
                              for (int64_t i = begin; i < end; ++i) body(i / cache.count, i % cache.count);
                            });
}

}  // namespace

void require_cache_type(const Inference& node, int like, int cache) {
  if (node.has_input(cache) && node.type(like) == ElementType::kFloat && is_half(node.type(cache))) return;
  node.require_same_type(like, cache);
}

Dims appended_dims(const Inference& node, int past, const Dims& added) {
  if (!node.has_input(past)) return added;
  Dims shape = added;
  shape[2] = node.shape(past, 4)[2];
  require_shape(node, past, "the cache", shape);
  shape[2] = shape[2] + added[2];
  return shape;
}

void carry_over(const Heads& past, const Heads& cache, ProgressOf progress, Workspace& workspace) {
  const bool in_place = cache.data == past.data;
  const int64_t untouched = in_place ? past.length : 0;
  if (cache.length == untouched) return;
  for_each_head(cache, cache.length - untouched, workspace, [&](int64_t sequence, int64_t head) {
    const auto [kept, added, dropped] = progress(sequence);
    if (!in_place && kept > 0) copy_positions(past.from(dropped), cache, sequence, head, 0, kept);
    std::fill(cache.address(sequence, head, std::max(kept + added, untouched)),
              cache.address(sequence, head, cache.length), std::byte{0});
  });
}

void fill_cache(const Heads& past, const Heads& added, const Heads& cache, ProgressOf progress,
                Workspace& workspace) {
  carry_over(past, cache, progress, workspace);
  for_each_head(cache, added.length, workspace, [&](int64_t sequence, int64_t head) {
    const Progress own = progress(sequence);
    copy_positions(added, cache, sequence, head, own.past, own.added);
  });
}

Heads append_to_cache(const Heads* past, const Heads& added, const Heads* present, Workspace& workspace) {
  if (past == nullptr && present == nullptr) return added;
  const int64_t kept = past != nullptr ? past->length : 0;
  const Heads cache = present != nullptr ? *present : past->in_scratch(kept + added.length, workspace);
  fill_cache(
      past != nullptr ? *past : Heads{}, added, cache, [&](int64_t) { return Progress{kept, added.length}; },
      workspace);
  return cache;
}

Presents::Presents(const Attributes& attributes) : grow(attributes.flag(kGrowsCachesAttribute)) {}

void Presents::set_shape(Inference& node, int output, const Dims& shape) const {
  // The runtime finds no memory for an output whose shape is left open.
  if (!grow) node.set_shape(output, shape);
}

const Tensor& Presents::make(const Args& args, int past, int64_t added, int output) const {
  if (grow) args.set_output(output, extended_cache(args.input(past), added, args.context().results));
  return args.output(output);
}

Heads Presents::append(const Args& args, int past, const Heads& added, int output) const {
  std::optional<Heads> old;
  std::optional<Heads> present;
  if (args.has_input(past)) old = Heads::of(args.input(past));
  if (args.wants_output(output)) present = Heads::of(make(args, past, added.length, output));
  return append_to_cache(old ? &*old : nullptr, added, present ? &*present : nullptr, args.workspace());
}

}  // namespace sardonyx
