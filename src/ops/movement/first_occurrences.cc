// com.microsoft's Unique, which unlike the standard one needs no sort.

#include <bit>
#include <cmath>

#include "base/stop_checks.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

/// The values in the order of their first occurrence, where each input is among them, and their counts.
struct Unique {
  enum Output { kValues, kPlaces, kCounts };

  void infer(Inference& node) const {
    node.set_shape(kValues, Dims(1));
    for (const Output output : {kPlaces, kCounts})
      node.output(output) = Type::tensor(ElementType::kInt64, Dims(1));
    node.require_type(0, Types<float>{});
    node.set_shape(kPlaces, node.shape(0, 1));
  }

  void run(const Args& args) const {
    const std::span<const float> x = args.input(0).values<float>();
    Workspace& workspace = args.workspace();
    auto* values = workspace.scratch<float>(std::ssize(x));
    auto* counts = workspace.scratch<int64_t>(std::ssize(x));
    // Open addressing, at most half full. A slot holds a value's place, or -1.
    const int bits = std::bit_width(x.size()) + 1;
    auto* slots = workspace.scratch<int64_t>(int64_t{1} << bits);
    std::fill_n(slots, int64_t{1} << bits, -1);
    StopChecks checks(workspace);
    auto* places = args.out<int64_t>(kPlaces);
    int64_t found = 0;
    for (const float value : x) {
      // The two zeros are one value, and no NaN is like another.
      uint64_t slot = std::bit_cast<uint32_t>(value == 0 ? 0 : value) * 0x9E3779B97F4A7C15U >> (64 - bits);
      for (; slots[slot] >= 0 && values[slots[slot]] != value; slot = (slot + 1) % (uint64_t{1} << bits))
        checks.count(10);
      const int64_t place = *places++ = slots[slot] >= 0 ? slots[slot] : found;
      if (place == found) {
        if (!std::isnan(value)) slots[slot] = place;
        values[found] = value;
        counts[found++] = 0;
      }
      ++counts[place];
      checks.count(10);
    }
    std::copy_n(values, found, args.allocate(kValues, ElementType::kFloat, {found}).data<float>());
    std::copy_n(counts, found, args.allocate(kCounts, ElementType::kInt64, {found}).data<int64_t>());
  }
};

}  // namespace

SARDONYX_OP(microsoft, Unique, Unique, .outputs = {3, 3});

}  // namespace sardonyx
