#include "providers/cpu/minimum_cut.h"

#include <algorithm>
#include <limits>

namespace sardonyx {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

}  // namespace

int MinimumCut::add_item() {
  first_arcs_.push_back(-1);
  return static_cast<int>(first_arcs_.size()) - 1;
}

void MinimumCut::add_arc(int from, int to, double capacity) {
  for (int direction = 0; direction < 2; ++direction, std::swap(from, to)) {
    arcs_.push_back({to, first_arcs_[from], direction == 0 ? capacity : 0});
    first_arcs_[from] = static_cast<int>(arcs_.size()) - 1;
  }
}

// All that flows from one of the group's items to another passes through one arc.
void MinimumCut::add_group(std::span<const int> items, double cost) {
  const int entry = add_item();
  const int exit = add_item();
  add_arc(entry, exit, cost);
  for (const int item : items) {
    add_arc(item, entry, kUnlimited);
    add_arc(exit, item, kUnlimited);
  }
}

// The cheapest cut is where the greatest flow is held up. Each arc from the inside sends what it can along
// shortest paths, which in a network's graph are short. What its last search reaches is inside for good.
std::vector<bool> MinimumCut::solve() {
  std::vector<bool> is_reached(first_arcs_.size());
  std::vector<int> arrivals(first_arcs_.size());
  std::vector<int> queue;
  const auto reach = [&](int arc) {
    const int item = arcs_[arc].to;
    if (arcs_[arc].capacity <= 0 || is_reached[item]) return;
    is_reached[item] = true;
    arrivals[item] = arc;
    queue.push_back(item);
  };
  const auto earlier = [&](int item) { return arcs_[arrivals[item] ^ 1].to; };
  is_reached[kInside] = true;
  for (int start = first_arcs_[kInside]; start >= 0;) {
    queue.clear();
    reach(start);
    for (size_t i = 0; i < queue.size() && !is_reached[kOutside]; ++i) {
      for (int arc = first_arcs_[queue[i]]; arc >= 0; arc = arcs_[arc].next) reach(arc);
    }
    if (!is_reached[kOutside]) {
      start = arcs_[start].next;
      continue;
    }
    double flow = kUnlimited;
    for (int item = kOutside; item != kInside; item = earlier(item))
      flow = std::min(flow, arcs_[arrivals[item]].capacity);
    for (int item = kOutside; item != kInside; item = earlier(item)) {
      arcs_[arrivals[item]].capacity -= flow;
      arcs_[arrivals[item] ^ 1].capacity += flow;
    }
    for (const int item : queue) is_reached[item] = false;
  }
  return is_reached;
}

}  // namespace sardonyx
