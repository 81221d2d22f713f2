#include "ops/attention/heads.h"

#include <cmath>
#include <cstring>

#include "ops/required_shape.h"
#include "tensor/shapes.h"

namespace sardonyx {

void copy_positions(const Heads& from, const Heads& to, int64_t sequence, int64_t head, int64_t position,
                    int64_t count) {
  if (from.size == 0) return;
  const int64_t run = from.position_stride == from.size && to.position_stride == to.size ? count : 1;
  for (int64_t i = 0; i < count; i += run) {
    std::memcpy(to.address(sequence, head, position + i), from.address(sequence, head, i),
                run * from.size * from.element_size());
  }
}

Dims head_dims(const Dims& shape, int64_t heads) {
  if (shape.size() == 4) return shape;
  require(shape.size() == 3, "heads need rank 3 or 4, but the shape is {}", shape);
  require(heads > 0, "an input of rank 3 needs a positive number of heads");
  const Dim size = floor_div(shape[2], heads);
  require(!differ(size * heads, shape[2]), "{} features do not split into {} heads", shape[2], heads);
  return {shape[0], heads, shape[1], size};
}

void require_matching_heads(const Dims& query, const Dims& key, const Dims& value) {
  unify(query[0], key[0], "the batch sizes of the queries and the keys");
  unify(query[3], key[3], "the head sizes of the queries and the keys");
  require(std::equal(key.begin(), key.end() - 1, value.begin(), std::not_fn(differ)),
          "keys of the shape {} do not go with values of the shape {}", key, value);
  require(key[1] != 0 && !differ(floor_div(query[1], key[1]) * key[1], query[1]),
          "{} heads of queries cannot share {} heads of keys", query[1], key[1]);
}

Dims appended_dims(const Inference& node, int past, const Dims& added) {
  if (!node.has_input(past)) return added;
  Dims shape = added;
  shape[2] = node.shape(past, 4)[2];
  require_shape(node, past, "the cache", shape);
  shape[2] = shape[2] + added[2];
  return shape;
}

Heads Heads::dense(const void* data, bool wide, int64_t batch, int64_t count, int64_t length, int64_t size) {
  return {data, wide, batch, count, length, size, count * length * size, length * size, size};
}

Heads Heads::in_columns(const Tensor& tensor, int64_t first, int64_t count, int64_t size) {
  const Shape& shape = tensor.shape();
  const int64_t hidden = product(shape, 2, shape.size());
  const void* data = static_cast<const std::byte*>(tensor.raw_data()) + first * size_of(tensor.type());
  return {
      data,  tensor.type() == ElementType::kDouble, shape[0], count, shape[1], size, shape[1] * hidden, size,
      hidden};
}

Heads Heads::of(const Tensor& tensor, int64_t heads) {
  const Shape& shape = tensor.shape();
  if (shape.size() == 3) return in_columns(tensor, 0, heads, shape[2] / heads);
  return dense(tensor.raw_data(), tensor.type() == ElementType::kDouble, shape[0], shape[1], shape[2],
               shape[3]);
}

void fill_cache(const Heads& past, const Heads& added, const Heads& cache,
                FunctionRef<Progress(int64_t)> progress, Workspace& workspace) {
  const bool in_place = cache.data == past.data && cache.length == past.length;
  const int64_t head_cost = (in_place ? added.length : cache.length) * cache.size / 2 + 20;
  workspace.parallel_ranges(cache.batch * cache.count, head_cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t sequence = i / cache.count;
      const int64_t head = i % cache.count;
      const auto [kept, count] = progress(sequence);
      copy_positions(added, cache, sequence, head, kept, count);
      if (in_place) continue;
      copy_positions(past, cache, sequence, head, 0, kept);
      std::fill(cache.address(sequence, head, kept + count), cache.address(sequence, head, cache.length),
                std::byte{0});
    }
  });
}

Heads append_to_cache(const Heads* past, const Heads& added, void* present, Workspace& workspace) {
  if (past == nullptr && present == nullptr) return added;
  const int64_t kept = past != nullptr ? past->length : 0;
  Heads cache = Heads::dense(present, added.wide, added.batch, added.count, kept + added.length, added.size);
  if (cache.batch_stride == 0) return cache;
  if (present == nullptr) {
    cache.data = workspace.scratch<std::byte>(cache.batch * cache.batch_stride * cache.element_size());
  }
  fill_cache(
      past != nullptr ? *past : Heads{}, added, cache, [&](int64_t) { return Progress{kept, added.length}; },
      workspace);
  return cache;
}

Heads append_to_cache(const Args& args, int past_input, const Heads& added, int present_output) {
  void* present = args.wants_output(present_output) ? args.output(present_output).raw_data() : nullptr;
  if (!args.has_input(past_input)) return append_to_cache(nullptr, added, present, args.workspace());
  const Heads past = Heads::of(args.input(past_input));
  return append_to_cache(&past, added, present, args.workspace());
}

AttentionCall::AttentionCall(const Heads& query, const Heads& key, const Heads& value, const Heads& output,
                             std::optional<float> scale, Workspace& workspace)
    : heads_(workspace.scratch<kernels::AttentionHead>(query.batch * query.count), query.batch * query.count),
      batch_(query.batch),
      head_count_(query.count),
      workspace_(workspace) {
  attention_ = {
      .heads = heads_,
      .queries = query.length,
      .keys = key.length,
      .depth = query.size,
      .value_depth = value.size,
      .query = {query.data, query.position_stride, 1, query.wide},
      .key = {key.data, key.position_stride, 1, key.wide},
      .value = {value.data, value.position_stride, 1, value.wide},
      .output = {output.address(0, 0, 0), output.position_stride, 1, output.wide},
      .scale = scale ? *scale : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size, 1))),
      .zero_rows = kernels::Attention::ZeroRows::kFullyMasked,
  };
  for (int64_t sequence = 0; sequence < batch_; ++sequence) {
    for (int64_t head = 0; head < head_count_; ++head) {
      const int64_t shared = head / (query.count / key.count);
      heads_of(sequence)[head] = {query.offset(sequence, head),
                                  key.offset(sequence, shared),
                                  value.offset(sequence, shared),
                                  output.offset(sequence, head),
                                  {},
                                  key.length};
    }
  }
}

void AttentionCall::add_mask(const void* data, ElementType type, const Shape& shape) {
  using Kind = kernels::ScoreMask::Kind;
  const Shape strides =
      broadcast_strides(shape, {batch_, head_count_, attention_.queries, shape.empty() ? 1 : shape.back()});
  const int index = attention_.mask_count++;
  attention_.masks[index] = {type == ElementType::kBool ? Kind::kKeepWhereTrue : Kind::kAdd,
                             {data, strides[2], strides[3], type == ElementType::kDouble}};
  for (int64_t sequence = 0; sequence < batch_; ++sequence) {
    for (int64_t head = 0; head < head_count_; ++head) {
      heads_of(sequence)[head].masks[index] = sequence * strides[0] + head * strides[1];
    }
  }
}

}  // namespace sardonyx
