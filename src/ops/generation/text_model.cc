#include "ops/generation/text_model.h"

#include <utility>

#include "base/lists.h"

namespace sardonyx {
namespace {

Role decoder_role(std::string_view name) {
  constexpr std::pair<std::string_view, Role> kRoles[] = {
      {"input_ids", Role::kTokens},
      {"position_ids", Role::kPositions},
      {"attention_mask", Role::kMask},
      {"encoder_input_ids", Role::kSource},
      {"encoder_attention_mask", Role::kSourceMask},
      {"encoder_hidden_states", Role::kEncoded},
      {"past_sequence_length", Role::kPastLength},
      {"beam_width", Role::kBeamWidth},
      {"cache_indirection", Role::kCacheIndirection},
  };
  const auto* known = std::ranges::find(kRoles, name, &std::pair<std::string_view, Role>::first);
  return known != std::end(kRoles) ? known->second : Role::kCache;
}

Role encoder_role(size_t position, ModelKind kind) {
  return position == 0                             ? Role::kSource
         : position == 1 && kind == ModelKind::kT5 ? Role::kSourceMask
                                                   : Role::kTokens;
}

bool is_available(Role role, ModelKind kind) {
  if (role == Role::kSourceMask) return kind == ModelKind::kT5;
  if (role == Role::kSource || role == Role::kEncoded) return kind != ModelKind::kGpt;
  return kind == ModelKind::kGpt || (role != Role::kPositions && role != Role::kMask);
}

/// The declared type, without the sizes that a search varies.
Type type_for(const Network::Input& input, ModelKind kind) {
  const Role role = input.role;
  const Type& declared = input.type;
  const bool holds_floats = role == Role::kCache || role == Role::kEncoded ||
                            (role == Role::kSource && kind == ModelKind::kWhisper);
  const int rank = role == Role::kCache                                    ? (kind == ModelKind::kGpt ? 5 : 4)
                   : role == Role::kPastLength || role == Role::kBeamWidth ? 1
                   : holds_floats || role == Role::kCacheIndirection       ? 3
                                                                           : 2;
  const bool has_element =
      holds_floats ? is_float(declared.element) : declared.element == ElementType::kInt32;
  require(
      declared.is_tensor() && has_element && (!holds_floats || !declared.shape || declared.rank() == rank),
      "its subgraph's input '{}' must hold {} of rank {}, but is {}", input.name,
      holds_floats ? "floats" : "int32", rank, declared);

  Dims shape = rank == 1 ? Dims{1} : Dims(rank);
  const Dims sizes = declared.rank() == rank ? *declared.shape : shape;
  if (role == Role::kCache || role == Role::kEncoded) shape.back() = sizes.back();
  if (role == Role::kCache) shape[rank - 3] = sizes[rank - 3];
  if (role == Role::kSource && holds_floats) shape = {{}, sizes[1], sizes[2]};
  if (role == Role::kTokens && kind != ModelKind::kGpt && sizes[1] == 1) shape[1] = 1;
  if (rank == 5) {
    shape[0] = 2;
    require(shape[2].is_number() && shape[4].is_number(),
            "its subgraph's input '{}' must declare the number and size of its heads", input.name);
  }
  return Type::tensor(declared.element, std::move(shape));
}

/// The reader notes each subgraph's inputs in attributes.
std::optional<Network> network_of(const Attributes& attributes, std::string_view name, ModelKind kind) {
  const std::string hint = format("declared_inputs_of_{}", name);
  if (!attributes.has(hint)) return {};
  Network network{name, {}};
  for (const std::string& input_name : attributes.texts(hint)) {
    const size_t position = network.inputs.size();
    Network::Input input{input_name,
                         name == "encoder" ? encoder_role(position, kind) : decoder_role(input_name),
                         attributes.type(format("{}_{}", hint, position))};
    require(is_available(input.role, kind), "its {} has the input '{}', which is for another model_type",
            name, input_name);
    input.type = type_for(input, kind);
    network.inputs.push_back(std::move(input));
  }
  return network;
}

int32_t token_in(const Attributes& attributes, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t token = fallback ? attributes.integer(name, *fallback) : attributes.integer(name);
  require(std::in_range<int32_t>(token), "{} must fit 32 bits, but is {}", name, token);
  return static_cast<int32_t>(token);
}

size_t infer_network(const Inference& node, const Network& network) {
  return node.infer_subgraph(network.name, transformed(network.inputs, &Network::Input::type)).size();
}

}  // namespace

TextModel::TextModel(const Attributes& attributes, ModelKind usual_kind)
    : end_token(token_in(attributes, "eos_token_id")),
      pad_token(token_in(attributes, "pad_token_id")),
      start_token(token_in(attributes, "decoder_start_token_id", -1)),
      vocabulary(attributes.integer("vocab_size", -1)) {
  const int64_t model_type = attributes.integer("model_type", static_cast<int64_t>(usual_kind));
  require(model_type >= 0 && model_type <= 2, "model_type must be 0 (GPT), 1 (T5) or 2 (Whisper), but is {}",
          model_type);
  kind = static_cast<ModelKind>(model_type);
  decoder = network_of(attributes, "decoder", kind).value_or(Network{"decoder", {}});
  opening = network_of(attributes, kind == ModelKind::kGpt ? "init_decoder" : "encoder", kind);
}

void TextModel::infer(Inference& node, size_t input_count) const {
  if (!node.sees_subgraphs()) return;
  require(node.input_count() - node.capture_count() <= static_cast<int>(input_count),
          "it takes at most {} inputs", input_count);
  require(decoder.count(Role::kTokens) == 1, "it needs a decoder with an input named input_ids");
  require(opening || kind == ModelKind::kGpt, "it needs an encoder");
  const auto caches = static_cast<size_t>(decoder.count(Role::kCache));
  const auto growing = static_cast<size_t>(growing_caches());
  require(kind == ModelKind::kGpt || caches % 4 == 0,
          "its decoder must take four caches a layer, but takes {}", caches);
  require(infer_network(node, decoder) > growing, "its decoder must give the logits and {} caches", growing);
  if (!opening) return;
  const size_t outputs = infer_network(node, *opening);
  if (kind == ModelKind::kGpt) {
    require(opening->count(Role::kCache) == growing_caches() && outputs > caches &&
                opening->has_roomy_caches() == decoder.has_roomy_caches(),
            "its init_decoder must have the inputs and outputs of its decoder");
  } else if (opening->count(Role::kTokens) > 0) {
    require(outputs == 2 + caches, "its encoder must give the logits, its hidden states and {} caches",
            caches);
  } else {
    require(outputs == growing && decoder.count(Role::kEncoded) == 0,
            "an encoder without decoder_input_ids must give just the decoder's {} caches for cross-attention",
            growing);
  }
}

void TextModel::prepare(Preparation& preparation) {
  if (opening) opening->body.compile(preparation, opening->name);
  decoder.body.compile(preparation, decoder.name);
}

}  // namespace sardonyx
