#include "ops/attention/heads.h"

#include <cmath>
#include <cstring>

#include "tensor/shapes.h"

namespace sardonyx {

void copy_positions(const Heads& from, const Heads& to, int64_t sequence, int64_t head, int64_t position,
                    int64_t count) {
  if (from.size == 0) return;
  const int64_t run = from.position_stride == from.size && to.position_stride == to.size ? count : 1;
  for (int64_t i = 0; i < count; i += run) {
    std::byte* target = to.address(sequence, head, position + i);
    if (from.encoding == to.encoding) {
      std::memcpy(target, from.address(sequence, head, i), bytes_of(from.encoding, run * from.size));
    } else {
      kernels::encode_row(from.floats(sequence, head, i), to.encoding, target, run * from.size);
    }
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

Encoding encoding_of(ElementType type) {
  switch (type) {
    case ElementType::kDouble:
      return Encoding::kDouble;
    case ElementType::kFloat16:
      return Encoding::kFloat16;
    case ElementType::kBfloat16:
      return Encoding::kBfloat16;
    case ElementType::kFloat8E4M3FN:
      return Encoding::kFloat8;
    default:
      return size_of(type) == 1 ? Encoding::kInt8 : Encoding::kFloat;
  }
}

Heads Heads::dense(const void* data, Encoding encoding, int64_t batch, int64_t count, int64_t length,
                   int64_t size) {
  return {data, encoding, batch, count, length, size, count * length * size, length * size, size};
}

Heads Heads::in_columns(const Tensor& tensor, int64_t first, int64_t count, int64_t size) {
  const Shape& shape = tensor.shape();
  const int64_t hidden = product(shape, 2, shape.size());
  const void* data = static_cast<const std::byte*>(tensor.raw_data()) + first * size_of(tensor.type());
  return {data, encoding_of(tensor.type()), shape[0], count, shape[1], size, shape[1] * hidden, size, hidden};
}

Heads Heads::of(const Tensor& tensor, int64_t heads) {
  const Shape& shape = tensor.shape();
  if (shape.size() == 3) return in_columns(tensor, 0, heads, shape[2] / heads);
  const auto sizes = shape.end() - 4;
  const int64_t room = tensor.is_dense() ? sizes[2] : tensor.strides().end()[-3] / sizes[3];
  Heads all = dense(tensor.raw_data(), encoding_of(tensor.type()), sizes[0], sizes[1], room, sizes[3]);
  all.length = sizes[2];
  return all;
}

Heads Heads::from(int64_t position) const {
  Heads rest = *this;
  rest.data = address(0, 0, position);
  rest.length -= position;
  return rest;
}

Heads Heads::in_scratch(int64_t positions, Workspace& workspace) const {
  const int64_t bytes =
      checked_multiply(element_count(std::array{batch, count, positions}), bytes_of(encoding, size));
  return dense(workspace.scratch<std::byte>(bytes), encoding, batch, count, positions, size);
}

Dims GroupedHeads::query_dims(const Inference& node) const {
  const int64_t held =
      node.has_input(1) ? query_heads : checked_add(query_heads, checked_multiply(2, key_heads));
  Dims query = head_dims(node.shape(0, 3), held);
  query[1] = query_heads;
  return query;
}

Heads GroupedHeads::operand(const Args& args, int input, int64_t head_size) const {
  if (input == 0) return Heads::in_columns(args.input(0), 0, query_heads, head_size);
  if (args.has_input(input)) return Heads::of(args.input(input), key_heads);
  return Heads::in_columns(args.input(0), (query_heads + (input - 1) * key_heads) * head_size, key_heads,
                           head_size);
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
      .query = {query.data, query.position_stride, 1, query.encoding},
      .key = {key.data, key.position_stride, 1, key.encoding},
      .value = {value.data, value.position_stride, 1, value.encoding},
      .output = {output.address(0, 0, 0), output.position_stride, 1, output.encoding},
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
                             {data, strides[2], strides[3], encoding_of(type)}};
  for (int64_t sequence = 0; sequence < batch_; ++sequence) {
    for (int64_t head = 0; head < head_count_; ++head) {
      heads_of(sequence)[head].masks[index] = sequence * strides[0] + head * strides[1];
    }
  }
}

}  // namespace sardonyx
