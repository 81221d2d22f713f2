#include "providers/partition/groups.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "base/function_ref.h"
#include "graph/region.h"

namespace sardonyx {
namespace {

constexpr int kNone = -1;

/// The chosen nodes of a graph, each with its round: the most times that a path to it has left the chosen
/// nodes. A path that leaves a round ends in a later one, so any nodes of one round can be joined.
class Rounds {
 public:
  Rounds(const Graph& graph, FunctionRef<bool(const Node&)> is_chosen) : makers_(graph.edge_count(), kNone) {
    std::vector<int> edge_rounds(graph.edge_count());
    for (Node* node = graph.first(); node != nullptr; node = node->next) {
      const bool chosen = is_chosen(*node);
      int round = 0;
      for (const Edge* input : node->inputs) {
        if (input == nullptr) continue;
        round = std::max(round, edge_rounds[input->id] + (!chosen && maker_of(*input) != kNone ? 1 : 0));
      }
      for (const Edge* output : node->outputs) {
        edge_rounds[output->id] = round;
        if (chosen) makers_[output->id] = size();
      }
      if (!chosen) continue;
      nodes.push_back(node);
      rounds.push_back(round);
    }
  }

  int size() const { return static_cast<int>(nodes.size()); }
  /// The position of the edge's producer among `nodes`, or `kNone`.
  int maker_of(const Edge& edge) const { return makers_[edge.id]; }
  int position_of(const Node& node) const { return maker_of(*node.output()); }

  std::vector<Group> grouped_by(FunctionRef<int(int)> key_of) const {
    std::vector<Group> groups;
    std::unordered_map<int, size_t> positions;
    for (int i = 0; i < size(); ++i) {
      const auto [position, is_new] = positions.try_emplace(key_of(i), groups.size());
      if (is_new) groups.emplace_back();
      groups[position->second].push_back(nodes[i]);
    }
    return groups;
  }

  std::vector<Node*> nodes;
  std::vector<int> rounds;

 private:
  std::vector<int> makers_;
};

class DisjointSets {
 public:
  explicit DisjointSets(int size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  int find(int i) {
    while (parents_[i] != i) i = parents_[i] = parents_[parents_[i]];
    return i;
  }
  void join(int a, int b) { parents_[find(a)] = find(b); }

 private:
  std::vector<int> parents_;
};

/// Joins the nodes of a round that make or read the same value.
void join_neighbours(const Rounds& chosen, DisjointSets& sets) {
  std::map<std::pair<int, int>, int> first_readers;  // By edge and round.
  for (int i = 0; i < chosen.size(); ++i) {
    for (const Edge* input : chosen.nodes[i]->inputs) {
      if (input == nullptr || input->constant) continue;
      const int maker = chosen.maker_of(*input);
      if (maker != kNone && chosen.rounds[maker] == chosen.rounds[i]) sets.join(i, maker);
      sets.join(i, first_readers.try_emplace({input->id, chosen.rounds[i]}, i).first->second);
    }
  }
}

/// A group whose results only one other group reads joins that one, which saves their way through the host.
void join_feeders(const Rounds& chosen, DisjointSets& sets) {
  std::vector<Group> groups = chosen.grouped_by([&](int i) { return sets.find(i); });
  std::ranges::sort(groups, std::greater(),
                    [&](const Group& group) { return chosen.rounds[chosen.position_of(*group[0])]; });
  for (const Group& group : groups) {
    const int own = sets.find(chosen.position_of(*group[0]));
    std::unordered_set<int> readers;
    for (const Edge* output : border_of(group).outputs) {
      for (const Use& use : output->uses) {
        const int reader = chosen.position_of(*use.node);
        readers.insert(reader == kNone ? kNone : sets.find(reader));
      }
    }
    readers.erase(own);
    if (readers.size() == 1 && !readers.contains(kNone)) sets.join(own, *readers.begin());
  }
}

}  // namespace

std::vector<Group> connected_groups(const Graph& graph, const Provider& provider) {
  const Rounds chosen(graph,
                      [&](const Node& node) { return node.provider == &provider && !is_region(node); });
  DisjointSets sets(chosen.size());
  join_neighbours(chosen, sets);
  join_feeders(chosen, sets);
  return chosen.grouped_by([&](int i) { return sets.find(i); });
}

std::vector<Group> fewest_groups(const Graph& graph, std::span<Node* const> nodes) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  const Rounds chosen(graph, [&](const Node& node) { return members.contains(&node); });
  return chosen.grouped_by([&](int i) { return chosen.rounds[i]; });
}

Border border_of(const Group& group) {
  const std::unordered_set<const Node*> members(group.begin(), group.end());
  const auto is_outside = [&](const Use& use) { return !members.contains(use.node); };
  std::unordered_set<const Edge*> seen;
  Border border;
  for (const Node* node : group) {
    for (Edge* input : node->inputs) {
      if (input == nullptr || input->constant || members.contains(input->producer)) continue;
      if (seen.insert(input).second) border.inputs.push_back(input);
    }
    for (Edge* output : node->outputs) {
      if (output->output_refs > 0 || std::ranges::any_of(output->uses, is_outside))
        border.outputs.push_back(output);
    }
  }
  return border;
}

}  // namespace sardonyx
