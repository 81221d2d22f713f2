#include "providers/partition/placement.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "graph/region.h"
#include "providers/partition/groups.h"
#include "providers/partition/islands.h"

namespace sardonyx {
namespace {

constexpr int kNoRow = -1;

std::string reasons_in(const Verdict& verdict) {
  std::string text;
  for (const auto& [provider, reason] : verdict.refusals)
    text += format("{}{}: {}", text.empty() ? "" : "; ", provider->name(), reason);
  return text;
}

/// The nodes that fell back, by operator, reasons and the provider used, in order of appearance.
class Causes {
 public:
  void add(const Node& node, const Verdict& verdict) {
    const auto [position, is_new] =
        positions_.try_emplace({node.op, node.provider, reasons_in(verdict)}, causes_.size());
    if (is_new) causes_.push_back({&node, &verdict, {}});
    causes_[position->second].names.push_back(name_of(node));
  }

  std::vector<std::string> messages() const {
    return transformed(causes_, [](const Cause& cause) {
      const auto& [node, verdict, names] = cause;
      const bool one = names.size() == 1;
      return format("{} {} {} ({}) {} back on {}. {}.", names.size(), node->op->name, one ? "node" : "nodes",
                    some_of(names), one ? "falls" : "fall", node->provider->name(), reasons_in(*verdict));
    });
  }

 private:
  struct Cause {
    const Node* first;
    const Verdict* verdict;
    std::vector<std::string> names;
  };

  static std::string some_of(std::span<const std::string> names) {
    constexpr size_t kMostNamed = 5;
    if (names.size() <= kMostNamed) return to_text(names);
    return format("{} and {} more", names.first(kMostNamed), names.size() - kMostNamed);
  }

  std::vector<Cause> causes_;
  std::map<std::tuple<const OpDef*, const Provider*, std::string>, size_t> positions_;
};

class Reporter {
 public:
  Reporter(const Verdicts& verdicts, const Candidates& candidates)
      : verdicts_(verdicts), candidates_(candidates) {}

  Placement report(const Graph& graph) && {
    add_graph(graph, {}, 0, std::vector(graph.inputs().size(), kNoRow));
    placement_.fallbacks = causes_.messages();
    return std::move(placement_);
  }

 private:
  /// Takes the rows that make the graph's inputs, and returns those that make its outputs. `within` is the
  /// partition that holds the whole graph, or 0.
  std::vector<int> add_graph(const Graph& graph, const std::string& path, int within,
                             const std::vector<int>& sources) {
    std::vector<int> rows(graph.edge_count(), kNoRow);
    for (size_t i = 0; i < sources.size(); ++i) rows[graph.inputs()[i]->id] = sources[i];
    const auto rows_of = [&](const std::vector<Edge*>& edges) {
      return transformed(edges, [&](const Edge* edge) { return edge != nullptr ? rows[edge->id] : kNoRow; });
    };
    const auto partitions = within == 0 ? add_partitions(graph) : std::unordered_map<const Node*, int>();
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      const int partition = partitions.contains(node) ? partitions.at(node) : within;
      const std::vector<int> makers =
          is_region(*node)
              ? add_graph(node->subgraph("body"), path, partition, rows_of(node->inputs))
              : std::vector(node->outputs.size(), add_node(*node, path, partition, rows_of(node->inputs)));
      for (size_t i = 0; i < makers.size(); ++i) rows[node->outputs[i]->id] = makers[i];
    }
    return rows_of(graph.outputs());
  }

  int add_node(const Node& node, const std::string& path, int partition, std::vector<int> sources) {
    const int row = static_cast<int>(placement_.nodes.size());
    placement_.nodes.push_back({name_of(node), std::string(node.op->name), std::string(node.op->domain),
                                std::string(node.provider->name()), account_for(node), path, partition});
    for (const Subgraph& subgraph : node.subgraphs) {
      std::vector<int> inner(subgraph.graph->inputs().size(), row);
      std::copy(sources.end() - node.capture_count, sources.end(), inner.end() - node.capture_count);
      const std::string inner_path =
          format("{}{}{}/{}", path, path.empty() ? "" : "/", name_of(node), subgraph.name);
      const std::vector<int> results = add_graph(*subgraph.graph, inner_path, partition, inner);
      for (const int result : results) link(result, row);
    }
    sources.resize(sources.size() - node.capture_count);
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    for (const int source : sources) link(source, row);
    return row;
  }

  void link(int from, int to) {
    if (from != kNoRow && from != to) placement_.links.emplace_back(from, to);
  }

  /// Notes a fallback, and returns the node's reason.
  std::string account_for(const Node& node) {
    const auto found = verdicts_.find(&node);
    if (found == verdicts_.end()) return "first choice";
    const Verdict& verdict = found->second;
    if (!verdict.is_fallback()) return std::string(verdict.host_work);
    if (node.provider == &candidates_.cpu && !candidates_.may_fall_back_on_cpu) {
      placement_.unplaced.push_back(format("{}. {}", node, reasons_in(verdict)));
    } else {
      causes_.add(node, verdict);
    }
    return "fallback from " + reasons_in(verdict);
  }

  /// Numbers the pieces that the accelerators run, and notes the copies around each.
  std::unordered_map<const Node*, int> add_partitions(const Graph& graph) {
    std::unordered_map<const Node*, int> partitions;
    for (const auto& provider : candidates_.accelerators) {
      std::vector<Group> groups = connected_groups(graph, *provider);
      for (Node* node = graph.first(); node != nullptr; node = node->next) {
        if (node->provider == provider.get() && is_region(*node)) groups.push_back({node});
      }
      for (const Group& group : groups) {
        ++partition_count_;
        for (const Node* node : group) partitions[node] = partition_count_;
        const Border border = border_of(group);
        for (const Edge* input : border.inputs) add_copy(*input, candidates_.cpu, *provider);
        for (const Edge* output : border.outputs) add_copy(*output, *provider, candidates_.cpu);
      }
    }
    return partitions;
  }

  void add_copy(const Edge& edge, const Provider& from, const Provider& to) {
    constexpr double kMostBytes = 1e18;
    const double bytes = estimated_elements(edge.type) * static_cast<double>(size_of(edge.type.element));
    const bool is_known = edge.type.has_fixed_shape() && bytes < kMostBytes;
    placement_.copies.push_back({edge.name, to_text(edge.type),
                                 is_known ? std::optional(static_cast<int64_t>(bytes)) : std::nullopt,
                                 std::string(from.name()), std::string(to.name()), partition_count_});
  }

  const Verdicts& verdicts_;
  const Candidates& candidates_;
  Placement placement_;
  Causes causes_;
  int partition_count_ = 0;
};

}  // namespace

Placement describe_placement(const Graph& graph, const Verdicts& verdicts, const Candidates& candidates) {
  return Reporter(verdicts, candidates).report(graph);
}

}  // namespace sardonyx
