#include "ops/generation/decoding.h"

#include <cstring>
#include <limits>

#include "base/memory_cap.h"
#include "graph/evaluate.h"
#include "ops/movement/copies.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

int batch_axis_of(const Tensor& cache) { return cache.rank() - 4; }

/// Has each position of the axis `count` times in a row.
Tensor repeated(const Tensor& tensor, int axis, int64_t count, Workspace& workspace) {
  const AxisView view = view_around(tensor.shape(), axis);
  Shape shape = tensor.shape();
  shape[axis] *= count;
  Tensor result(tensor.type(), std::move(shape));
  BoxCopy(tensor.type(), {view.outer * view.length, count, view.inner}, {{view.inner, 0, 1}})
      .run(tensor.raw_data(), result.raw_data(), workspace);
  return result;
}

/// Copies the first `positions` of one row of a cache to another row.
void copy_row(Tensor cache, int64_t from, int64_t to, int64_t positions) {
  const AxisView view = view_around(cache.shape(), batch_axis_of(cache));
  const auto sizes = cache.shape().end();
  const auto position_bytes = sizes[-1] * static_cast<int64_t>(size_of(cache.type()));
  for (int64_t part = 0; part < view.outer && view.inner > 0; ++part) {
    for (int64_t head = 0; head < sizes[-3]; ++head) {
      const auto start = [&](int64_t row) {
        const int64_t index = (part * view.length + row) * sizes[-3] + head;
        return static_cast<std::byte*>(cache.raw_data()) + index * sizes[-2] * position_bytes;
      };
      std::memcpy(start(to), start(from), std::min(positions, sizes[-2]) * position_bytes);
    }
  }
}

bool fits(const Value& value, const Type& type) {
  return value.kind() == Value::Kind::kTensor && value.tensor().type() == type.element &&
         may_be_equal(to_dims(value.tensor().shape()), *type.shape);
}

}  // namespace

Decoding::Decoding(const TextModel& model, TextModel::State& state, const NamedInputs& inputs, int64_t beams)
    : model_(model), state_(state), args_(inputs.args()), beams_(beams), source_(args_.input(0)) {
  read_prompts(inputs);
  if (model.kind != ModelKind::kWhisper) make_masks(inputs);
  start();
}

void Decoding::read_prompts(const NamedInputs& inputs) {
  if (model_.kind != ModelKind::kWhisper) inputs.integers("input_ids", {-1, -1});
  require(source_.rank() > 0 && source_.size() > 0, "input_ids is empty");
  rows_ = batch_ = source_.shape()[0];
  const Tensor* prompts =
      model_.kind == ModelKind::kGpt ? &source_ : inputs.integers("decoder_input_ids", {batch_, -1});
  require(prompts != nullptr ? prompts->size() > 0 : model_.start_token >= 0,
          "it needs decoder_input_ids or a decoder_start_token_id");
  length_ = prompt_length_ = prompts != nullptr ? prompts->shape()[1] : 1;
  max_length_ = inputs.integer("max_length", 0, length_ + 1, std::numeric_limits<int32_t>::max());
  require_room(8 * static_cast<double>(batch_ * beams_) * static_cast<double>(max_length_));
  for (int64_t beam = 0; beam < batch_ * beams_; ++beam) {
    const int32_t* prompt =
        prompts != nullptr ? prompts->data<int32_t>() + beam / beams_ * length_ : &model_.start_token;
    sequences_.emplace_back(prompt, prompt + length_);
    slots_.push_back(beam / beams_);
  }
}

void Decoding::make_masks(const NamedInputs& inputs) {
  mask_ = Tensor(ElementType::kInt32, source_.shape());
  const int64_t length = source_.shape()[1];
  for (int64_t entry = 0; entry < batch_; ++entry) {
    Tokens& positions = positions_.emplace_back();
    int32_t seen = 0;
    for (int64_t i = entry * length; i < (entry + 1) * length; ++i) {
      // T5 may end its text with the token that it pads with.
      const bool pads =
          source_.data<int32_t>()[i] == model_.pad_token && (seen == 0 || model_.kind == ModelKind::kGpt);
      mask_.data<int32_t>()[i] = pads ? 0 : 1;
      positions.push_back(pads ? 0 : seen++);
    }
    positions.push_back(seen);
  }
  if (const Tensor* given = inputs.integers("attention_mask", source_.shape())) mask_ = *given;
}

void Decoding::start() {
  if (model_.kind == ModelKind::kGpt) {
    add_empty_caches();
    if (!model_.opening) return decode();
    return take_results(run(*model_.opening, state_.opening), 1, model_.growing_caches());
  }
  std::vector<Value> results = run(*model_.opening, state_.opening);
  if (model_.opening->count(Role::kTokens) == 0) {
    caches_ = std::move(results);
    add_empty_caches();
    return decode();
  }
  encoded_ = results[1].tensor();
  caches_.resize(results.size() - 2);
  take_results(std::move(results), 2, std::ssize(caches_));
  give_caches_room();
}

/// Puts them before the encoder's, if any, whose heads they are like.
void Decoding::add_empty_caches() {
  std::vector<Value> empty;
  for (const Network::Input& input : model_.decoder.inputs) {
    if (input.role != Role::kCache || std::ssize(empty) == model_.growing_caches()) continue;
    const Dims& declared = *input.type.shape;
    Shape shape = model_.kind == ModelKind::kGpt
                      ? Shape{2, rows_, declared[2].number(), 0, declared[4].number()}
                      : caches_[empty.size()].tensor().shape();
    require(shape.size() == declared.size(), "its encoder gives a cache of the shape {}", shape);
    shape.end()[-2] = 0;
    empty.emplace_back(Tensor(input.type.element, std::move(shape)));
  }
  caches_.insert(caches_.begin(), empty.begin(), empty.end());
  give_caches_room();
}

void Decoding::give_caches_room() {
  if (!model_.decoder.has_roomy_caches()) return;
  for (Value& cache : std::span(caches_).first(model_.growing_caches())) {
    const Tensor& tight = cache.tensor();
    Shape shape = tight.shape();
    shape.end()[-2] = std::max(shape.end()[-2], max_length_);
    Tensor roomy = zeros(tight.type(), shape);
    BoxCopy(tight.type(), tight.shape(), {tight.strides()}, {roomy.strides()})
        .run(tight.raw_data(), roomy.raw_data(), args_.workspace());
    cache = std::move(roomy);
  }
}

Tensor Decoding::by_slot(int64_t first, FunctionRef<int64_t(int64_t, int64_t)> value) const {
  Tensor tensor(ElementType::kInt32, {rows_, length_ - first});
  for (int64_t beam = 0; beam < std::ssize(slots_); ++beam) {
    int32_t* row = tensor.data<int32_t>() + slots_[beam] * (length_ - first);
    for (int64_t position = first; position < length_; ++position)
      *row++ = static_cast<int32_t>(value(beam, position));
  }
  return tensor;
}

Value Decoding::input_for(const Network::Input& input) const {
  switch (input.role) {
    case Role::kTokens: {
      // Other decoders than GPT get the whole sequence, unless they declare that they take one token.
      const bool gets_all = model_.kind != ModelKind::kGpt && (*input.type.shape)[1] != 1;
      return by_slot(gets_all ? 0 : decoded_, [&](int64_t beam, int64_t i) { return sequences_[beam][i]; });
    }
    case Role::kPositions:
      return by_slot(decoded_, [&](int64_t beam, int64_t i) {
        const int64_t known = std::min(i, prompt_length_);
        return positions_[beam / beams_][known] + i - known;
      });
    case Role::kMask:
      return by_slot(0, [&](int64_t beam, int64_t i) {
        return i < prompt_length_ ? mask_.data<int32_t>()[beam / beams_ * prompt_length_ + i] : 1;
      });
    case Role::kSource:
      return source_;
    case Role::kSourceMask:
      return mask_;
    case Role::kEncoded:
      return encoded_;
    case Role::kPastLength:
      return Tensor::of<int32_t>({1}, {static_cast<int32_t>(decoded_)});
    // Each slot holds its beam's whole history, so the model need not know of beams.
    case Role::kBeamWidth:
      return Tensor::of<int32_t>({1}, {1});
    default:
      return zeros(ElementType::kInt32, {rows_, 1, max_length_});
  }
}

std::vector<Value> Decoding::run(const Network& network, Body::Frame& frame) const {
  std::vector<Value> inputs;
  inputs.reserve(network.inputs.size());
  auto cache = caches_.begin();
  for (const Network::Input& input : network.inputs) {
    const Value& value = inputs.emplace_back(input.role == Role::kCache ? *cache++ : input_for(input));
    require(fits(value, input.type), "its {} takes {} as '{}', but would get {}", network.name, input.type,
            input.name, value);
  }
  std::vector<Value> results;
  network.body.run(frame, args_, inputs, results, network.has_roomy_caches());
  return results;
}

void Decoding::take_results(std::vector<Value> results, int64_t first_cache, int64_t cache_count) {
  const Tensor& logits = results[0].tensor();
  require(is_float(logits.type()) && logits.rank() == 3 && logits.shape()[0] == rows_ && logits.size() > 0,
          "its model must give logits for the positions of {} sequences, but gives {}", rows_, results[0]);
  if (vocabulary_ == 0) vocabulary_ = model_.vocabulary > 0 ? model_.vocabulary : logits.shape()[2];
  require(vocabulary_ <= logits.shape()[2], "its model gives {} logits for a vocabulary of {}",
          logits.shape()[2], vocabulary_);
  logits_ = logits.type() == ElementType::kFloat ? logits : converted(logits, ElementType::kFloat);
  for (int64_t i = 0; i < cache_count; ++i) {
    caches_[i] = std::move(results[first_cache + i]);
    const Tensor& cache = caches_[i].tensor();
    require(is_float(cache.type()) && cache.rank() >= 4 && cache.shape()[batch_axis_of(cache)] == rows_,
            "its model must give caches for {} sequences, but gives {}", rows_, caches_[i]);
  }
  decoded_ = length_;
}

void Decoding::decode() {
  if (model_.decoder.has_roomy_caches()) std::ranges::for_each(caches_, make_independent);
  take_results(run(model_.decoder, state_.decoder), 1, model_.growing_caches());
}

const float* Decoding::logits(int64_t beam) const {
  const Shape& shape = logits_.shape();
  return logits_.data<float>() + ((slots_[beam] + 1) * shape[1] - 1) * shape[2];
}

void Decoding::append(std::span<const Choice> choices) {
  std::vector<Tokens> sequences;
  sequences.reserve(choices.size());
  for (const auto& [parent, token] : choices) sequences.emplace_back(sequences_[parent]).push_back(token);
  sequences_ = std::move(sequences);
  if (++length_ == max_length_) return;
  rows_ < std::ssize(choices) ? spread_over_beams() : move_to_slots(choices);
}

void Decoding::spread_over_beams() {
  Workspace& workspace = args_.workspace();
  for (Value& cache : caches_) {
    require(cache.tensor().rank() >= 4, "its model gives the cache {}", cache);
    cache = repeated(cache.tensor(), batch_axis_of(cache.tensor()), beams_, workspace);
  }
  for (const auto& [role, tensor] :
       {std::pair{Role::kSource, &source_}, {Role::kSourceMask, &mask_}, {Role::kEncoded, &encoded_}}) {
    if (model_.decoder.count(role) > 0) *tensor = repeated(*tensor, 0, beams_, workspace);
  }
  rows_ = std::ssize(slots_);
  for (int64_t beam = 0; beam < rows_; ++beam) slots_[beam] = beam;
}

void Decoding::move_to_slots(std::span<const Choice> choices) {
  std::vector<int64_t> slots(rows_, -1);
  std::vector<bool> taken(rows_);
  for (int64_t beam = 0; beam < rows_; ++beam) {
    const int64_t slot = slots_[choices[beam].parent];
    if (!taken[slot]) slots[beam] = slot;
    taken[slot] = true;
  }
  // An entry's beams have as many slots as they need, so the first free one is theirs.
  std::vector<std::pair<int64_t, int64_t>> forks;
  for (int64_t beam = 0, free = 0; beam < rows_; ++beam) {
    if (slots[beam] >= 0) continue;
    while (taken[free]) ++free;
    slots[beam] = free++;
    forks.emplace_back(slots_[choices[beam].parent], slots[beam]);
  }
  slots_ = std::move(slots);
  if (forks.empty()) return;
  const std::span growing = std::span(caches_).first(model_.growing_caches());
  std::ranges::for_each(growing, make_independent);
  const int64_t positions =
      model_.decoder.has_roomy_caches() ? decoded_ : std::numeric_limits<int64_t>::max();
  args_.workspace().parallel_for(std::ssize(growing), [&](int64_t i, Workspace& /*local*/) {
    for (const auto& [from, to] : forks) copy_row(growing[i].tensor(), from, to, positions);
  });
}

}  // namespace sardonyx
