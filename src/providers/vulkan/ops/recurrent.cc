// LSTM, GRU and RNN: one product for the inputs of all steps, and then a dispatch for each step.

#include <algorithm>

#include "ops/recurrent/cell.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/ops/products.h"
#include "providers/vulkan/ops/slices.h"

namespace sardonyx::vulkan {
namespace {

enum Input { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum Output { kAllHidden, kLastHidden, kLastCell };

constexpr std::pair<std::string_view, int> kCodes[] = {
    {"affine", code::kAffine},
    {"elu", code::kElu},
    {"hardsigmoid", code::kHardSigmoid},
    {"leakyrelu", code::kLeakyRelu},
    {"relu", code::kRelu},
    {"scaledtanh", code::kScaledTanh},
    {"sigmoid", code::kSigmoid},
    {"softplus", code::kSoftplus},
    {"softsign", code::kSoftsign},
    {"tanh", code::kTanh},
    {"thresholdedrelu", code::kThresholdedRelu},
};

BufferId table_of_functions(const Step& step, const std::vector<RecurrentCell>& cells) {
  Words table;
  for (const RecurrentCell& cell : cells) {
    for (const GateFunction& function : cell.functions()) {
      const int code =
          std::ranges::find(kCodes, function.name, &std::pair<std::string_view, int>::first)->second;
      // Elu's second coefficient is Selu's factor.
      table.append({code, function.activation.alpha, code == code::kElu ? 1.0F : function.activation.beta});
    }
  }
  return step.table(table);
}

/// Copies an input of `rows` rows, or zeros if it is left out, to a part of `to`.
void place(const Step& step, const std::optional<DeviceTensor>& from, int64_t rows, int64_t width,
           const DeviceTensor& to, int64_t offset) {
  copy_box(step, {{rows, width}, {from ? Shape{width, 1} : Shape{0, 0}}, {{to.size() / rows, 1}, offset}},
           from ? *from : step.constant(zeros(ElementType::kFloat, {})), to);
}

template <CellKind kKind>
void recurrent_layer(const Step& step) {
  const DeviceTensor x = step.input(kX);
  const DeviceTensor r = step.input(kR);
  const bool batch_first = step.attributes().flag("layout");
  const int64_t steps = x.shape[batch_first ? 1 : 0];
  const int64_t batch = x.shape[batch_first ? 0 : 1];
  const int64_t directions = r.shape[0];
  const int64_t width = r.shape[1];
  const int64_t hidden = r.shape[2];
  const auto cells = RecurrentCell::for_directions(kKind, step.attributes(), static_cast<int>(directions));

  const DeviceTensor projected = times_transposed(step, x.reshaped({steps * batch, x.shape[2]}),
                                                  step.input(kW).reshaped({directions * width, x.shape[2]}));
  const DeviceTensor biases = step.temporary(ElementType::kFloat, {directions, 2 * width + 3 * hidden});
  place(step, step.optional_input(kBias), directions, 2 * width, biases, 0);
  place(step, step.optional_input(kPeepholes), directions, 3 * hidden, biases, 2 * width);

  const bool has_lengths = step.args().has_input(kLengths);
  const int64_t units = directions * batch * hidden;
  const DeviceTensor states = step.temporary(ElementType::kFloat, {3, units});
  // A sequence whose stated length is 0 ends in zeros, which the shader can see to only if there is a step.
  const auto initial = [&](Input input) {
    return has_lengths && steps == 0 ? std::nullopt : step.optional_input(input);
  };
  place(step, initial(kInitialHidden), 1, units, states, 0);
  place(step, initial(kInitialCell), 1, units, states, 2 * units);

  const DeviceTensor all_hidden = step.args().wants_output(kAllHidden)
                                      ? step.output(kAllHidden)
                                      : step.temporary(ElementType::kFloat, {steps, units});
  const BufferId fault = step.fault([steps](const Fault& raised) {
    return format("the sequence length {} is outside 0..{}", raised.value, steps);
  });
  Dispatch each = over_slices(step, shaders::recurrent, {units, hidden, 1}, 4, projected, states);
  each.parameters.append({steps, batch, directions, step.attributes().text("direction", "") == "reverse",
                          batch_first, has_lengths, step.args().has_input(kPeepholes),
                          step.attributes().flag("input_forget"), step.attributes().real("clip", 0)});
  each.reads.insert(each.reads.end(),
                    {r.buffer, biases.buffer, (has_lengths ? step.input(kLengths) : r).buffer,
                     table_of_functions(step, cells)});
  each.writes.insert(each.writes.end(), {all_hidden.buffer, fault});
  const std::vector<int> passes = kKind == CellKind::kLstm  ? std::vector{code::kLstm}
                                  : kKind == CellKind::kRnn ? std::vector{code::kRnn}
                                  : cells[0].resets_first()
                                      ? std::vector{code::kGruReset, code::kGruAfterReset}
                                      : std::vector{code::kGru};
  for (int64_t done = 0; done < steps; ++done) {
    for (const int pass : passes) {
      Dispatch dispatch = each;
      dispatch.constants.append({pass, width / hidden});
      dispatch.parameters.append({done});
      step.dispatch(std::move(dispatch));
    }
  }
  for (const auto& [output, plane] : {std::pair(kLastHidden, steps % 2), std::pair(kLastCell, int64_t{2})}) {
    if (step.args().wants_output(output))
      copy_box(step, {{units}, {{1}, plane * units}, {{1}}}, states, step.output(output));
  }
}

constexpr Operator kOperators[] = {
    {"GRU", recurrent_layer<CellKind::kGru>, if_doubles},
    {"LSTM", recurrent_layer<CellKind::kLstm>, if_doubles},
    {"RNN", recurrent_layer<CellKind::kRnn>, if_doubles},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
