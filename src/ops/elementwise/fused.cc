// Several float operators in one pass over memory. optimize/rules/elementwise_chains.cc writes the
// attributes:
//
//   operators    a name for each step; the last step gives the result
//   operands     for each step in turn, one number per operand: `s` for step `s`, `-1 - i` for input `i`
//   3.alpha      the attribute `alpha` of step 3. Clip has its bounds in `min` and `max`

#include "graph/op.h"
#include "ops/elementwise/function.h"

namespace sardonyx {
namespace {

using namespace elementwise;

// Small enough for a few temporaries and inputs to stay in the first-level cache.
constexpr int64_t kPieceSize = 768;
constexpr int64_t kFloatsPerLine = kCacheLine / sizeof(float);

struct Step {
  ElementLoop loop;
  Coefficients coefficients;
  int arity;
  int cost;
  /// Negative for inputs. Results go by step, until `assign_temporaries` makes that by temporary.
  std::array<int64_t, 3> operands = {};
  int64_t result = 0;
};

Step make_step(const std::string& op, const Attributes& attributes) {
  if (op == "Clip") {
    return {
        kernels::float_loop<FloatFunction::kClip>(), {attributes.real("min"), attributes.real("max")}, 1, 2};
  }
  const Formula formula(op, attributes);
  const Routine routine = formula.routine(ElementType::kFloat);
  require(op != "Mean" && (formula.arity() == 1 || routine.options.takes_scalars), "{} cannot be fused", op);
  return {routine.loop, formula.coefficients(), formula.arity(), routine.options.cost};
}

class FusedElementwise {
 public:
  explicit FusedElementwise(const Attributes& attributes) {
    std::vector<int> readers = read_steps(attributes);
    join_products_with_sums(readers);
    assign_temporaries(readers);
  }

  void infer(Inference& node) const {
    require(node.input_count() == input_count_, "the steps read {} inputs, but there are {}", input_count_,
            node.input_count());
    for (int i = 0; i < input_count_; ++i) node.require_type(i, Types<float>{});
    infer_broadcast_shape(node);
  }

  Broadcast bind(const Args& args) const {
    int64_t cost = 0;
    for (const Step& step : steps_) cost += step.cost;
    return {args, input_count_, {static_cast<int>(std::min<int64_t>(cost, 1 << 20)), true, kPieceSize}};
  }

  void run(const Broadcast& broadcast, const Args& args) const {
    const int64_t pitch = round_up(broadcast.largest_piece(), kFloatsPerLine);
    const auto interpret = [&](const Broadcast::Piece& piece) {
      auto* temporaries = reinterpret_cast<float*>(piece.scratch);
      auto* holds_scalar = reinterpret_cast<bool*>(temporaries + temporary_count_ * pitch);
      for (const Step& step : steps_) {
        Stretch stretch{{}, piece.out, piece.count, step.coefficients};
        bool scalar = true;
        for (int i = 0; i < step.arity; ++i) {
          const int64_t from = step.operands[i];
          stretch.in[i] = from < 0 ? piece.in[-1 - from]
                                   : kernels::Operand{temporaries + from * pitch, holds_scalar[from]};
          scalar = scalar && stretch.in[i].is_scalar;
        }
        // Every input reaches the last step, so that is scalar only if the piece is.
        if (scalar) stretch.count = 1;
        if (&step != &steps_.back()) {
          stretch.out = temporaries + step.result * pitch;
          holds_scalar[step.result] = scalar;
        }
        step.loop(stretch);
      }
    };
    broadcast.for_each(args, interpret, temporary_count_ * (pitch * int64_t{sizeof(float)} + 1));
  }

 private:
  /// Returns how often each step's result is read.
  std::vector<int> read_steps(const Attributes& attributes) {
    const std::vector<std::string>& operators = attributes.texts("operators");
    const std::vector<int64_t>& operands = attributes.integers("operands");
    std::vector<int> readers(operators.size());
    std::vector<bool> inputs_read(operands.size());
    size_t next = 0;
    for (size_t s = 0; s < operators.size(); ++s) {
      Step step = make_step(operators[s], attributes.of_part(s));
      for (int i = 0; i < step.arity; ++i) {
        require(next < operands.size(), "step {} lacks an operand", s);
        const int64_t from = step.operands[i] = operands[next++];
        require(from < std::ssize(steps_) && from >= -std::ssize(operands),
                "step {} cannot read the operand {}", s, from);
        if (from >= 0) {
          ++readers[from];
        } else {
          inputs_read[-1 - from] = true;
          input_count_ = std::max(input_count_, static_cast<int>(-from));
        }
      }
      steps_.push_back(step);
    }
    require(next == operands.size() && std::ranges::count(readers, 0) == 1 &&
                std::ranges::count(inputs_read, true) == input_count_,
            "each of the {} steps and {} operands must contribute to the result", operators.size(),
            operands.size());
    return readers;
  }

  /// Saves storing a product that is only added. Leaves the steps that it absorbs without readers.
  void join_products_with_sums(std::vector<int>& readers) {
    const ElementLoop add = kernels::float_loop<FloatFunction::kAdd>();
    const ElementLoop multiply = kernels::float_loop<FloatFunction::kMul>();
    for (Step& sum : steps_) {
      for (int i = 0; i < 2 && sum.loop == add; ++i) {
        const int64_t product = sum.operands[i];
        if (product < 0 || readers[product] != 1 || steps_[product].loop != multiply) continue;
        readers[product] = 0;
        sum.operands = {steps_[product].operands[0], steps_[product].operands[1], sum.operands[1 - i]};
        sum.loop = kernels::float_loop<FloatFunction::kMulThenAdd>();
        sum.arity = 3;
      }
    }
  }

  /// A step writes over an operand that it is the last to read.
  void assign_temporaries(std::vector<int>& readers) {
    std::vector<Step> kept;
    std::vector<int64_t> vacant;
    for (size_t s = 0; s < steps_.size(); ++s) {
      const bool last = s + 1 == steps_.size();
      if (readers[s] == 0 && !last) continue;
      Step& step = steps_[s];
      for (int64_t& from : std::span(step.operands).first(step.arity)) {
        if (from < 0) continue;
        if (--readers[from] == 0) vacant.push_back(steps_[from].result);
        from = steps_[from].result;
      }
      if (!last) {
        if (vacant.empty()) vacant.push_back(temporary_count_++);
        step.result = vacant.back();
        vacant.pop_back();
      }
      kept.push_back(step);
    }
    steps_ = std::move(kept);
  }

  std::vector<Step> steps_;
  int input_count_ = 0;
  int64_t temporary_count_ = 0;
};

}  // namespace

SARDONYX_OP(sardonyx, FusedElementwise, FusedElementwise, .inputs = {1, kVariadic}, .traits = kElementwise);

}  // namespace sardonyx
