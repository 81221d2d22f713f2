#include "optimize/pattern.h"

namespace sardonyx {
namespace {

using Kind = Term::Data::Kind;

std::shared_ptr<const Term::Data> make(Term::Data data) {
  return std::make_shared<const Term::Data>(std::move(data));
}

}  // namespace

Term::Term(double number) : Term(make({Kind::kNumber, number})) {}
Var::Var() : Term(make({Kind::kAnything})) {}
Constant::Constant() : Term(make({Kind::kConstant})) {}
Scalar::Scalar() : Term(make({Kind::kScalar})) {}

Term op_with(std::string_view names, std::vector<Term> operands) {
  return Term(make({.kind = Kind::kOperator, .names = names, .operands = std::move(operands)}));
}

Term either(const Term& a, const Term& b) { return Term(make({.kind = Kind::kEither, .operands = {a, b}})); }

Term shared(const Term& operator_term) {
  Term::Data data = operator_term.data();
  data.may_be_shared = true;
  return Term(make(std::move(data)));
}

}  // namespace sardonyx
