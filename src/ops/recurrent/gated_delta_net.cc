// GatedDeltaNet: linear attention on sequences of any lengths, with the norms and gates that come before it.

#include <cmath>

#include "graph/op.h"
#include "kernels/vector/normalize.h"
#include "ops/recurrent/token_runs.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

enum Input {
  kQuery,
  kKey,
  kValue,
  kStarts,
  kDecay,
  kRate,
  kPast,
  kLogSpeeds,
  kDecayBias,
  kCaptureCounts,
  kCaptures
};
enum Output { kResult, kPresent, kUpdates };

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

kernels::TokenHeads with_unit_length(const kernels::TokenHeads& x, int64_t tokens, float epsilon,
                                     Workspace& workspace) {
  const auto size = static_cast<float>(x.size);
  float* factors = workspace.scratch<float>(x.size);
  std::fill_n(factors, x.size, 1 / std::sqrt(size));
  float* y = workspace.scratch<float>(tokens * x.heads * x.size);
  workspace.parallel_ranges(tokens, x.heads * x.size, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      kernels::normalize_rows<float>({false, epsilon / size, factors, nullptr}, x.at(token, 0),
                                     y + token * x.heads * x.size, x.heads, x.size, nullptr);
    }
  });
  return {y, x.heads, x.size};
}

class GatedDeltaNet {
 public:
  explicit GatedDeltaNet(const Attributes& attributes)
      : rule_(attributes),
        capture_(attributes),
        scale_(attributes.real("scale", 0)),
        lowest_decay_(attributes.real("gate_lower_bound", -5)),
        gate_(attributes.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"},
                                Gate::kNone)),
        squashes_rates_(attributes.choice("beta_activation", {"none", "sigmoid"}, false)),
        normalizes_(attributes.flag("qk_l2_norm")) {}

  void infer(Inference& node) const {
    check_types(node);
    // One axis counts the tokens, or two.
    const Dims& query = node.shape(kQuery);
    const bool is_packed = !node.has_input(kKey);
    const int64_t token_rank = std::ssize(query) - (is_packed ? 1 : 2);
    require(token_rank == 1 || (token_rank == 2 && !node.has_input(kStarts)),
            "query cannot have the shape {}", query);
    const auto per_token = [&](const Dims& rest) {
      Dims shape(query.begin(), query.begin() + token_rank);
      shape.insert(shape.end(), rest.begin(), rest.end());
      return shape;
    };
    const Dims& source =
        is_packed ? node.shape(kPast, 4) : node.shape(kValue, static_cast<int>(query.size()));
    const Dim& heads = source[is_packed ? 1 : token_rank];
    const Dim& width = source[is_packed ? 2 : token_rank + 1];
    const Dim& depth = is_packed ? source[3] : query.back();
    require(heads != 0 && depth != 0 && width != 0, "the heads are empty");
    const Dim key_heads = is_packed ? floor_div(query.back() - heads * width, depth * 2) : query[token_rank];
    const Dim sequences = node.has_input(kStarts) ? node.shape(kStarts, 1)[0] - 1
                          : token_rank == 2       ? query[0]
                                                  : node.shape(kPast, 4)[0];
    const Dims state = {sequences, heads, width, depth};
    node.set_shape(kResult, per_token({heads, width}));
    node.set_shape(kPresent, state);
    const bool decays_by_row = rule_.decays && node.rank(kDecay) > token_rank + 1;
    const Dim decay_count = decays_by_row ? heads * depth : heads;
    node.set_shape(kUpdates,
                   {sequences, (decay_count + key_heads * depth + heads * width) * capture_.capacity});

    require(sequences != -1, "cu_seqlens is empty");
    require_shape(
        node, kQuery, "query",
        per_token(is_packed ? Dims{key_heads * depth * 2 + heads * width} : Dims{key_heads, depth}));
    require_shape(node, kKey, "key", query);
    require_shape(node, kValue, "value", per_token({heads, width}));
    require_shape(node, kDecay, "decay", per_token(decays_by_row ? Dims{heads, depth} : Dims{heads}));
    require_shape(node, kRate, "beta", per_token({heads}));
    require_shape(node, kPast, "initial_state", state);
    require_shape(node, kLogSpeeds, "a_log", {heads});
    require_shape(node, kCaptures, "state_update_active", {1});
    capture_.check_counts(node, kCaptureCounts, sequences);
    if (node.has_input(kDecayBias)) {
      const Dim count = product(node.shape(kDecayBias));
      require(!differ(count, heads) || !differ(count, decay_count), "dt_bias must have {} elements",
              decay_count);
    }
    require(key_heads.number() > 0 && heads.number() % key_heads.number() == 0,
            "{} heads of values cannot share {} heads of keys", heads, key_heads);
  }

  void run(const Args& args) const {
    Workspace& workspace = args.workspace();
    const Shape& result = args.output(kResult).shape();
    const int64_t tokens = product(result, 0, result.size() - 2);
    kernels::LinearAttention attention = read_heads(args);
    const int64_t heads = attention.values.heads;
    if (normalizes_) {
      const float epsilon = gate_ < Gate::kSigmoid ? 1e-12F : 1e-6F;  // As in the models that have each gate.
      attention.queries = with_unit_length(attention.queries, tokens, epsilon, workspace);
      attention.keys = with_unit_length(attention.keys, tokens, epsilon, workspace);
    }
    if (rule_.decays) {
      const int64_t size = args.input(kDecay).rank() == std::ssize(result) ? attention.keys.size : 1;
      attention.keeps = keeps_of(gated(args, {args.in<float>(kDecay), heads, size}), tokens, workspace);
    }
    if (rule_.has_rates) attention.rates = {rates(args), heads};

    const int64_t sequences = args.has_input(kStarts)
                                  ? args.input(kStarts).size() - 1
                                  : args.input(result.size() == 4 ? kQuery : kPast).shape()[0];
    const int64_t state_size = heads * attention.keys.size * attention.values.size;
    float* present = args.wants_output(kPresent)
                         ? args.out<float>(kPresent)
                         : workspace.scratch<float>(checked_multiply(sequences, state_size));
    const auto runs = token_runs(sequences, tokens, args.optional_in<int32_t>(kStarts), state_size,
                                 args.optional_in<float>(kPast), present, workspace);
    const bool has_updates = capture_.capacity > 0 && args.wants_output(kUpdates);
    const bool captures = has_updates && (!args.has_input(kCaptures) || *args.in<int32_t>(kCaptures) != 0);
    if (captures) attention.updates = workspace.scratch<float>(args.output(kResult).size());
    kernels::attend_linearly(attention, runs, workspace);
    if (has_updates) std::fill_n(args.out<float>(kUpdates), args.output(kUpdates).size(), 0.0F);
    if (captures) capture(args, attention, runs);
  }

 private:
  /// Each has two names.
  enum class Gate { kNone, kSoftplus, kQwen, kSigmoid, kKda };

  void check_types(Inference& node) const {
    node.set_type(kPresent, ElementType::kFloat);
    node.set_type(kUpdates, ElementType::kFloat);
    for (const Input input : {kQuery, kKey, kValue, kDecay, kRate, kPast, kLogSpeeds, kDecayBias}) {
      if (node.has_input(input)) node.require_type(input, Types<float>{});
    }
    for (const Input input : {kStarts, kCaptures}) {
      if (node.has_input(input)) node.require_type(input, Types<int32_t>{});
    }
    rule_.check_inputs(node, kDecay, kRate);
    require(node.has_input(kKey) == node.has_input(kValue), "key and value go together");
    require(gate_ == Gate::kNone || (node.has_input(kLogSpeeds) && node.has_input(kDecayBias)),
            "a gate_activation needs a_log and dt_bias");
  }

  kernels::LinearAttention read_heads(const Args& args) const {
    const Shape& query = args.input(kQuery).shape();
    const Shape& result = args.output(kResult).shape();
    const int64_t heads = result[result.size() - 2];
    const int64_t width = result.back();
    const float* queries = args.in<float>(kQuery);
    const auto with = [&](const kernels::TokenHeads& keys, const kernels::TokenHeads& values) {
      return kernels::LinearAttention{.queries = {queries, keys.heads, keys.size, keys.token_stride},
                                      .keys = keys,
                                      .values = values,
                                      .scale = scale_,
                                      .is_transposed = true,
                                      .results = args.out<float>(kResult)};
    };
    if (args.has_input(kKey))
      return with({args.in<float>(kKey), query[query.size() - 2], query.back()},
                  {args.in<float>(kValue), heads, width});
    const int64_t depth = args.input(kPast).shape()[3];
    const int64_t key_size = (query.back() - heads * width) / 2;
    return with({queries + key_size, key_size / depth, depth, query.back()},
                {queries + 2 * key_size, heads, width, query.back()});
  }

  kernels::TokenHeads gated(const Args& args, kernels::TokenHeads raw) const {
    if (gate_ == Gate::kNone) return raw;
    const int64_t count = args.input(kDecay).size();
    float* decays = args.workspace().scratch<float>(count);
    const float* log_speeds = args.in<float>(kLogSpeeds);
    const float* bias = args.in<float>(kDecayBias);
    const int64_t bias_size = args.input(kDecayBias).size() / raw.heads;
    args.workspace().parallel_ranges(count / raw.size, 60 * raw.size, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t head = row % raw.heads;
        const float speed = std::exp(log_speeds[head]);
        for (int64_t i = 0; i < raw.size; ++i) {
          const float x = raw.data[row * raw.size + i] + bias[bias_size == 1 ? head : head * bias_size + i];
          decays[row * raw.size + i] =
              gate_ < Gate::kSigmoid ? -speed * softplus(x) : lowest_decay_ * sigmoid(speed * x);
        }
      }
    });
    raw.data = decays;
    return raw;
  }

  const float* rates(const Args& args) const {
    if (!squashes_rates_) return args.in<float>(kRate);
    float* rates = args.workspace().scratch<float>(args.input(kRate).size());
    kernels::activate({kernels::Activation::Kind::kSigmoid}, args.in<float>(kRate), rates,
                      args.input(kRate).size());
    return rates;
  }

  /// For each sequence, the kept factors of its first tokens, then their keys, then their updates.
  void capture(const Args& args, const kernels::LinearAttention& attention,
               std::span<const kernels::TokenRun> runs) const {
    const kernels::TokenHeads keeps =
        rule_.decays ? attention.keeps : kernels::TokenHeads{nullptr, attention.values.heads};
    const kernels::TokenHeads updates = {attention.updates, attention.values.heads, attention.values.size};
    float* to = args.out<float>(kUpdates);
    for (int64_t sequence = 0; sequence < std::ssize(runs); ++sequence) {
      const int64_t count = capture_.count(args, kCaptureCounts, sequence, runs[sequence]);
      for (const kernels::TokenHeads& part : {keeps, attention.keys, updates}) {
        const int64_t size = part.heads * part.size;
        for (int64_t i = 0; i < count; ++i) {
          part.data != nullptr ? std::copy_n(part.at(runs[sequence].first + i, 0), size, to + i * size)
                               : std::fill_n(to + i * size, size, 1.0F);
        }
        to += capture_.capacity * size;
      }
    }
  }

  UpdateRule rule_;
  UpdateCapture capture_;
  float scale_;
  float lowest_decay_;
  Gate gate_;
  bool squashes_rates_;
  bool normalizes_;
};

}  // namespace

SARDONYX_OP(microsoft, GatedDeltaNet, GatedDeltaNet, .inputs = {1, 11}, .outputs = {1, 3});

}  // namespace sardonyx
