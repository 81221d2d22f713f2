#pragma once

#include <span>
#include <vector>

namespace sardonyx {

/// Puts items on two sides so that the groups which are torn apart cost the least in all.
class MinimumCut {
 public:
  /// Two items that are there from the start, one for each side.
  static constexpr int kInside = 0;
  static constexpr int kOutside = 1;

  int add_item();
  void add_group(std::span<const int> items, double cost);

  /// Whether each item is inside. Of equally cheap cuts, it takes the one with the fewest items there.
  std::vector<bool> solve();

 private:
  /// Arc `i ^ 1` is the reverse of arc `i`.
  struct Arc {
    int to;
    /// The next one from the same item, or -1.
    int next;
    double capacity;
  };

  void add_arc(int from, int to, double capacity);

  std::vector<Arc> arcs_;
  std::vector<int> first_arcs_ = {-1, -1};
};

}  // namespace sardonyx
