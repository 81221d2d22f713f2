#include "graph/dim.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <set>

#include "base/function_ref.h"
#include "graph/dim_terms.h"

namespace sardonyx {
namespace {

using Atom = DimAtom;
using Operation = DimAtom::Operation;
using Monomial = DimExpression::Monomial;
using Polynomial = DimExpression::Polynomial;
using Table = SymbolTable::Interned;

// Past these an expression becomes unknown or opaque, which keeps every operation quick on any model.
constexpr size_t kMostTerms = 12;
constexpr size_t kMostFactors = 8;
constexpr int kMostDepth = 12;
constexpr int64_t kLargestCoefficient = int64_t{1} << 30;

Table& table_of(const Dim& a, const Dim& b) {
  return *(a.expression() ? a.expression() : b.expression())->table;
}

bool is_tame(const Dim& dim) {
  return dim.is_number() ? dim.number() >= -kLargestCoefficient && dim.number() <= kLargestCoefficient
                         : !dim.is_unknown();
}

Polynomial terms_of(const Dim& dim) {
  return dim.is_number() ? Polynomial{{{}, dim.number()}} : *dim.expression()->terms;
}

Dim intern(Table& table, Polynomial terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return 0;
  if (terms.size() == 1 && terms.begin()->first.empty()) return terms.begin()->second;
  const bool too_large = terms.size() > kMostTerms || std::ranges::any_of(terms, [](const auto& term) {
                           return term.first.size() > kMostFactors || !is_tame(term.second);
                         });
  if (too_large) return Dim::unknown();
  const auto [entry, added] = table.expressions.try_emplace(std::move(terms));
  if (added) entry->second = {&entry->first, &table, std::ssize(table.expressions)};
  return Dim(entry->second);
}

std::pair<int64_t, int64_t> sort_key(const Dim& dim) {
  return dim.is_number() ? std::pair{int64_t{0}, dim.number()} : std::pair{dim.expression()->id, int64_t{0}};
}

int depth_of(const Dim& dim) {
  int depth = 0;
  if (dim.is_number()) return depth;
  for (const auto& [monomial, coefficient] : *dim.expression()->terms) {
    for (const int atom : monomial) depth = std::max(depth, dim.expression()->table->atoms[atom].depth);
  }
  return depth;
}

Dim operation_on(Table& table, Operation operation, const Dims& operands, bool nonnegative) {
  std::vector<int64_t> key{static_cast<int64_t>(operation)};
  int depth = 0;
  for (const Dim& operand : operands) {
    const auto [id, number] = sort_key(operand);
    key.insert(key.end(), {id, number});
    // Weighted by size, so that printing or estimating an expression takes bounded time.
    depth += operand.is_number() ? 0 : (depth_of(operand) + 1) * static_cast<int>(terms_of(operand).size());
  }
  const auto [entry, added] = table.operation_atoms.try_emplace(key, static_cast<int>(table.atoms.size()));
  if (added) {
    const bool is_opaque = depth > kMostDepth * kMostDepth || operands.size() > kMostTerms;
    table.atoms.push_back({operation, operands, is_opaque ? format("?{}", entry->second) : "", nonnegative,
                           std::ranges::all_of(operands, &Dim::follows_from_inputs), is_opaque ? 0 : depth});
  }
  return intern(table, {{{entry->second}, 1}});
}

/// The atom that `dim` consists of, if it is one.
const Atom* as_atom(const Dim& dim) {
  if (dim.expression() == nullptr || dim.expression()->terms->size() != 1) return nullptr;
  const auto& [monomial, coefficient] = *dim.expression()->terms->begin();
  return monomial.size() == 1 && coefficient == 1 ? &dim.expression()->table->atoms[monomial[0]] : nullptr;
}

/// For operations that are commutative, associative and idempotent: their operands form a set.
Dim operation_on_set(Operation operation, const Dim& a, const Dim& b, bool nonnegative) {
  Dims operands;
  for (const Dim& dim : {a, b}) {
    const Atom* atom = as_atom(dim);
    const bool is_open = atom != nullptr && atom->operation == operation && atom->name.empty();
    const Dims parts = is_open ? atom->operands : Dims{dim};
    operands.insert(operands.end(), parts.begin(), parts.end());
  }
  std::ranges::sort(operands, {}, sort_key);
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operation_on(table_of(a, b), operation, operands, nonnegative);
}

/// `a / b`, if `b` has one term and that divides every term of `a`.
std::optional<Polynomial> exact_quotient(const Polynomial& a, const Polynomial& b) {
  if (b.size() != 1) return std::nullopt;
  const auto& [divisor, scale] = *b.begin();
  Polynomial quotient;
  for (const auto& [monomial, coefficient] : a) {
    if (coefficient % scale != 0 || !std::ranges::includes(monomial, divisor)) return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(monomial, divisor, std::back_inserter(rest));
    quotient[rest] = coefficient / scale;
  }
  return quotient;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Whether `a <= b` is provable. No size reaches the huge numbers that models use for "to the end".
bool at_most(const Dim& a, const Dim& b) {
  constexpr int64_t kHuge = int64_t{1} << 60;
  if (a.is_number() && b.is_number()) return a.number() <= b.number();
  if ((b.is_number() && b.number() >= kHuge) || (a.is_number() && a.number() <= -kHuge)) return true;
  return is_tame(a) && is_tame(b) && (b - a).is_nonnegative();
}

using AtomValue = FunctionRef<double(int atom)>;

double value_of(const Dim& dim, AtomValue atom_value) {
  if (dim.is_number()) return static_cast<double>(dim.number());
  double sum = 0;
  for (const auto& [monomial, coefficient] : *dim.expression()->terms) {
    auto term = static_cast<double>(coefficient);
    for (const int atom : monomial) term *= atom_value(atom);
    sum += term;
  }
  return sum;
}

double value_of(const Atom& atom, AtomValue atom_value) {
  double result = value_of(atom.operands[0], atom_value);
  for (size_t i = 1; i < atom.operands.size(); ++i) {
    const double operand = value_of(atom.operands[i], atom_value);
    if (atom.operation == Operation::kFloorDiv) {
      result = std::floor(result / (operand != 0 ? operand : 1));
    } else {
      const bool is_empty = atom.operation == Operation::kBroadcast && result * operand == 0;
      result = atom.operation == Operation::kMin || is_empty ? std::min(result, operand)
                                                             : std::max(result, operand);
    }
  }
  return result;
}

double estimate_atom(const Table& table, int number, double symbol_value) {
  const Atom& atom = table.atoms[number];
  if (!atom.name.empty()) return symbol_value;
  return value_of(atom, [&](int operand) { return estimate_atom(table, operand, symbol_value); });
}

Dim add_symbol(Table& table, std::string name, bool is_input) {
  const int number = static_cast<int>(table.atoms.size());
  if (name.empty()) name = format("?{}", number);
  table.atoms.push_back({Operation::kSymbol, {}, std::move(name), true, is_input, 0});
  return intern(table, {{{number}, 1}});
}

std::string atom_text(const Atom& atom) {
  if (!atom.name.empty()) return atom.name;
  constexpr const char* kNames[] = {"", "div", "min", "max", "broadcast"};
  const std::string operands = to_text(atom.operands);
  return format("{}({})", kNames[static_cast<int>(atom.operation)], operands.substr(1, operands.size() - 2));
}

}  // namespace

SymbolTable::SymbolTable() : interned_(std::make_shared<Interned>()) {}

Dim SymbolTable::new_input_symbol(std::string name) { return add_symbol(*interned_, std::move(name), true); }
Dim SymbolTable::new_symbol() { return add_symbol(*interned_, {}, false); }

void SymbolTable::derive(SymbolValues& values) const {
  values.resize(interned_->atoms.size(), 1);
  for (size_t i = 0; i < values.size(); ++i) {
    const Atom& atom = interned_->atoms[i];
    if (atom.operation != Operation::kSymbol)
      values[i] = value_of(atom, [&](int earlier) { return values[earlier]; });
  }
}

bool Dim::is_nonnegative() const {
  if (expression_ == nullptr) return known_ && number_ >= 0;
  return std::ranges::all_of(*expression_->terms, [&](const auto& term) {
    return term.second > 0 && std::ranges::all_of(term.first, [&](int atom) {
             return expression_->table->atoms[atom].nonnegative;
           });
  });
}

double Dim::estimate(double symbol_value) const {
  if (!known_) return symbol_value;
  return value_of(*this, [&](int atom) { return estimate_atom(*expression_->table, atom, symbol_value); });
}

bool Dim::follows_from_inputs() const {
  if (expression_ == nullptr) return known_;
  return std::ranges::all_of(*expression_->terms, [&](const auto& term) {
    return std::ranges::all_of(term.first,
                               [&](int atom) { return expression_->table->atoms[atom].follows_from_inputs; });
  });
}

double Dim::value_for(const SymbolValues& values) const {
  return value_of(*this, [&](int atom) { return values[atom]; });
}

std::optional<int> Dim::symbol() const {
  const Atom* atom = as_atom(*this);
  if (atom == nullptr || atom->operation != Operation::kSymbol) return std::nullopt;
  return expression_->terms->begin()->first.front();
}

bool Dim::vanishes_with(const Dim& other) const {
  if (*this == other || *this == 0) return true;
  if (expression_ == nullptr || other.expression_ == nullptr || other.expression_->terms->size() != 1)
    return false;
  const Monomial& factors = other.expression_->terms->begin()->first;
  return exact_quotient(*expression_->terms, {{factors, 1}}).has_value();
}

bool depends_on(const Dim& size, const Dim& symbol) {
  const std::optional<int> wanted = symbol.symbol();
  if (!wanted) return false;
  std::set<int> reached;
  for (Dims pending{size}; !pending.empty();) {
    const DimExpression* expression = pending.back().expression();
    pending.pop_back();
    if (expression == nullptr) continue;
    for (const int atom : *expression->terms | std::views::keys | std::views::join) {
      if (atom == wanted) return true;
      const Dims& operands = expression->table->atoms[atom].operands;
      if (reached.insert(atom).second) pending.insert(pending.end(), operands.begin(), operands.end());
    }
  }
  return false;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return checked_add(a.number(), b.number());
  if (!is_tame(a) || !is_tame(b)) return Dim::unknown();
  Polynomial sum = terms_of(a);
  for (const auto& [monomial, coefficient] : terms_of(b)) sum[monomial] += coefficient;
  return intern(table_of(a, b), std::move(sum));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return checked_multiply(a.number(), b.number());
  if (!is_tame(a) || !is_tame(b)) return Dim::unknown();
  Polynomial result;
  const Polynomial right_terms = terms_of(b);
  for (const auto& [left, left_coefficient] : terms_of(a)) {
    for (const auto& [right, right_coefficient] : right_terms) {
      Monomial monomial;
      std::ranges::merge(left, right, std::back_inserter(monomial));
      int64_t& coefficient = result[monomial];
      coefficient += left_coefficient * right_coefficient;
      if (!is_tame(coefficient)) return Dim::unknown();
    }
  }
  return intern(table_of(a, b), std::move(result));
}

Dim floor_div(const Dim& a, const Dim& b) {
  require(b != 0, "a size is divided by zero");
  if (a.is_number() && b.is_number()) return floor_quotient(a.number(), b.number());
  if (!is_tame(a) || !is_tame(b)) return Dim::unknown();
  Table& table = table_of(a, b);
  if (a == b) return 1;
  if (auto quotient = exact_quotient(terms_of(a), terms_of(b))) return intern(table, std::move(*quotient));
  if (!b.is_number() || b.number() < 0) {
    return operation_on(table, Operation::kFloorDiv, {a, b}, a.is_nonnegative() && b.is_nonnegative());
  }
  // Whole multiples of the divisor move out, so that (n - 1) / 2 + 1 and (n + 1) / 2 are one expression.
  Polynomial whole;
  Polynomial remainder;
  for (const auto& [monomial, coefficient] : terms_of(a)) {
    whole[monomial] = floor_quotient(coefficient, b.number());
    remainder[monomial] = coefficient - whole[monomial] * b.number();
  }
  const Dim rest = intern(table, std::move(remainder));
  const Dim fraction =
      rest.is_number() ? 0 : operation_on(table, Operation::kFloorDiv, {rest, b}, rest.is_nonnegative());
  return intern(table, std::move(whole)) + fraction;
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (at_most(a, b)) return a;
  if (at_most(b, a)) return b;
  return operation_on_set(Operation::kMin, a, b, a.is_nonnegative() && b.is_nonnegative());
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (at_most(a, b)) return b;
  if (at_most(b, a)) return a;
  return operation_on_set(Operation::kMax, a, b, a.is_nonnegative() || b.is_nonnegative());
}

bool may_be_equal(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, std::not_fn(differ)); }

Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  require(!differ(a, b), "{} must be equal, but are {} and {}", what, a, b);
  return b.is_number() || a.is_unknown() ? b : a;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    const Dim& other = shorter[i];
    if (other == 1 || other == dim) continue;
    require(dim == 1 || !differ(dim, other), "the sizes {} and {} cannot be broadcast together", dim, other);
    if (dim == 1 || other.is_number()) {
      dim = other;
    } else if (!dim.is_number()) {
      const bool known = !dim.is_unknown() && !other.is_unknown();
      dim = known ? operation_on_set(Operation::kBroadcast, dim, other, true) : Dim::unknown();
    }
  }
  return result;
}

Dim product(const Dims& dims, size_t begin, size_t end) {
  Dim result = 1;
  for (size_t axis = begin; axis < end; ++axis) result = result * dims[axis];
  return result;
}

Dims to_dims(const std::vector<int64_t>& numbers) { return {numbers.begin(), numbers.end()}; }

std::vector<int64_t> to_numbers(const Dims& dims) { return transformed(dims, &Dim::number); }

bool all_numbers(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_number); }

std::string to_text(const Dim& dim) {
  if (dim.is_unknown()) return "?";
  if (dim.is_number()) return std::to_string(dim.number());
  std::string text;
  const Polynomial& terms = *dim.expression()->terms;
  for (const auto& [monomial, coefficient] : std::views::reverse(terms)) {
    if (coefficient < 0 || !text.empty()) text += coefficient < 0 ? '-' : '+';
    std::string factors =
        std::abs(coefficient) == 1 && !monomial.empty() ? "" : std::to_string(std::abs(coefficient));
    for (const int atom : monomial) {
      factors += (factors.empty() ? "" : "*") + atom_text(dim.expression()->table->atoms[atom]);
    }
    text += factors;
  }
  return text;
}

std::string to_text(const Dims& dims) {
  return format("[{}]", transformed(dims, [](const Dim& dim) { return to_text(dim); }));
}

}  // namespace sardonyx
