#include <algorithm>
#include <unordered_map>

#include "ops/ml/scores.h"
#include "ops/ml/vocabulary.h"

namespace sardonyx {
namespace {

/// Counts n-grams by walking a trie, whose edges are the tokens' positions in the pool.
class TfIdfVectorizer {
 public:
  explicit TfIdfVectorizer(const Attributes& attributes)
      : pool_(ml::strings_or_integers(attributes, "pool_strings", "pool_int64s")),
        mode_(attributes.choice("mode", {"TF", "IDF", "TFIDF"}, Mode::kCounts)),
        shortest_(attributes.integer("min_gram_length")),
        longest_(attributes.integer("max_gram_length")),
        most_skipped_(attributes.integer("max_skip_count")),
        nodes_(pool_.size()) {
    require(shortest_ >= 1 && shortest_ <= longest_ && most_skipped_ >= 0,
            "it cannot count n-grams of {} to {} tokens that skip {}", shortest_, longest_, most_skipped_);
    const std::vector<int64_t>& columns = attributes.integers("ngram_indexes");
    for (const int64_t column : columns) {
      require(column >= 0, "an n-gram cannot have the index {}", column);
      width_ = std::max(width_, checked_add(column, 1));
    }
    std::vector<float> weights = attributes.reals("weights");
    if (weights.empty() || mode_ == Mode::kCounts) weights.assign(columns.size(), 1);
    require(weights.size() == columns.size(), "it has {} weights for {} n-grams", weights.size(),
            columns.size());
    add_ngrams(attributes.integers("ngram_counts"), columns, weights);
  }

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kFloat);
    node.require_type(0, kIndices + kStrings);
    pool_.require_comparable(node.type(0));
    Dims shape = node.shape(0);
    require(shape.size() <= 2, "the input must have rank 1 or 2, but has the shape {}", shape);
    if (!shape.empty()) shape.pop_back();
    shape.emplace_back(width_);
    node.set_shape(0, std::move(shape));
  }

  void run(const Args& args) const {
    const int64_t* tokens = pool_.find(args.input(0), args.workspace());
    const int64_t rows = args.output(0).size() / width_;
    const int64_t length = args.input(0).size() / rows;
    args.workspace().parallel_ranges(rows, length * 30 + width_ / 4,
                                     [&](int64_t begin, int64_t end, Workspace& local) {
                                       for (int64_t row = begin; row < end; ++row) {
                                         count_row({tokens + row * length, static_cast<size_t>(length)},
                                                   args.out<float>(0) + row * width_, local);
                                       }
                                     });
  }

 private:
  enum class Mode { kCounts, kPresence, kWeightedCounts };
  struct Node {
    /// Negative unless the n-gram that ends here is counted.
    int64_t column = -1;
    float weight = 0;
  };

  /// The n-grams of `n` tokens begin at `starts[n - 1]` in the pool.
  void add_ngrams(const std::vector<int64_t>& starts, const std::vector<int64_t>& columns,
                  const std::vector<float>& weights) {
    std::vector<int64_t> tokens(pool_.size());
    pool_.find(pool_.keys(), tokens.data(), Workspace());
    size_t ngram = 0;
    for (int64_t n = 1; n <= std::ssize(starts); ++n) {
      const int64_t begin = starts[n - 1];
      const int64_t end = n < std::ssize(starts) ? starts[n] : pool_.size();
      require(begin >= 0 && begin <= end && end <= pool_.size() && (end - begin) % n == 0,
              "the entries {} to {} of a pool of {} are no list of {}-grams", begin, end, pool_.size(), n);
      for (int64_t first = begin; first < end; first += n) {
        require(ngram < columns.size(), "it has more n-grams than indexes");
        int64_t node = tokens[first];
        for (int64_t i = 1; i < n; ++i) {
          const auto [child, is_new] = children_.try_emplace(edge(node, tokens[first + i]), nodes_.size());
          if (is_new) nodes_.emplace_back();
          node = child->second;
        }
        if (n >= shortest_) nodes_[node] = {columns[ngram], weights[ngram]};
        ++ngram;
      }
    }
  }

  int64_t edge(int64_t node, int64_t token) const { return node * (pool_.size() + 1) + token; }

  void count_row(std::span<const int64_t> tokens, float* out, const Workspace& workspace) const {
    std::fill_n(out, width_, 0.0F);
    const auto count = [&](int64_t node) {
      const auto [column, weight] = nodes_[node];
      if (column >= 0) out[column] = mode_ == Mode::kPresence ? weight : out[column] + weight;
    };
    const int64_t length = std::ssize(tokens);
    for (int64_t first = 0; first < length; ++first) {
      if (tokens[first] == pool_.size()) continue;
      workspace.check_stop();
      count(tokens[first]);
      for (int64_t step = 1; longest_ > 1 && step - 1 <= most_skipped_ && first + step < length; ++step) {
        int64_t node = tokens[first];
        for (int64_t n = 1; n < longest_ && first + n * step < length; ++n) {
          const auto child = children_.find(edge(node, tokens[first + n * step]));
          if (child == children_.end()) break;
          count(node = child->second);
        }
      }
    }
  }

  ml::Vocabulary pool_;
  Mode mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  int64_t width_ = 0;
  /// The first ones are the single tokens.
  std::vector<Node> nodes_;
  std::unordered_map<int64_t, int64_t> children_;
};

}  // namespace

SARDONYX_OP(onnx, TfIdfVectorizer, TfIdfVectorizer);

}  // namespace sardonyx
