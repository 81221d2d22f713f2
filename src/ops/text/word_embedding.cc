// WordConvEmbedding: a word's vector, from a convolution over those of its characters.

#include <algorithm>

#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

struct WordConvEmbedding {
  enum Input { kCharacters, kFilters, kBias, kTable };
  /// The shape that the attributes give the filters.
  Dims declared;

  explicit WordConvEmbedding(const Attributes& attributes) {
    const auto size = [&](std::string_view name) {
      return attributes.integer(name, -1) == -1 ? Dim::unknown() : Dim(attributes.integer(name));
    };
    declared = {size("embedding_size"), 1, size("conv_window_size"), size("char_embedding_size")};
  }

  void infer(Inference& node) const {
    node.set_type(0, node.type(kFilters));
    node.require_type(kCharacters, Types<int32_t>{});
    for (const Input input : {kFilters, kBias, kTable}) node.require_type(input, Types<float>{});
    const Dims& words = node.shape(kCharacters, 2);
    const Dims& filters = node.shape(kFilters, 4);
    node.set_shape(0, {words[0], filters[0]});
    require_shape(node, kFilters, "W", declared);
    require_shape(node, kBias, "B", {filters[0]});
    require_shape(node, kTable, "C", {{}, filters[3]});
    require(filters[2].number() > 0 && filters[2].number() <= words[1].number(),
            "a window of {} does not fit words of {} characters", filters[2], words[1]);
  }

  void embed(const Args& args, int64_t word, const kernels::PackedMatrix& filters,
             Workspace& workspace) const {
    const int64_t room = args.input(kCharacters).shape()[1];
    const int64_t window = args.input(kFilters).shape()[2];
    const Shape& table = args.input(kTable).shape();
    const int32_t* characters = args.in<int32_t>(kCharacters) + word * room;
    float* y = args.out<float>(0) + word * filters.columns;
    if (characters[0] <= 0) return static_cast<void>(std::fill_n(y, filters.columns, 0));

    // Zeros pad a word, and count as characters only to fill its one window.
    const int64_t length = std::max<int64_t>(
        window, std::count_if(characters, characters + room, [](int32_t id) { return id > 0; }));
    const ScratchScope scope(workspace);
    auto* vectors = workspace.scratch<float>(length * table[1]);
    for (int64_t i = 0; i < length; ++i) {
      require(characters[i] >= 0 && characters[i] < table[0], "the character {} is outside the table of {}",
              characters[i], table[0]);
      std::copy_n(args.in<float>(kTable) + characters[i] * table[1], table[1], vectors + i * table[1]);
    }
    const int64_t windows = length - window + 1;
    auto* sums = workspace.scratch<float>(windows * filters.columns);
    kernels::gemm(windows, vectors, table[1], filters, sums, filters.columns, {.bias = args.in<float>(kBias)},
                  workspace);
    for (const float* row = sums; row < sums + windows * filters.columns; row += filters.columns)
      std::transform(row, row + filters.columns, sums, sums, [](float a, float b) { return std::max(a, b); });
    kernels::activate({kernels::Activation::Kind::kTanh}, sums, y, filters.columns);
  }

  void run(const Args& args) const {
    const Shape& words = args.input(kCharacters).shape();
    const int64_t count = args.input(kFilters).shape()[0];
    const int64_t depth = args.input(kFilters).size() / count;
    const kernels::PackedMatrix filters =
        kernels::pack_matrix({args.in<float>(kFilters), 1, depth}, depth, count,
                             args.workspace().scratch<float>(kernels::packed_size(depth, count)));
    args.workspace().parallel_ranges(words[0], words[1] * count * (depth / 8 + 1),
                                     [&](int64_t begin, int64_t end, Workspace& local) {
                                       for (int64_t i = begin; i < end; ++i) embed(args, i, filters, local);
                                     });
  }
};

}  // namespace

SARDONYX_OP(microsoft, WordConvEmbedding, WordConvEmbedding, .inputs = {4, 4});

}  // namespace sardonyx
