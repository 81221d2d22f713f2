// com.microsoft's MRotaryEmbedding. A token has three positions, in time, height and width, and each pair of
// features turns by one of them.

#include "graph/op.h"
#include "ops/attention/rotary.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

class MRotaryEmbedding {
 public:
  explicit MRotaryEmbedding(const Attributes& attributes)
      : heads_(attributes.integer("num_heads", 0)),
        turned_size_(attributes.integer("rotary_embedding_dim", 0)),
        scale_(attributes.real("scale", 1)),
        interleaved_(attributes.flag("interleaved")),
        sections_alternate_(attributes.flag("mrope_layout")),
        sections_(attributes.integers("mrope_section")) {
    require(sections_.size() == 3 && std::ranges::min(sections_) >= 0,
            "mrope_section must hold three sizes, but is {}", sections_);
    pairs_ = checked_add(checked_add(sections_[0], sections_[1]), sections_[2]);
    require(pairs_ > 0 && (turned_size_ == 0 || turned_size_ == checked_multiply(2, pairs_)),
            "the sections {} must add up to half of the size that is turned", sections_);
  }

  void infer(Inference& node) const {
    node.require_type(kX, Types<float>{});
    node.require_type(kPositions, Types<int64_t>{});
    const Dims& shape = node.shape(kX);
    node.set_shape(0, shape);
    const int64_t angles = rotary_table_dims(node, kCosines, 2)[1].number();
    require(angles >= pairs_, "the rotary tables have {} angles, but the sections {}", angles, pairs_);
    const Dims x = head_dims(shape, shape.size() == 3 ? head_count(shape[2].number(), angles) : 0);
    require_shape(node, kPositions, "position_ids", {3, x[0], x[2]});
    require(turned_size_ > 0 ? x[3].number() >= turned_size_ : x[3].number() == 2 * pairs_,
            "{} pairs cannot be turned in heads of {}", pairs_, x[3]);
  }

  void run(const Args& args) const {
    const int64_t rows = args.input(kCosines).shape()[0];
    const int64_t angles = args.input(kCosines).shape()[1];
    const int64_t count = head_count(args.input(kX).shape()[2], angles);
    const Heads x = Heads::of(args.input(kX), count);
    const Heads y = Heads::of(args.output(0), count);
    const int64_t tokens = x.batch * x.length;
    const float* all_cosines = args.in<float>(kCosines);
    const float* all_sines = args.in<float>(kSines);
    const int64_t* positions = args.in<int64_t>(kPositions);
    args.workspace().parallel_ranges(
        tokens, (x.count + 4) * x.size, [&](int64_t begin, int64_t end, Workspace& local) {
          float* cosines = local.scratch<float>(pairs_);
          float* sines = local.scratch<float>(pairs_);
          for (int64_t token = begin; token < end; ++token) {
            for (int64_t pair = 0; pair < pairs_; ++pair) {
              const int64_t row = positions[section_of(pair) * tokens + token];
              require(row >= 0 && row < rows, "position {} is outside the {} of the rotary tables", row,
                      rows);
              cosines[pair] = scale_ * all_cosines[row * angles + pair];
              sines[pair] = scale_ * all_sines[row * angles + pair];
            }
            for (int64_t head = 0; head < x.count; ++head) {
              kernels::rotate_pairs({cosines, sines, pairs_, interleaved_},
                                    x.floats(token / x.length, head, token % x.length),
                                    y.floats(token / x.length, head, token % x.length), x.size);
            }
          }
        });
  }

 private:
  enum Input { kX, kPositions, kCosines, kSines };

  int64_t head_count(int64_t hidden, int64_t angles) const {
    return heads_ > 0 ? heads_ : hidden / 2 / angles;
  }

  int64_t section_of(int64_t pair) const {
    if (sections_alternate_) return pair / 3 < sections_[pair % 3] ? pair % 3 : 0;
    return pair < sections_[0] ? 0 : pair < sections_[0] + sections_[1] ? 1 : 2;
  }

  int64_t heads_;
  int64_t turned_size_;
  float scale_;
  bool interleaved_;
  bool sections_alternate_;
  std::vector<int64_t> sections_;
  int64_t pairs_;
};

}  // namespace

SARDONYX_OP(microsoft, MRotaryEmbedding, MRotaryEmbedding, .inputs = {4, 4});

}  // namespace sardonyx
