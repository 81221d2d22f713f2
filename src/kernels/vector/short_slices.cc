#include "kernels/vector/short_slices.h"

#include "kernels/vector/strided_copy.h"

namespace sardonyx::kernels {

void for_transposed_blocks(const Slices& slices, double element_cost, const float* x, float* y,
                           Workspace& workspace, FunctionRef<void(float*, const Slices&, int64_t)> body) {
  constexpr int64_t kBlockFloats = 4096;
  const int64_t inner = slices.inner;
  const int64_t size = slices.length * inner;
  const int64_t group = std::min(ColumnBlock::kMostColumns / inner, kBlockFloats / size) / 16 * 16;
  const auto cost = static_cast<int64_t>((element_cost + 0.5) * static_cast<double>(group * size));
  workspace.parallel_ranges(ceil_div(slices.outer, group), cost,
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              auto* block = local.scratch<float>(group * size);
                              StridedCopy there;
                              StridedCopy back;
                              for (int64_t first = begin * group; first < end * group; first += group) {
                                const int64_t count = std::min(group, slices.outer - first);
                                if (first == begin * group || count < group) {
                                  const int64_t shape[] = {count, slices.length, inner};
                                  const int64_t given[] = {size, inner, 1};
                                  const int64_t transposed[] = {inner, count * inner, 1};
                                  there = StridedCopy(sizeof(float), shape, given, transposed);
                                  if (y != nullptr)
                                    back = StridedCopy(sizeof(float), shape, transposed, given);
                                }
                                there.run(x + first * size, block, local);
                                body(block, {1, slices.length, count * inner}, first * inner);
                                if (y != nullptr) back.run(block, y + first * size, local);
                              }
                            });
}

}  // namespace sardonyx::kernels
