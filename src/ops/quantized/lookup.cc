// Any function from 8-bit codes to 8-bit codes.

#include <algorithm>

#include "graph/op.h"
#include "kernels/vector/byte_lookup.h"
#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

/// Input 1 holds the result for each of the 256 bit patterns of input 0.
struct ByteLookup {
  void infer(Inference& node) const {
    node.set_type(0, node.type(1));
    for (const int i : {0, 1}) node.require_type(i, kByteCodes);
    node.set_shape(0, node.shape(0));
    unify(node.shape(1, 1)[0], 256, "the sizes of the table and of a byte's range");
  }

  void run(const Args& args) const {
    constexpr int64_t kChunk = 1024;
    const Tensor& x = args.input(0);
    auto* y = static_cast<uint8_t*>(args.output(0).raw_data());
    args.workspace().parallel_ranges(ceil_div(x.size(), kChunk), kChunk / 2, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kChunk;
      kernels::look_up_bytes(bytes_of(args.input(1)), bytes_of(x) + first, y + first,
                             std::min(end * kChunk, x.size()) - first);
    });
  }
};

}  // namespace

SARDONYX_OP(sardonyx, ByteLookup, ByteLookup, .inputs = {2, 2}, .overwritable_input = 0);

}  // namespace sardonyx
