#include "ops/movement/copies.h"

#include <algorithm>
#include <cstring>

#include "base/stop_checks.h"
#include "tensor/element_types.h"

namespace sardonyx {
namespace {

template <size_t kBytes>
void pick_small_rows(const void* from, std::span<const int64_t> rows, void* to) {
  auto* target = static_cast<Opaque<kBytes>*>(to);
  for (const int64_t row : rows) *target++ = static_cast<const Opaque<kBytes>*>(from)[row];
}

}  // namespace

BoxCopy::BoxCopy(ElementType type, const Shape& shape, const BoxPlace& from, const BoxPlace& to)
    : box_{shape, from, to}, holds_strings_(type == ElementType::kString) {
  if (std::ranges::find(shape, 0) != shape.end()) return;
  const auto bytes = static_cast<int64_t>(size_of(type));
  from_offset_ = from.offset * bytes;
  to_offset_ = to.offset * bytes;
  if (!holds_strings_) bytes_ = {size_of(type), shape, from.strides, to.strides};
}

void BoxCopy::run(const void* from, void* to, Workspace& workspace) const {
  from = static_cast<const std::byte*>(from) + from_offset_;
  to = static_cast<std::byte*>(to) + to_offset_;
  if (!holds_strings_) return bytes_.run(from, to, workspace);
  const int64_t count = element_count(box_.shape);
  StopChecks checks(workspace);
  for (int64_t i = 0; i < count; ++i) {
    const auto& text = static_cast<const std::string*>(from)[offset_of(i, box_.shape, box_.from.strides)];
    checks.count(100 + std::ssize(text));
    static_cast<std::string*>(to)[offset_of(i, box_.shape, box_.to.strides)] = text;
  }
}

void pick_rows(ElementType type, const void* from, std::span<const int64_t> rows, int64_t width, void* to) {
  const size_t bytes = width * size_of(type);
  switch (type == ElementType::kString ? 0 : bytes) {
    case 1:
      return pick_small_rows<1>(from, rows, to);
    case 2:
      return pick_small_rows<2>(from, rows, to);
    case 4:
      return pick_small_rows<4>(from, rows, to);
    case 8:
      return pick_small_rows<8>(from, rows, to);
    case 16:
      return pick_small_rows<16>(from, rows, to);
    default:
      break;
  }
  auto* target = static_cast<std::byte*>(to);
  for (const int64_t row : rows) {
    const std::byte* source = static_cast<const std::byte*>(from) + row * bytes;
    if (type == ElementType::kString) {
      copy_elements(type, source, target, width);
    } else {
      std::memcpy(target, source, bytes);
    }
    target += bytes;
  }
}

void pick_along(const Tensor& from, const AxisView& view, std::span<const int64_t> rows, Tensor& to,
                Workspace& workspace) {
  if (to.size() == 0) return;
  const int64_t count = std::ssize(rows);
  const auto row_bytes = static_cast<int64_t>(view.inner * size_of(from.type()));
  const auto* source = static_cast<const std::byte*>(from.raw_data());
  auto* target = static_cast<std::byte*>(to.raw_data());
  workspace.parallel_ranges(view.outer * count, 2 + row_bytes / 8, [&](int64_t begin, int64_t end) {
    int64_t first = begin % count;
    for (int64_t block = begin / count; begin < end; ++block, first = 0) {
      const int64_t taken = std::min(count - first, end - begin);
      pick_rows(from.type(), source + block * view.length * row_bytes, rows.subspan(first, taken), view.inner,
                target + begin * row_bytes);
      begin += taken;
    }
  });
}

void read_indices(const Tensor& indices, std::span<const int64_t> sizes, std::span<int64_t> to) {
  dispatch(kIndices, indices.type(), [&]<class T>() {
    const T* from = indices.data<T>();
    for (size_t lead = 0; lead < sizes.size(); ++lead) {
      const int64_t size = sizes[lead];
      for (size_t i = lead; i < to.size(); i += sizes.size()) to[i] = checked_index(from[i], size);
    }
  });
}

std::vector<int64_t> sorted_positions(int64_t count, FunctionRef<bool(int64_t, int64_t)> less) {
  std::vector<int64_t> order = numbers_below(count);
  std::ranges::sort(order, [&](int64_t a, int64_t b) { return a < b ? !less(b, a) : less(a, b); });
  return order;
}

}  // namespace sardonyx
