#include "runtime/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace sardonyx {
namespace {

constexpr int kNone = Program::kNone;

double estimated_bytes(const Type& type) {
  constexpr double kTypicalSize = 128;
  constexpr double kTypicalBytes = 64 << 10;
  if (!type.shape) return kTypicalBytes;
  auto bytes = static_cast<double>(size_of(type.element));
  for (const Dim& size : *type.shape) bytes *= std::max(size.estimate(kTypicalSize), 1.0);
  return std::max(bytes, double{kCacheLine});
}

class Planner {
 public:
  Planner(Program& program, std::span<const Edge* const> edges)
      : program_(program),
        edges_(edges),
        roots_(edges.size()),
        last_reads_(edges.size(), kNone),
        read_counts_(edges.size()),
        leaves_(edges.size()),
        forwarded_(edges.size(), kNone) {}

  void run() {
    mark_shape_followers();
    find_lifetimes();
    for (int index = 0; index < std::ssize(program_.steps); ++index) {
      Program::Step& step = program_.steps[index];
      if (!step.op->has(kView)) assign_slots(step, index);
      for (const auto* cells : {&step.inputs, &step.outputs}) {
        for (const int cell : *cells) {
          for (int root = cell != kNone ? roots_[cell] : kNone; root != kNone; root = forwarded_[root])
            free_if_dead(root, index);
        }
      }
    }
    plan_outputs();
  }

 private:
  void plan_outputs() {
    std::vector<Program::OutputPlan> by_cell(edges_.size());
    std::vector<int> input_positions(edges_.size(), kNone);
    for (int i = 0; i < std::ssize(program_.inputs); ++i) input_positions[program_.inputs[i]] = i;
    for (const Program::Step& step : program_.steps) {
      if (step.follows_shapes || step.op->has(kView)) continue;
      for (const int cell : step.outputs) by_cell[cell].written_cell = cell;
      const auto [input, output, count] = step.op->signature.caches;
      for (int i = 0;
           i < count && input + i < std::ssize(step.inputs) && output + i < std::ssize(step.outputs); ++i) {
        // Nothing else may see the old state.
        const int past = step.inputs[input + i];
        if (past != kNone && read_counts_[past] == 1 && !leaves_[past])
          by_cell[step.outputs[output + i]].cache_input = input_positions[past];
      }
    }
    for (const int cell : program_.outputs)
      program_.output_plans.emplace_back(by_cell[roots_[cell]]).type = edges_[cell]->type;
  }

  void mark_shape_followers() {
    std::vector<bool> steady(edges_.size());
    const auto is_steady = [&](int cell) {
      return cell == kNone || steady[cell] || program_.cells[cell].constant;
    };
    const auto is_small = [&](int cell) { return edges_[cell]->type.can_track_content(); };
    for (Program::Step& step : program_.steps) {
      step.follows_shapes = step.op->has(kReadsShapeOnly) || (!step.op->has(kRandom) && !step.has_subgraphs &&
                                                              std::ranges::all_of(step.inputs, is_steady) &&
                                                              std::ranges::all_of(step.outputs, is_small));
      for (const int cell : step.outputs) steady[cell] = step.follows_shapes;
    }
  }

  /// A view has the lifetime of the value whose memory it shares: its root.
  void find_lifetimes() {
    std::iota(roots_.begin(), roots_.end(), 0);
    for (int index = 0; index < std::ssize(program_.steps); ++index) {
      const Program::Step& step = program_.steps[index];
      if (step.op->has(kView)) roots_[step.outputs[0]] = roots_[step.inputs[0]];
      for (const int cell : step.outputs) last_reads_[roots_[cell]] = index;
      if (step.op->has(kReadsShapeOnly)) continue;
      for (const int cell : step.inputs) {
        if (cell == kNone) continue;
        last_reads_[roots_[cell]] = index;
        ++read_counts_[roots_[cell]];
      }
    }
    for (const int cell : program_.outputs) leaves_[roots_[cell]] = true;
    // An input that may be handed on lasts as long as the output, and leaves the program if that does.
    for (const Program::Step& step : std::views::reverse(program_.steps)) {
      if (!step.op->has(kMayForward)) continue;
      const int output = step.outputs[0];
      const int input = forwarded_[output] = roots_[step.inputs[0]];
      last_reads_[input] = std::max(last_reads_[input], last_reads_[output]);
      leaves_[input] = leaves_[input] || leaves_[output];
    }
  }

  void assign_slots(Program::Step& step, int index) {
    for (const int cell : step.outputs) {
      const Type& type = edges_[cell]->type;
      int& slot = program_.cells[cell].slot;
      const MemorySpace space = program_.cells[cell].space;
      if (step.follows_shapes) {
        slot = new_slot(space);  // Its value must last from run to run, so it is never freed.
        continue;
      }
      if (leaves_[cell] || !type.is_tensor()) continue;
      // Only the CPU's kernels promise to read an element before they write it.
      if (cell == step.outputs[0] && space.is_host())
        step.overwritten_input = overwritable_input(step, index);
      const bool overwrites = cell == step.outputs[0] && step.overwritten_input != kNone;
      const double bytes = estimated_bytes(type);
      slot = overwrites ? program_.cells[roots_[step.inputs[step.overwritten_input]]].slot
                        : take_slot(bytes, space);
      tenants_[slot] = cell;
      estimates_[slot] = std::max(estimates_[slot], bytes);
      if (type.has_fixed_shape() && bytes < 1e9) {
        program_.slot_sizes[slot] = std::max(program_.slot_sizes[slot], static_cast<size_t>(bytes));
      }
    }
  }

  /// An input that this step reads last and that provably has the output's type and shape.
  int overwritable_input(const Program::Step& step, int index) const {
    constexpr int kMostCandidates = 16;
    const bool elementwise = step.op->has(kElementwise);
    const Type& output = edges_[step.outputs[0]]->type;
    const auto is_like_output = [&](int cell) {
      const Type& type = edges_[cell]->type;
      return type.element == output.element && type.shape && type.shape == output.shape;
    };
    // A variadic operator may fold its inputs into the output one by one, which would clobber a later one.
    const int candidates = elementwise && step.op->signature.inputs.most == kVariadic ? 1 : kMostCandidates;
    for (int i = 0; i < std::min<int>(std::ssize(step.inputs), candidates); ++i) {
      const int cell = step.inputs[i];
      if (cell == kNone || (!elementwise && i != step.op->signature.overwritable_input)) continue;
      const int root = roots_[cell];
      const int slot = program_.cells[root].slot;
      if (slot == kNone || tenants_[slot] != root || last_reads_[root] != index || !is_like_output(cell) ||
          !program_.slot_spaces[slot].is_host())
        continue;
      const auto reads = std::ranges::count_if(
          step.inputs, [&](int other) { return other != kNone && roots_[other] == root; });
      if (reads == 1 && !is_handed_on_to(step, root)) return i;
    }
    return kNone;
  }

  /// Whether one of the step's inputs may be this value, handed on.
  bool is_handed_on_to(const Program::Step& step, int root) const {
    for (const int cell : step.inputs) {
      for (int source = cell != kNone ? forwarded_[roots_[cell]] : kNone; source != kNone;
           source = forwarded_[source]) {
        if (source == root) return true;
      }
    }
    return false;
  }

  /// The free slot nearest in size, and among equals the one freed last, whose memory is likeliest in cache.
  int take_slot(double bytes, MemorySpace space) {
    constexpr std::ptrdiff_t kMostConsidered = 64;
    constexpr double kWorstMisfit = 16;
    auto best = free_slots_.rend();
    double least_misfit = kWorstMisfit;
    const auto end = free_slots_.rbegin() + std::min<int64_t>(std::ssize(free_slots_), kMostConsidered);
    for (auto slot = free_slots_.rbegin(); slot != end; ++slot) {
      // Growing a slot costs memory, while filling one in part does not.
      const double misfit =
          estimates_[*slot] >= bytes ? estimates_[*slot] / bytes : 2 * bytes / estimates_[*slot];
      if (misfit < least_misfit && program_.slot_spaces[*slot] == space) {
        least_misfit = misfit;
        best = slot;
      }
    }
    if (best == free_slots_.rend()) return new_slot(space);
    const int slot = *best;
    free_slots_.erase(std::next(best).base());
    return slot;
  }

  int new_slot(MemorySpace space) {
    program_.slot_spaces.push_back(space);
    program_.slot_sizes.push_back(0);
    estimates_.push_back(0);
    tenants_.push_back(kNone);
    return static_cast<int>(tenants_.size()) - 1;
  }

  void free_if_dead(int root, int index) {
    const int slot = program_.cells[root].slot;
    if (slot == kNone || tenants_[slot] != root || last_reads_[root] != index) return;
    tenants_[slot] = kNone;
    free_slots_.push_back(slot);
  }

  Program& program_;
  std::span<const Edge* const> edges_;
  // By cell.
  std::vector<int> roots_;
  std::vector<int> last_reads_;
  std::vector<int> read_counts_;
  std::vector<bool> leaves_;
  /// The root that a step may have handed on as this one, or `kNone`.
  std::vector<int> forwarded_;
  // By slot.
  std::vector<double> estimates_;
  std::vector<int> tenants_;
  std::vector<int> free_slots_;
};

}  // namespace

void plan_memory(Program& program, std::span<const Edge* const> edges) { Planner(program, edges).run(); }

}  // namespace sardonyx
