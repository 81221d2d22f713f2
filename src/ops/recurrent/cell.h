#pragma once

// What LSTM, GRU and RNN do to one sequence's state in one step, once the products are made.

#include <array>
#include <optional>
#include <vector>

#include "graph/attributes.h"
#include "kernels/vector/activation.h"

namespace sardonyx {

enum class CellKind { kRnn, kGru, kLstm };

struct GateFunction {
  std::string_view name;
  double (*exact)(double x, const kernels::Activation& parameters);
  /// Holds the parameters. Its kind is the identity unless floats have a kernel.
  kernels::Activation activation = {};
  int parameter_count = 0;
};

template <class T>
struct CellStep {
  int64_t size;
  /// The projection of the input: `size` elements for each gate. The step overwrites it.
  T* input;
  /// That of the hidden state.
  const T* recurrent;
  T* hidden;
  /// An LSTM's cell state; where `RecurrentCell::reset` leaves its result.
  T* memory;
  const T* peepholes;
};

/// The cell of one direction. `T` is float or double.
class RecurrentCell {
 public:
  static std::vector<RecurrentCell> for_directions(CellKind kind, const Attributes& attributes,
                                                   int directions);

  /// Whether the last gate projects the result of `reset` in place of the hidden state.
  bool resets_first() const { return kind_ == CellKind::kGru && !linear_before_reset_; }

  const std::array<GateFunction, 3>& functions() const { return functions_; }

  template <class T>
  void reset(const CellStep<T>& step) const;
  template <class T>
  void advance(const CellStep<T>& step) const;

 private:
  RecurrentCell(CellKind kind, const Attributes& attributes);

  bool has_tuned_kernel() const;
  /// Sums both projections of a gate, in place, and applies a function to them.
  template <class T>
  T* open_gate(const CellStep<T>& step, int gate, const GateFunction& function,
               const T* factors = nullptr) const;
  template <class T>
  void advance_gru(const CellStep<T>& step) const;
  template <class T>
  void advance_lstm(const CellStep<T>& step) const;

  CellKind kind_;
  std::array<GateFunction, 3> functions_;
  std::optional<float> clip_;
  bool linear_before_reset_;
  bool couples_gates_;
};

}  // namespace sardonyx
