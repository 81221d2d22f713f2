#pragma once

// What a `Dim`'s expression is made of: a polynomial with integer coefficients over atoms.

#include <deque>
#include <map>

#include "graph/dim.h"

namespace sardonyx {

/// A symbol, or an operation that no polynomial expresses.
struct DimAtom {
  enum class Operation { kSymbol, kFloorDiv, kMin, kMax, kBroadcast };

  Operation operation;
  Dims operands;
  /// Of a symbol, or of an operation too large to spell out or to simplify.
  std::string name;
  bool nonnegative;
  bool follows_from_inputs;
  int depth;
};

struct DimExpression {
  using Monomial = std::vector<int>;  // Sorted atom numbers; empty for the constant term.
  using Polynomial = std::map<Monomial, int64_t>;

  const Polynomial* terms;
  SymbolTable::Interned* table;
  /// Counted from 1.
  int64_t id;
};

struct SymbolTable::Interned {
  static Interned& of(const SymbolTable& symbols) { return *symbols.interned_; }

  std::deque<DimAtom> atoms;
  std::map<std::vector<int64_t>, int> operation_atoms;
  std::map<DimExpression::Polynomial, DimExpression> expressions;
};

}  // namespace sardonyx
