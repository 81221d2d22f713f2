#include "providers/cpu/rows/demand.h"

#include <algorithm>
#include <ranges>

#include "graph/custom_op.h"
#include "tensor/element_types.h"

namespace sardonyx::rows {
namespace {

using Role = RowFlow::Role;

/// What each output of the graph needs of a value.
struct Demand {
  /// By `RowSet`.
  std::array<Outputs, 2> in_part = {};
  Outputs whole = 0;
  /// Those too that need only its shape.
  Outputs at_all = 0;
  /// Set with `in_part`.
  std::optional<RowAxes> axes;

  void add_whole(Outputs outputs) {
    whole |= outputs;
    at_all |= outputs;
  }

  void add(const Demand& other) {
    at_all |= other.at_all;
    whole |= other.whole;
    if (!other.axes) return;
    if (!axes) axes = other.axes;
    for (const RowSet set : {kPicked, kAttended})
      (axes == other.axes ? in_part[set] : whole) |= other.in_part[set];
  }

  /// Nothing if every output that needs some rows needs all.
  std::optional<RowSet> set() const {
    if ((in_part[kAttended] & ~whole) != 0) return kAttended;
    return (in_part[kPicked] & ~whole) != 0 ? std::optional(kPicked) : std::nullopt;
  }
};

bool has_hidden_states(const Edge& output) {
  return output.type.rank() == 3 && is_float(output.type.element) && (*output.type.shape)[1] != 1;
}

class Analysis {
 public:
  Analysis(const Graph& graph, const EarlyValues& early, Reading reading)
      : early_(early), demands_(graph.edge_count()), section_of_(graph.edge_count(), -1) {
    const auto is_read_in_part = [&](const Edge* output) {
      return reading == Reading::kOutputsInPart && has_hidden_states(*output);
    };
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Outputs bit = bit_of_output(i);
      const Edge* output = graph.outputs()[i];
      demands_[output->id].add(is_read_in_part(output) ? Demand{{bit}, 0, bit, RowAxes{}}
                                                       : Demand{{}, bit, bit, {}});
    }
    const std::vector<Node*> nodes = graph.nodes();
    for (Node* node : nodes | std::views::reverse) pass_demand_back(*node);
    for (auto& [member, whole] : traced_ | std::views::reverse) join_section(std::move(member), whole);
    for (auto& [value, pick] : picks_) {
      if (Section* section = section_of(*value)) section->picks.push_back(std::move(pick));
    }
    for (Edge* output : graph.outputs()) {
      Section* section = section_of(*output);
      if (section != nullptr && is_read_in_part(output) && demands_[output->id].axes == RowAxes{} &&
          std::ranges::count(section->outputs, output) == 0)
        section->outputs.push_back(output);
    }
    for (auto& [value, member] : members_) section_of(*value)->members.push_back(std::move(member));
  }

  std::vector<Section> take_sections() {
    std::erase_if(sections_, [](const Section& section) { return section.members.empty(); });
    return std::move(sections_);
  }

 private:
  void pass_demand_back(Node& node) {
    Demand demand;
    for (const Edge* output : node.outputs) demand.add(demands_[output->id]);
    // It runs whatever was asked for.
    if (is_custom(*node.op)) demand.add_whole(~Outputs{0});
    std::vector<bool> is_whole(node.inputs.size(), !node.op->has(kReadsShapeOnly));
    const auto add = [&](int input, RowAxes axes, std::array<Outputs, 2> in_part, Outputs whole) {
      demands_[node.inputs[input]->id].add({in_part, whole, demand.at_all, axes});
      is_whole[input] = false;
    };
    const std::optional<RowSet> set = demand.set();
    if (std::optional<RowFlow> flow = set ? trace_flow(node, *demand.axes, early_) : std::nullopt) {
      const Outputs in_part = demand.in_part[kPicked] | demand.in_part[kAttended];
      for (const auto& [input, axes, role] : flow->inputs) {
        if (role == Role::kRows) add(input, axes, demand.in_part, demand.whole);
        if (role == Role::kKeys) add(input, axes, {0, in_part}, demand.whole);
      }
      traced_.push_back({{&node, *demand.axes, *set, std::move(*flow), {}}, demand.whole});
    } else if (std::optional<RowPick> pick = find_pick(node, early_)) {
      add(pick->input, pick->axes, {demand.at_all}, 0);
      picks_.emplace_back(node.inputs[pick->input], std::move(*pick));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == nullptr) continue;
      Demand& of_input = demands_[node.inputs[i]->id];
      of_input.at_all |= demand.at_all;
      if (is_whole[i]) of_input.add_whole(demand.at_all);
    }
  }

  /// What comes before the first product is cheap, and stays as it is.
  void join_section(Section::Member member, Outputs whole) {
    const Node& node = *member.node;
    int number = -1;
    for (const auto& [input, axes, role] : member.flow.inputs) {
      const Edge& value = *node.inputs[input];
      const int other =
          role != Role::kRepeated && demands_[value.id].axes == axes ? root_of(section_of_[value.id]) : -1;
      member.is_inner.push_back(other >= 0);
      if (other >= 0) number = number < 0 ? other : merge(number, other);
    }
    if (number < 0) {
      if (!does_heavy_work(node)) return;
      number = static_cast<int>(sections_.size());
      sections_.emplace_back();
      parents_.push_back(number);
    }
    sections_[number].whole_for[member.needs] |= whole;
    for (const Edge* output : node.outputs) section_of_[output->id] = number;
    members_.emplace_back(node.output(), std::move(member));
  }

  int root_of(int number) const {
    while (number >= 0 && parents_[number] != number) number = parents_[number];
    return number;
  }

  int merge(int a, int b) {
    const auto [kept, dropped] = std::minmax(a, b);
    parents_[dropped] = kept;
    for (const RowSet set : {kPicked, kAttended})
      sections_[kept].whole_for[set] |= sections_[dropped].whole_for[set];
    return kept;
  }

  Section* section_of(const Edge& value) {
    const int number = root_of(section_of_[value.id]);
    return number >= 0 ? &sections_[number] : nullptr;
  }

  const EarlyValues& early_;
  // By edge.
  std::vector<Demand> demands_;
  std::vector<int> section_of_;
  /// Last first, each with the outputs that need it whole.
  std::vector<std::pair<Section::Member, Outputs>> traced_;
  // Each with a value that lies in its section.
  std::vector<std::pair<const Edge*, RowPick>> picks_;
  std::vector<std::pair<const Edge*, Section::Member>> members_;
  std::vector<Section> sections_;
  /// For each section, one that it has been merged with, or itself.
  std::vector<int> parents_;
};

}  // namespace

std::vector<Section> find_sections(const Graph& graph, const EarlyValues& early, Reading reading) {
  return Analysis(graph, early, reading).take_sections();
}

}  // namespace sardonyx::rows
