#pragma once

// Patterns over a graph, written like the formulas they match: `x * op("Sigmoid", x)`.

#include <memory>
#include <string_view>
#include <vector>

namespace sardonyx {

/// Matches an edge. A term that stands twice in a pattern matches the same edge both times.
class Term {
 public:
  struct Data;

  /// Matches a constant of one element that equals `number` to within the rounding of its type, or of an
  /// exporter that wrote four digits.
  Term(double number);
  explicit Term(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  const Data& data() const { return *data_; }

 private:
  std::shared_ptr<const Data> data_;
};

struct Term::Data {
  enum class Kind { kAnything, kConstant, kScalar, kNumber, kOperator, kEither };

  Kind kind;
  double number = 0;
  std::string_view names = {};
  std::vector<Term> operands = {};
  bool may_be_shared = false;
};

/// Matches any edge.
struct Var : Term {
  Var();
};
/// Matches any constant.
struct Constant : Term {
  Constant();
};
/// Matches any numeric constant of one element.
struct Scalar : Term {
  Scalar();
};

/// Matches output 0 of a node whose first inputs match `operands`, in either order if it is commutative.
/// `names` holds short names joined by '|', or "*" for any operator.
Term op_with(std::string_view names, std::vector<Term> operands);
template <class... Operands>
Term op(std::string_view names, const Operands&... operands) {
  return op_with(names, {Term(operands)...});
}

/// The first alternative that lets the whole pattern match.
Term either(const Term& a, const Term& b);

/// Lets nodes outside the pattern use this operator's result too. Otherwise that declines the rewrite, since
/// the node would have to stay and its work be done twice.
Term shared(const Term& operator_term);

inline Term operator+(const Term& a, const Term& b) { return op("Add", a, b); }
inline Term operator-(const Term& a, const Term& b) { return op("Sub", a, b); }
inline Term operator*(const Term& a, const Term& b) { return op("Mul", a, b); }
inline Term operator/(const Term& a, const Term& b) { return op("Div", a, b); }

}  // namespace sardonyx
