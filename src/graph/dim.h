#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"
#include "base/lists.h"

namespace sardonyx {

/// Thrown by a shape rule that needs a fact not known yet. What the rule has not set by then stays unknown.
struct NotKnown {};

struct DimExpression;

/// The value of each symbol in one run, by its number. `SymbolTable::derive` adds what follows from those.
using SymbolValues = std::vector<double>;

/// The size of an axis: a number, an expression over symbols, or unknown.
/// Expressions are interned in a normal form, so `==` means "provably equal". Unknown equals nothing.
class Dim {
 public:
  Dim() = default;
  Dim(int64_t number) : number_(number), known_(true) {}
  explicit Dim(const DimExpression& expression) : expression_(&expression), known_(true) {}

  static Dim unknown() { return {}; }

  bool is_unknown() const { return !known_; }
  bool is_number() const { return known_ && expression_ == nullptr; }
  /// Throws `NotKnown` unless this is a number.
  int64_t number() const {
    if (!is_number()) throw NotKnown{};
    return number_;
  }
  const DimExpression* expression() const { return expression_; }

  /// Whether this is a number below 0.
  bool is_negative() const { return is_number() && number_ < 0; }
  /// Whether this is provably at least 0.
  bool is_nonnegative() const;
  /// The value if every symbol were `symbol_value`; for weighing sizes.
  double estimate(double symbol_value) const;
  /// Whether the shapes of the model's inputs decide this; and if so, its value.
  bool follows_from_inputs() const;
  double value_for(const SymbolValues& values) const;
  /// The number of the symbol that this is, if it is one.
  std::optional<int> symbol() const;
  /// Whether this is provably 0 whenever `other` is.
  bool vanishes_with(const Dim& other) const;

  friend bool operator==(const Dim& a, const Dim& b) {
    return a.known_ && b.known_ && a.expression_ == b.expression_ && a.number_ == b.number_;
  }

 private:
  int64_t number_ = 0;
  const DimExpression* expression_ = nullptr;
  bool known_ = false;
};

using Dims = std::vector<Dim>;

// Arithmetic on numbers throws on overflow and on division by zero.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& a, const Dim& b);
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// Whether the two are provably different.
inline bool differ(const Dim& a, const Dim& b) { return a.is_number() && b.is_number() && a != b; }

/// False only if the shapes provably differ.
bool may_be_equal(const Dims& a, const Dims& b);

/// Whether `symbol` occurs in `size` at any depth. False if it is a number, or anything else but a symbol.
bool depends_on(const Dim& size, const Dim& symbol);

/// The size that two sizes which must be equal share. Throws if they differ, calling them `what`.
Dim unify(const Dim& a, const Dim& b, std::string_view what);

/// NumPy's broadcasting. Throws if the shapes cannot be broadcast.
Dims broadcast(const Dims& a, const Dims& b);

/// The product of `dims[begin..end)`, and of all.
Dim product(const Dims& dims, size_t begin, size_t end);
inline Dim product(const Dims& dims) { return product(dims, 0, dims.size()); }

Dims to_dims(const std::vector<int64_t>& numbers);
/// Throws `NotKnown` unless all are numbers.
std::vector<int64_t> to_numbers(const Dims& dims);
bool all_numbers(const Dims& dims);

std::string to_text(const Dim& dim);
std::string to_text(const Dims& dims);

/// What inference has taken for granted, and each run checks: that `size` is positive, or 0 while `excuse`
/// is.
struct Assumption {
  Dim size;
  Dim excuse = 1;

  bool is_proven() const {
    return (size - 1).is_nonnegative() || (size.is_nonnegative() && excuse.vanishes_with(size));
  }
  bool can_be_checked() const { return size.follows_from_inputs() && excuse.follows_from_inputs(); }
  bool holds_for(const SymbolValues& values) const {
    const double value = size.value_for(values);
    return value > 0 || (value == 0 && excuse.value_for(values) == 0);
  }
  bool operator==(const Assumption&) const = default;
};

/// The symbols of one model, and the expressions over them, which live as long as any copy of this.
class SymbolTable {
 public:
  SymbolTable();

  /// A size of one of the model's inputs. It is equal to no other, whatever its name: the names in a file are
  /// only hints.
  Dim new_input_symbol(std::string name);
  /// A size that only a run can tell.
  Dim new_symbol();

  void derive(SymbolValues& values) const;

  struct Interned;

 private:
  std::shared_ptr<Interned> interned_;
};

}  // namespace sardonyx
