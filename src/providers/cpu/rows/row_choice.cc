#include "providers/cpu/rows/row_choice.h"

#include <algorithm>

#include "providers/cpu/rows/deciding_gap.h"
#include "tensor/element_types.h"

namespace sardonyx::rows {
namespace {

using Member = Section::Member;
using Role = RowFlow::Role;

Type as_type(Dims sizes) { return Type::tensor(ElementType::kInt64, std::move(sizes)); }

Dims rows_of(const Edge& value, RowAxes axes) {
  return {size_along(value, axes.batch), size_along(value, axes.token)};
}

bool is_foreseeable(const Edge& value, RowAxes axes) {
  return std::ranges::all_of(rows_of(value, axes), &Dim::follows_from_inputs);
}

/// Whether it is attention to keys of which the section skips some.
bool attends_to_own_rows(const Member& member) {
  for (size_t i = 0; i < member.is_inner.size(); ++i) {
    if (member.is_inner[i] && member.flow.inputs[i].role == Role::kKeys) return true;
  }
  return false;
}

/// The sizes that a run must find equal to the numbers of sequences and tokens. Those of the entries and the
/// views decide the rest, but all are listed that can be.
class SizeChecks {
 public:
  /// False if the shapes of the model's inputs do not tell enough.
  bool add(const Member& member) {
    const Node& node = *member.node;
    const Edge& result = *node.output();
    const int told = add(exact_, result, member.axes);
    if (node.op->has(kView)) return told > 0;
    for (size_t i = 0; i < member.is_inner.size(); ++i) {
      const auto& [input, axes, role] = member.flow.inputs[i];
      const bool is_broadcast = input > 0 || !does_heavy_work(node);
      if (!member.is_inner[i] && add(is_broadcast ? broadcast_ : exact_, *node.inputs[input], axes) < 2)
        return false;
    }
    // Keys and masks may be broadcast too, unless the run reads the masks itself.
    return !member.flow.attention || told == 2 || attends_to_own_rows(member);
  }

  void write(Attributes& attributes) const {
    attributes.set("batches", as_type(exact_[0])).set("lengths", as_type(exact_[1]));
    attributes.set("broadcast_batches", as_type(broadcast_[0]))
        .set("broadcast_lengths", as_type(broadcast_[1]));
  }

 private:
  /// Returns how many of the two sizes it could add.
  static int add(std::array<Dims, 2>& lists, const Edge& value, RowAxes axes) {
    int count = 0;
    for (const int i : {0, 1}) {
      const Dim size = size_along(value, i == 0 ? axes.batch : axes.token);
      if (!size.follows_from_inputs()) continue;
      ++count;
      if (std::ranges::count(lists[i], size) == 0) lists[i].push_back(size);
    }
    return count;
  }

  std::array<Dims, 2> exact_;
  std::array<Dims, 2> broadcast_;
};

/// The distinct masks of a section's attention, as ops/rows/key_masks.h reads them.
class MaskGroups {
 public:
  void add(const Member& member, float gap, Hoister& hoister) {
    const AttentionForm& form = *member.flow.attention;
    Group group = {{}, {}, {}, form.allows_blind_queries};
    for (const auto& [input, kind, fill] : form.masks) {
      Edge* given = member.node->inputs[input];
      // An Expand could also enlarge the result, which is then checked instead. Keys must be told apart.
      const bool may_shrink = kind != row_sets::kPaddingMask &&
                              is_foreseeable(*member.node->output(), member.axes) && varies_along(*given, 1);
      Edge* mask = may_shrink ? hoister.unexpanded(given) : hoister.hoisted(given);
      if (form.rank == 3 && given->type.rank() == 3) {
        Edge*& with_heads = with_heads_[mask];
        if (with_heads == nullptr)
          with_heads = hoister.builder().emit("Unsqueeze", {mask, hoister.builder().ints({1})});
        mask = with_heads;
      }
      group.masks.push_back(mask);
      group.kinds.push_back(kind);
      group.fills.push_back(fill);
    }
    const auto place = std::ranges::find(groups_, group) - groups_.begin();
    if (place == std::ssize(groups_)) {
      groups_.push_back(std::move(group));
      gaps_.push_back(gap);
    }
    gaps_[place] = std::max(gaps_[place], gap);
  }

  /// Returns the inputs.
  std::vector<Edge*> write(Attributes& attributes) const {
    Group all = {};
    for (const Group& group : groups_) {
      std::ranges::copy(group.masks, std::back_inserter(all.masks));
      std::ranges::copy(group.kinds, std::back_inserter(all.kinds));
      std::ranges::copy(group.fills, std::back_inserter(all.fills));
    }
    if (groups_.empty()) return {};
    attributes.set("mask_kinds", all.kinds).set("mask_fills", all.fills).set("gaps", gaps_);
    attributes.set("mask_counts",
                   transformed(groups_, [](const Group& group) { return int64_t{std::ssize(group.masks)}; }));
    attributes.set("blind_queries", transformed(groups_, [](const Group& group) {
                     return int64_t{group.allows_blind_queries};
                   }));
    return all.masks;
  }

 private:
  struct Group {
    std::vector<Edge*> masks;
    std::vector<int64_t> kinds;
    std::vector<float> fills;
    bool allows_blind_queries;

    bool operator==(const Group&) const = default;
  };

  std::vector<Group> groups_;
  std::vector<float> gaps_;
  std::map<const Edge*, Edge*> with_heads_;
};

/// The floats whose skipped rows would have met a weight of 0, which does not cancel NaN.
std::vector<Edge*> guarded_entries(const Section& section) {
  std::vector<Edge*> entries;
  if (std::ranges::none_of(section.picks, &RowPick::multiplies) &&
      std::ranges::none_of(section.members, attends_to_own_rows))
    return entries;
  for (const Member& member : section.members) {
    // Other nodes still compute every row.
    if (!member.flow.can_be_packed && !member.flow.attention) continue;
    for (size_t i = 0; i < member.is_inner.size(); ++i) {
      Edge* input = member.node->inputs[member.flow.inputs[i].index];
      if (!member.is_inner[i] && member.flow.inputs[i].role != Role::kKeys && is_float(input->type.element) &&
          std::ranges::count(entries, input) == 0)
        entries.push_back(input);
    }
  }
  return entries;
}

const Member* first_self_attention(const Section& section) {
  const auto found = std::ranges::find_if(section.members, attends_to_own_rows);
  return found != section.members.end() ? &*found : nullptr;
}

}  // namespace

RowChoice choose_rows(Graph& graph, const Section& section, const EarlyValues& early, bool trusts_masks) {
  SizeChecks sizes;
  if (!std::ranges::all_of(section.members, [&](const Member& member) { return sizes.add(member); }))
    return {{}, "the shapes of the model's inputs do not tell its numbers of sequences and tokens"};
  Hoister hoister(graph, *section.members.front().node);
  const std::vector<Edge*> entries = guarded_entries(section);
  if (!std::ranges::all_of(entries,
                           [&](const Edge* entry) { return hoister.precedes(*entry) || early.has(entry); }))
    return {{}, "a value joins its rows too late to be checked for NaN"};

  MaskGroups masks;
  for (const Member& member : section.members) {
    if (!attends_to_own_rows(member)) continue;
    masks.add(member,
              trusts_masks ? row_sets::kIntendedGap : deciding_gap(*member.node, *member.flow.attention),
              hoister);
  }
  Attributes attributes;
  sizes.write(attributes);
  std::vector<Edge*> inputs = masks.write(attributes);
  std::vector<int64_t> picks;
  for (const RowPick& pick : section.picks) {
    picks.insert(picks.end(), {static_cast<int64_t>(pick.kind), pick.numbers[0], pick.numbers[1]});
    const bool is_mask = pick.kind == row_sets::Pick::kNonzero || pick.kind == row_sets::Pick::kZero;
    for (Edge* value : pick.values)
      inputs.push_back(is_mask ? hoister.unexpanded(value) : hoister.hoisted(value));
  }
  attributes.set("picks", picks);
  for (Edge* entry : entries)
    inputs.push_back(hoister.builder().cast(hoister.hoisted(entry), ElementType::kFloat));
  for (const RowSet set : {kPicked, kAttended}) {
    Shape readers = numbers_below(graph.outputs().size());
    std::erase_if(readers,
                  [&](int64_t output) { return (section.whole_for[set] & bit_of_output(output)) == 0; });
    if (!readers.empty()) attributes.set(set == kPicked ? "reading_picked" : "reading_attended", readers);
  }
  return {hoister.builder().emit_many("sardonyx.NeededRows", std::move(inputs), 2, std::move(attributes)),
          {}};
}

bool shows_padding(const Section& section, const EarlyValues& early) {
  const Member* first = first_self_attention(section);
  if (first == nullptr || section.outputs.empty()) return false;
  const AttentionForm::Operand& query = first->flow.attention->query;
  // A mask that the shapes alone decide, such as a causal one, tells no padding.
  const auto is_given = [&](const AttentionForm::Mask& mask) {
    return early.reads_input(*first->node->inputs[mask.input]);
  };
  return is_foreseeable(*first->node->inputs[query.input], query.axes) &&
         std::ranges::any_of(first->flow.attention->masks, is_given);
}

std::vector<Edge*> emit_unmasked_tokens(Graph& graph, const Section& section) {
  Hoister hoister(graph, *section.members.front().node);
  MaskGroups masks;
  for (const Member& member : section.members) {
    if (attends_to_own_rows(member)) masks.add(member, row_sets::kIntendedGap, hoister);
  }
  const Member& first = *first_self_attention(section);
  const auto& [input, axes] = first.flow.attention->query;
  const Edge& queries = *first.node->inputs[input];
  Attributes attributes;
  const std::vector<Edge*> inputs = masks.write(attributes);
  std::vector<Edge*> all;
  for (const Edge* output : section.outputs) {
    // A Reshape may have regrouped the rows. The masks then do not suit its sizes, and nothing is cleared.
    const Dims sizes = is_foreseeable(*output, {}) ? rows_of(*output, {}) : rows_of(queries, axes);
    const Type type = Type::tensor(ElementType::kBool, Dims{sizes[0], sizes[1], 1});
    const auto alike =
        std::ranges::find(all, type.shape, [](const Edge* flags) { return flags->type.shape; });
    attributes.set("sizes", as_type(sizes));
    all.push_back(alike != all.end() ? *alike
                                     : hoister.builder().emit("sardonyx.UnmaskedTokens", inputs, attributes));
    all.back()->type = type;
  }
  return all;
}

}  // namespace sardonyx::rows
